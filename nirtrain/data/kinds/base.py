"""The base of every kind of input, which is parsed from cells and fitted to the training rows."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from nirtrain.config.backbone import Backbone
from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.parser import Parser

FEW_VALUES = 20
OVERRULE = "or list the column under data.categorical or data.ignore"
LEFT_OUT = "left out: "
"""How the summary of a column that is not an input begins."""
AN_ID = "an id"
"""How the reason begins if a column was left out only because it looks like an id."""

K_co = TypeVar("K_co", bound="Kind | None", covariant=True)


class Stored(BaseModel):
    """A model that is saved with a run, and checked when it is read back."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


@dataclass(frozen=True)
class Supervision:
    """The labels that a kind may learn from. Each array has a value for each of `rows`."""

    rows: NDArray[np.int64]
    """The training rows, without the held-out ones even under `refit`."""
    labels: Sequence[NDArray[Any]]
    """Each head's labels: class indices or standardized values, with NaN for a missing one."""
    classes: Sequence[int | None]
    """Each head's number of classes, or None for a regression."""
    weights: NDArray[Any]
    groups: NDArray[Any]
    """A key for each row. Rows with the same key must stay on one side of any split."""


@dataclass(frozen=True)
class Fitting:
    """The rows and settings that a column is fitted to."""

    rows: NDArray[np.int64]
    """The training rows. No other row may affect what is learnt."""
    config: DataConfig
    backbone: Backbone | None = None
    supervision: Supervision | None = None
    """The labels. They are given only if the kind of some column `learns_from_labels`."""
    time: str | None = None
    """The name of the column in `data.time`, if the model should extrapolate along it."""
    is_preview: bool = False
    """Whether no model will train on the features, so that a slow fit may be skipped."""


@dataclass(frozen=True)
class Parsed(Generic[K_co]):
    """An input column: its kind, and a value for each row. One that is left out has neither."""

    kind: K_co
    values: NDArray[Any]
    summary: str = ""
    """The column's line in the summary that `init`, `plan` and `train` print."""


class Kind(Stored):
    """An input of the model. The fields hold all that later data needs to be read alike."""

    name: str

    @abstractmethod
    def parse(self, column: Column, parser: Parser) -> NDArray[Any]:
        """Return a value for each cell, or refuse a cell that is unlike the training data's."""

    @abstractmethod
    def fit(self, values: NDArray[Any], fitting: Fitting) -> "Parsed[Self | None]":
        """Return a copy that has learnt from the training rows, or `left_out(reason)`."""


def left_out(reason: str) -> Parsed[None]:
    return Parsed(None, np.empty(0), LEFT_OUT + reason)


def missing_summary(count: int) -> str:
    return f"; {count:,} missing" if count else ""
