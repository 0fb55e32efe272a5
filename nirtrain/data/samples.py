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
    """One split. Splits of one file share its arrays, so that a memory map is never copied."""

    inputs: NDArray[Any]
    """(all rows, height, width, channels), C-contiguous, of a native integer type, float32 or
    float64, not yet normalized. A table is (all rows, 1, 1, features)."""

    targets: NDArray[Any] | None
    """For each row of `inputs`: an int32 class index, or a standardized float32 value. Of several
    targets, a float32 for each, which is NaN where the row has none."""

    rows: NDArray[np.int64]
    """The rows that belong to this split, in file order."""

    frame: Frame | None = None
    """For each row of `inputs`: its cells, and where it came from."""

    weights: NDArray[np.float32] | None = None
    """For each row of `inputs`: its `data.weight`, as the table has it."""

    groups: NDArray[np.int64] | None = None
    """For each row of `inputs`: a number for its `data.group`."""

    fold: NDArray[np.int8] | None = None
    """Training data under `folds`, for each row of `inputs`: the member that does not train on it.
    It is negative outside `rows`. That member alone answers for the row: out of fold."""

    before_refit: bool = False
    """Validation data under `refit`: the saved model trains on it, so a copy must answer."""

    unfamiliar: Unfamiliar | None = None
    """For data that came after training: what in it training never saw."""

    overlap: NDArray[np.bool_] | None = None
    """For such data, with labels: which rows are copies of a training sample."""

    new_classes: Mapping[str, list[str]] = field(default_factory=dict)
    """For such data, by the target's name: the classes or tags that training lacked."""

    out_of_reach: NDArray[np.float64] | None = None
    """For such data, and each row and head: a label that the model's units cannot hold, such as 0
    on a log scale; otherwise NaN. `targets` has a stand-in for it."""

    table_rows: NDArray[np.int64] | None = None
    """For each row of `inputs`: its index in the source table. None if no row was left out."""

    beside: NDArray[np.float32] | None = None
    """For each row of `inputs`, if those are pictures: the features of other columns."""
    mirrors: NDArray[np.int64] | None = None
    """For a backbone's features: the row of `inputs` that has each row's mirror image's."""

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self, target: int = 0, rows: Any = slice(None)) -> NDArray[Any]:
        """Of one target, for those rows of `inputs`."""
        assert self.targets is not None
        return np.asarray(self.targets.reshape(len(self.targets), -1)[rows, target])

    def has_label(self, target: int) -> NDArray[np.bool_]:
        """For each of `rows`."""
        return np.asarray(~np.isnan(self.labels(target, self.rows)))

    def checksum(self) -> str:
        """Of the source that it comes from. A split's fingerprint begins with this."""
        arrays = self.inputs, self.targets, self.weights, self.beside
        return fingerprint(*(array for array in arrays if array is not None))

    def copied(self, rows: NDArray[np.int64]) -> "Samples":
        """These rows of `inputs`, which may recur, in arrays of their own."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and k != "rows"}
        taken: dict[str, Any] = {name: array[rows] for name, array in arrays.items()}
        return replace(self, **taken, rows=np.arange(len(rows)), frame=None)

    def shares(self) -> NDArray[np.float64]:
        """The weights of `rows`, with a mean of 1."""
        if self.weights is None:
            return np.ones(len(self))
        return np.asarray(self.weights[self.rows] / self.mean_weight())

    def mean_weight(self) -> np.float64:
        assert self.weights is not None
        if not (total := np.cumsum(self.weights[self.rows], dtype=np.float64)[-1]):
            raise InputError(
                f"data.weight is 0 in all {len(self):,} rows of a split; give it others"
            )
        return np.float64(total / len(self))


@dataclass(frozen=True)
class Fields:
    """What a model's features stand for, by their place. Any other is a flag, of two values."""

    numbers: Mapping[int, int] = field(default_factory=dict)
    """At most how many different values each has."""
    categories: Mapping[int, int] = field(default_factory=dict)
    """How many values each has. The feature counts them from 1, and is 0 for any other."""
    targets: Sequence[int | None] = (None,)
    """The classes of each, or None for a number."""
    time: int | None = None
    """The date in `data.time`."""
    scores: Sequence[range] = ()
    """Blocks of `numbers` that have a score for each class, tag or quantity of the targets."""


@dataclass(frozen=True)
class Head:
    """A slice of the model's outputs, with a loss of its own: one target, or one tag."""

    classes: int | None
    """None for a regression."""
    units: Units = field(default_factory=Units)
    class_counts: tuple[float, ...] = ()
    """In the training data, by weight."""
    is_tag: bool = False
    stated_positive: int | None = None
    """The index of the class that `data.positive` names."""
    loss: LossConfig | None = None
    """None until the model has chosen it."""
    trend: float = 0.0
    """The outputs' slope in `Fields.time`, past the training rows."""

    @cached_property
    def levels(self) -> tuple[float, ...]:
        """The quantiles that a regression predicts, if any, rising."""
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
        """Which output is a regression's prediction."""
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
    """What a model has to know about its data."""

    shape: tuple[int, int, int]
    """Height, width and channels of one sample."""
    heads: Sequence[Head]
    offset: NDArray[np.float64]
    scale: NDArray[np.float32]
    """Per channel: the model sees `(inputs - offset) * scale`."""
    fields: Fields = field(default_factory=Fields)
    backbone: Backbone | None = None
    """What the model's own layers stand on."""
    beside: int = 0
    """How many features of other columns go before the backbone's."""

    @property
    def outputs(self) -> int:
        return sum(head.outputs for head in self.heads)

    @cached_property
    def spans(self) -> list[slice]:
        """Of each head's outputs."""
        ends = accumulate((head.outputs for head in self.heads), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def only_head(self) -> Head | None:
        return None if self.heads[1:] else self.heads[0]

    @property
    def classifies(self) -> bool:
        return all(head.classes for head in self.heads)
