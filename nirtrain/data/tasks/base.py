"""The protocol that every task follows, from a column of labels to predictions and scores."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Column
from nirtrain.data.kinds.base import Fitting, Stored
from nirtrain.data.parser import Parser
from nirtrain.data.samples import Head
from nirtrain.errors import InputError
from nirtrain.metrics.predictions import Predictions

if TYPE_CHECKING:
    from nirtrain.metrics.scores import Baseline, Details

Labels = NDArray[np.float64]
"""One head's label for each row: a class index, or a value in the target's units; NaN for none."""

Raw = Any
"""The model's outputs for some samples. Only a `Decoder` looks inside it."""


class Decoder(Protocol):
    """Turns what the model gives into one head's calibrated outputs. A `Scorer` is one."""

    @property
    def head(self) -> Head: ...

    @property
    def temperature(self) -> float: ...

    @property
    def threshold(self) -> float | None: ...

    def outputs(self, raw: Raw, /) -> Any:
        """Return a row for each sample: probabilities, scores, quantiles or one value."""

    def classes(self, raw: Raw, /) -> Any:
        """Return each sample's class index, by the threshold if there is one."""


@dataclass(frozen=True)
class ParsedLabels:
    labels: list[Labels]
    """The labels of each head."""

    new_classes: list[str] = field(default_factory=list)
    """The classes or tags that training lacked."""

    respellings: list[str] = field(default_factory=list)
    """A phrase such as `"yes" as "Yes"` for each label that matched a class loosely."""


@dataclass(frozen=True)
class Field:
    """A column of a file that nirtrain writes."""

    name: str
    values: NDArray[Any]
    """Numbers, or indices into `words` if there are any."""

    words: Sequence[str] | None = None
    typed: NDArray[Any] | None = None
    """The values that the words stand for, if those are not text."""

    original: Any = None
    """The same cells as an Arrow array, if they have a type of their own."""


@dataclass(frozen=True)
class OnnxOutput:
    name: str
    symbol: Any
    shape: tuple[int, ...]
    """The shape of one sample's output."""

    meaning: str


class Target(Stored):
    """A column of labels. Each task is a subclass, and is saved with the run.

    A target has one or more heads. The methods take a sequence with an item for each head.
    """

    task: str
    usual_metric: ClassVar[str]
    """The metric that sums up a run whose config names none."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name of the table's column."""

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes or tags, if it has any."""
        return None

    @property
    @abstractmethod
    def heads(self) -> list[Head]:
        """The outputs that the model must have for this target."""

    @property
    def head_names(self) -> list[str]:
        return [self.name]

    @property
    def gap_codes(self) -> list[float]:
        """The numbers that stand for a missing label."""
        return []

    # From cells to what the model trains on

    @abstractmethod
    def parse(self, column: Column, parser: Parser, *, takes_new_classes: bool) -> ParsedLabels:
        """Read the label of each row."""

    @abstractmethod
    def fit(
        self,
        labels: Sequence[Labels],
        weights: NDArray[Any] | None,
        fitting: Fitting,
        earlier: "Target | None",
    ) -> Self:
        """Learn from the training rows. `earlier` is this column in the run of `model.weights`."""

    def stand_ins(self, labels: Sequence[Labels]) -> list[Labels]:
        """Return the labels, with another value in place of any that `encode` would refuse."""
        return list(labels)

    def encode(self, labels: Sequence[Labels]) -> list[NDArray[Any]]:
        """Return the labels as the loss reads them."""
        return list(labels)

    # From the model's outputs to predictions

    @abstractmethod
    def predictions(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[Any]:
        """Return each sample's prediction, as the Python API gives it."""

    def outputs(self, decoders: Sequence[Decoder], raw: Raw) -> Any:
        """Return a row of probabilities or quantiles for each sample."""
        return decoders[0].outputs(raw)

    @abstractmethod
    def explained(self, decoders: Sequence[Decoder], raw: Raw) -> NDArray[np.intp]:
        """Return, for each sample, the index of the one of `outputs` that its reasons explain."""

    @abstractmethod
    def fields(
        self, decoders: Sequence[Decoder], raw: Raw, *, probabilities: bool, is_alone: bool
    ) -> Iterator[Field]:
        """Yield the columns that `predict` writes. `is_alone` means that no other target exists."""

    @abstractmethod
    def onnx(
        self, decoders: Sequence[Decoder], raw: Raw
    ) -> tuple[list[OnnxOutput], dict[str, Any]]:
        """Return the outputs of an ONNX file, and its metadata. The decoders give symbols."""

    # From predictions to scores

    @abstractmethod
    def baselines(self, answers: Sequence[Predictions], new_classes: list[str]) -> "list[Baseline]":
        """Return how well rules that need no model do."""

    @abstractmethod
    def details(
        self, decoders: Sequence[Decoder], answers: Sequence[Predictions], new_classes: list[str]
    ) -> "Details":
        """Return the scores that go beyond the metrics."""

    @abstractmethod
    def mistake_fields(
        self, answers: Sequence[Predictions], new_classes: list[str]
    ) -> tuple[Field, Field]:
        """Return the fields "label" and "prediction", for a list of mistakes."""

    @abstractmethod
    def badness(self, answers: Sequence[Predictions]) -> NDArray[Any]:
        """Return how bad each sample's mistake is, or NaN if it has none. Higher is worse."""


T = TypeVar("T", bound=Target)
X = TypeVar("X")


def by_target(targets: Sequence[T], per_head: Sequence[X]) -> list[tuple[T, list[X]]]:
    """Pair each target with its own items, from a sequence that has an item for each head."""
    items = iter(per_head)
    return [(target, list(islice(items, len(target.head_names)))) for target in targets]


def labelled_rows(name: str, labels: Labels, fitting: Fitting) -> NDArray[np.int64]:
    """Return the training rows that have a label."""
    rows = fitting.rows[~np.isnan(labels[fitting.rows])]
    if not len(rows):
        raise InputError(f'no training row has a value in "{name}"; hold out fewer')
    return rows


def class_counts(
    labels: Labels, weights: NDArray[Any] | None, rows: NDArray[np.int64], classes: int
) -> list[float]:
    """Return each class's total weight in those rows."""
    row_weights = None if weights is None else weights[rows]
    counts = np.bincount(labels[rows].astype(np.intp), row_weights, classes)
    return [float(count) for count in counts]


def as_labels(column: Column) -> Column:
    """Return a column in which a duration is its seconds, and a date is the name of a class."""
    if column.holds == "durations":
        return Column(column.name, column.values, column.codes, column.words, "floats")
    return column.as_words() if column.holds in ("dates", "instants") else column


def no_labels(parser: Parser, name: str) -> InputError:
    return InputError(
        f'{parser.frame.origin}: no row has a value in "{name}"; to get values for such a file, '
        "use `nirtrain predict`"
    )
