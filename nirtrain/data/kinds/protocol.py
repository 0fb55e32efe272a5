"""The protocol of a table's columns. A new kind subclasses both classes, and joins `registry`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Kind, Parsed
from nirtrain.data.parser import Parser
from nirtrain.data.samples import Fields
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.onnx_symbol import Symbol

C = TypeVar("C", bound="ColumnKind")
USUAL_SHARE = 0.01
"""An event that occurs in more than this share of the rows counts as usual."""
RowValues = tuple[list[Any], list[int]]


class ColumnKind(Kind):
    """A column of a table, which becomes `width` neighbouring features."""

    config_key: ClassVar[str]
    """The key of `data` that lists columns of this kind."""
    learns_from_labels: ClassVar[bool] = False
    """Whether `fit` needs `Fitting.supervision`."""
    has_quantiles: ClassVar[bool] = True
    """Whether a few cells, spread evenly from least to greatest, can stand for the column."""

    @classmethod
    @abstractmethod
    def infer_listed(cls, column: Column, parser: Parser) -> Parsed[Self]:
        """Find the notation of a training column listed under `config_key`, and parse it."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features, once the column is fitted."""

    @property
    @abstractmethod
    def feature_roles(self) -> Fields:
        """The meaning of this column's features, by their position among them."""

    @property
    def source_names(self) -> list[str]:
        """The columns that new data needs for this one's features."""
        return [self.name]

    @property
    def known_words(self) -> Collection[str]:
        """Words that the training cells held. A line that has them is a row, not a header."""
        return ()

    @property
    def may_show_labels(self) -> bool:
        """Whether encoding the training rows as new data would leak their labels."""
        return False

    @property
    def compared_features(self) -> Sequence[int]:
        """The places of the features by which a later row may be unlike the training rows."""
        return ()

    def expects_new_values(self, features: NDArray[Any]) -> bool:
        """Return whether a new value is no surprise, given some training rows' features."""
        return True

    def correct_for_training(
        self, values: NDArray[Any], features: NDArray[np.float32], rows: NDArray[np.int64]
    ) -> None:
        """Change the training `rows` of this column's features, so that none shows its own label.

        Only a kind that learns from labels needs to.
        """

    @abstractmethod
    def declare(self, graph: Graph) -> Symbol:
        """Add this column's input to an ONNX graph."""

    @classmethod
    @abstractmethod
    def encoder(cls, columns: Sequence[Self]) -> "KindEncoder[Self]":
        """Return the encoder for all of a table's columns of this kind."""


class KindEncoder(ABC, Generic[C]):
    """An encoder of values into features. The same code serves a table, one row and ONNX.

    It takes all the columns of one kind at once, so that one row or a wide table costs little
    Python. Its arrays have a row for each column or feature, and a column for each sample.
    """

    dtype: ClassVar[DTypeLike]
    """The type of the values that the kind's `parse` returns."""

    def __init__(self, columns: Sequence[C]) -> None:
        self.columns = columns

    def stack(self, values: Sequence[Any]) -> Any:
        """Join the columns' values for `features`. Each column has an array, or one row's value."""
        return np.array(values, self.dtype).reshape(len(values), -1)

    def stack_symbols(self, inputs: Sequence[Symbol], config: DataConfig) -> Any:
        """Join the columns' ONNX inputs for `features`."""
        rows: Any = [symbol.unsqueeze(0) for symbol in inputs]
        return np.concatenate(rows)

    def read_row(self, row: Mapping[str, Any], config: DataConfig) -> RowValues:
        """Return each column's value in a dict, and the columns whose cells need `parse`.

        This is a shortcut for plain cells, and it must agree with `parse`.
        """
        return [None] * len(self.columns), list(range(len(self.columns)))

    @abstractmethod
    def features(self, stacked: Any, found: Unfamiliar | None) -> list[Any]:
        """Return blocks of features, and count in `found` what training never saw.

        `stacked` may be overwritten. If it comes from `stack_symbols`, the same arithmetic writes
        the ONNX nodes, and `found` is None.
        """

    def layout(self) -> list[tuple[int, int]]:
        """Return, for each row of those blocks, its column and its place in that column."""
        return [
            (at, place) for at, column in enumerate(self.columns) for place in range(column.width)
        ]


def upright(values: Iterable[float], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return a number for each row of a block, shaped to broadcast over the samples."""
    return np.fromiter(values, dtype)[:, None]
