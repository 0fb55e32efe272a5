"""Data in the form that the engine reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.backbone import Backbone
from nirtrain.config.loss import MEDIAN, LossConfig, QuantileConfig, takes_logits
from nirtrain.data.cells import Frame
from nirtrain.data.statistics import fingerprint
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.data.units import Units
from nirtrain.errors import InputError


@dataclass(frozen=True)
class Samples:
    """The samples of one split.

    The splits of one file share its arrays, so that a memory map is never copied. Each array has an
    entry for every row of the file, and `rows` says which of them are in this split.
    """

    inputs: NDArray[Any]
    """The inputs, not yet normalized, as (all rows, height, width, channels).

    They are C-contiguous, and of a native integer type, float32 or float64. A table's shape is (all
    rows, 1, 1, features).
    """

    targets: NDArray[Any] | None
    """Each row's label: an int32 class index, or a standardized float32 value.

    With several heads, a row has a float32 for each, which is NaN where the label is missing.
    """

    rows: NDArray[np.int64]
    """The rows that belong to this split, in file order."""

    frame: Frame | None = None
    """Each row's cells, and where the row came from."""

    weights: NDArray[np.float32] | None = None
    """Each row's `data.weight`, as the table has it."""

    groups: NDArray[np.int64] | None = None
    """A number for each row's `data.group`."""

    fold: NDArray[np.int8] | None = None
    """Each row's fold, for training data under `folds`. It is negative outside `rows`.

    The member with that number does not train on the row, and makes its out-of-fold prediction.
    """

    before_refit: bool = False
    """Whether these are validation samples under `refit`.

    The saved model trains on them, so they must be scored by the copy that was trained without
    them.
    """

    unfamiliar: Unfamiliar | None = None
    """Counts of the values that training never saw. Only new data has them."""

    overlap: NDArray[np.bool_] | None = None
    """Whether each row is a copy of a training sample. Only new data with labels has this."""

    new_classes: Mapping[str, list[str]] = field(default_factory=dict)
    """The classes or tags in new data that the training data lacked, by the target's name."""

    out_of_reach: NDArray[np.float64] | None = None
    """The labels in new data that the model's units cannot hold, such as 0 on a log scale.

    Its shape is (all rows, heads), with NaN for every other label. `targets` has stand-ins for
    these.
    """

    table_rows: NDArray[np.int64] | None = None
    """Each row's index in the source table. It is None if no row was left out."""

    forecasts: NDArray[np.void] | None = None
    """Under `data.horizon`, each row's `FORECAST`. `targets` is then in spreads from a guess."""

    beside: NDArray[np.float32] | None = None
    """The features of each row's other columns, if `inputs` are pictures."""
    mirrors: NDArray[np.int64] | None = None
    """The row that holds each row's mirror image, if `inputs` are a backbone's features."""

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self, target: int = 0, rows: Any = slice(None)) -> NDArray[Any]:
        """Return one head's labels for the given rows of `inputs`."""
        assert self.targets is not None
        return np.asarray(self.targets.reshape(len(self.targets), -1)[rows, target])

    def has_label(self, target: int) -> NDArray[np.bool_]:
        """Return whether each of `rows` has a label for this head."""
        return np.asarray(~np.isnan(self.labels(target, self.rows)))

    def checksum(self) -> str:
        """Return a checksum of the whole source. A split's fingerprint begins with it."""
        arrays = self.inputs, self.targets, self.weights, self.beside
        return fingerprint(*(array for array in arrays if array is not None))

    def copied(self, rows: NDArray[np.int64]) -> "Samples":
        """Return samples whose arrays are copies of these rows. A row may be repeated."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and k != "rows"}
        taken: dict[str, Any] = {name: array[rows] for name, array in arrays.items()}
        return replace(self, **taken, rows=np.arange(len(rows)), frame=None)

    def shares(self) -> NDArray[np.float64]:
        """Return the weights of `rows`, scaled to a mean of 1."""
        if self.weights is None:
            return np.ones(len(self))
        return np.asarray(self.weights[self.rows] / self.mean_weight())

    def mean_weight(self) -> np.float64:
        assert self.weights is not None
        total = np.cumsum(self.weights[self.rows], dtype=np.float64)[-1]
        if not total:
            raise InputError(
                f"data.weight is 0 in all {len(self):,} rows of a split; give some a weight above 0"
            )
        return np.float64(total / len(self))


@dataclass(frozen=True)
class Fields:
    """The meaning of a model's features, by position. An unlisted feature has two values."""

    numbers: Mapping[int, int] = field(default_factory=dict)
    """The numeric features, each with an upper bound on its number of distinct values."""
    categories: Mapping[int, int] = field(default_factory=dict)
    """The categorical features, each with its number of categories.

    Such a feature numbers its categories from 1, and is 0 for any other value.
    """
    targets: Sequence[int | None] = (None,)
    """The number of classes of each head, or None for a regression."""
    time: int | None = None
    """The feature that holds the date in `data.time`."""
    guess: int | None = None
    """The feature that holds a forecast's first guess. The next and last one holds its spread."""
    scores: Sequence[range] = ()
    """Blocks of `numbers` that have a score for each class, tag or quantity of the targets."""

    def without_scores(self) -> "Fields":
        """Return the fields with the scores as flags, which an embedding passes on as they are."""
        scores = {at for block in self.scores for at in block}
        numbers = {at: count for at, count in self.numbers.items() if at not in scores}
        return replace(self, numbers=numbers)


@dataclass(frozen=True)
class Head:
    """A slice of the model's outputs, with a loss of its own: one target, or one tag."""

    classes: int | None
    """The number of classes, or None for a regression."""
    units: Units = field(default_factory=Units)
    class_counts: tuple[float, ...] = ()
    """The weighted count of each class in the training data."""
    is_tag: bool = False
    is_forecast: bool = False
    stated_positive: int | None = None
    """The index of the class that `data.positive` names."""
    loss: LossConfig | None = None
    """The head's loss. It is None until the model has chosen one."""
    trend: float = 0.0
    """The slope of the outputs against `Fields.time`, for dates after the training rows."""

    @cached_property
    def levels(self) -> tuple[float, ...]:
        """The quantiles that a regression predicts, if any, in increasing order."""
        loss = self.loss
        return tuple(sorted({MEDIAN, *loss.levels})) if isinstance(loss, QuantileConfig) else ()

    @cached_property
    def has_probabilities(self) -> bool:
        return takes_logits(self.loss)

    @property
    def outputs(self) -> int:
        return self.classes or len(self.levels) or 1

    @property
    def median(self) -> int:
        """The index of the output that is a regression's prediction."""
        return self.levels.index(MEDIAN) if self.levels else 0

    @property
    def positive(self) -> int | None:
        """The index of the positive class, if there are two classes.

        Unless it was stated, it is the second, or the first if that is under half as common.
        """
        if self.classes != 2:
            return None
        if self.stated_positive is not None:
            return self.stated_positive
        first, second = self.class_counts or (1, 1)
        return int(self.is_tag or second <= 2 * first)


@dataclass(frozen=True)
class Problem:
    """The facts about the data that are needed to build a model."""

    shape: tuple[int, int, int]
    """Height, width and channels of one sample."""
    heads: Sequence[Head]
    offset: NDArray[np.float64]
    scale: NDArray[np.float32]
    """The model sees `(inputs - offset) * scale`. Both have a value for each channel."""
    fields: Fields = field(default_factory=Fields)
    backbone: Backbone | None = None
    """The pretrained network whose output the config's layers read, if any."""
    beside: int = 0
    """The number of features from other columns. They go before the backbone's features."""

    @property
    def outputs(self) -> int:
        return sum(head.outputs for head in self.heads)

    @cached_property
    def spans(self) -> list[slice]:
        """The slice of the model's outputs that belongs to each head."""
        ends = accumulate((head.outputs for head in self.heads), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def only_head(self) -> Head | None:
        return None if len(self.heads) > 1 else self.heads[0]

    def with_trends(self, trends: Sequence[float]) -> "Problem":
        if not any(trends):
            return self
        each = zip(self.heads, trends, strict=True)
        return replace(self, heads=[replace(head, trend=trend) for head, trend in each])

    @property
    def classifies(self) -> bool:
        return all(head.classes for head in self.heads)
