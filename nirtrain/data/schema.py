"""The schema: all that was learnt from the training data. A run stores it, to read new data."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from nirtrain.config.backbone import Backbone
from nirtrain.data.encoder import Encoder
from nirtrain.data.kinds.base import Stored
from nirtrain.data.kinds.history import History
from nirtrain.data.kinds.quantity import MANY
from nirtrain.data.kinds.registry import AnyInput, StoredColumn
from nirtrain.data.kinds.tensor import Tensor, bounded
from nirtrain.data.samples import Fields, Head, Problem
from nirtrain.data.tasks.base import Labels, by_target
from nirtrain.data.tasks.choice import AnyTarget
from nirtrain.data.unfamiliar import Unfamiliar

X = TypeVar("X")


class Schema(Stored):
    tensor: Tensor | None = None
    """The column of pictures or of arrays, if there is one."""
    columns: list[StoredColumn] = []
    """The other columns that the model reads, in the order of their features."""
    targets: Annotated[list[AnyTarget], Field(min_length=1)]
    """The targets, one for each column of labels."""
    names: list[str]
    """The names of all the training columns. New data without a header is matched by position."""
    named: bool = True
    """Whether the training data had column names."""
    encoding: str | None = None
    """The training file's encoding, unless it was Unicode. New non-Unicode files are read in it."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        """Check the schema, as it is read back from a file that may be damaged."""
        if not (self.tensor or self.columns) or not all(c.width for c in self.columns):
            raise ValueError("there must be inputs, each with features")
        if not {column.name for column in self.columns} <= {*self.names}:
            raise ValueError("the columns must be among the names")
        return self

    @property
    def inputs(self) -> list[AnyInput]:
        return [self.tensor, *self.columns] if self.tensor else [*self.columns]

    @property
    def history(self) -> History | None:
        """The series' own past, if the model forecasts."""
        last = self.columns[-1] if self.columns else None
        return last if isinstance(last, History) else None

    def with_history(self, history: History) -> "Schema":
        fields = {name: getattr(self, name) for name in Schema.model_fields}
        fields["columns"] = [*self.columns[:-1], history]
        return Schema(**fields)

    @property
    def source_names(self) -> list[str]:
        """The columns that new data needs, in the order of parsing. Some may recur."""
        return [name for column in self.columns for name in column.source_names]

    @property
    def needed_ahead(self) -> list[str]:
        """The columns that a forecast needs for its date, besides its series' names."""
        history = self.history
        assert history
        known = {history.dates.name, *(key.name for key in history.keys), *history.own}
        return [name for name in dict.fromkeys(self.source_names) if name not in known]

    @cached_property
    def width(self) -> int:
        """The total number of features that `columns` give."""
        return sum(column.width for column in self.columns)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The slice of the features that each of `columns` gives, by the column's name."""
        ends = accumulate((column.width for column in self.columns), initial=0)
        pairs = zip(self.columns, pairwise(ends), strict=True)
        return {column.name: slice(start, stop) for column, (start, stop) in pairs}

    @property
    def may_show_labels(self) -> bool:
        """Whether encoding the training rows as new data would leak their labels."""
        return any(column.may_show_labels for column in self.columns)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.tensor.shape if self.tensor else (1, 1, self.width)

    @property
    def is_image(self) -> bool:
        return bool(self.tensor and self.tensor.is_image)

    @property
    def backbone(self) -> Backbone | None:
        return self.tensor.backbone if self.tensor else None

    @property
    def heads(self) -> list[Head]:
        """The heads of all the targets, in order."""
        return [head for target in self.targets for head in target.heads]

    @property
    def classes(self) -> list[str] | None:
        """The classes or tags of the only target; None for a regression or for several targets."""
        return self.targets[0].classes if len(self.targets) == 1 else None

    @property
    def dtype(self) -> str:
        return self.tensor.dtype if self.tensor else "float32"

    @cached_property
    def sources(self) -> dict[str, list[int]]:
        """The indices of each target's heads, by the target's name."""
        return {target.name: indices for target, indices in self.by_target(range(len(self.heads)))}

    def by_target(self, per_head: Sequence[X]) -> list[tuple[AnyTarget, list[X]]]:
        """Pair each target with its own items, from a sequence that has an item for each head."""
        return by_target(self.targets, per_head)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.columns)

    def encode(
        self, values: Sequence[NDArray[Any]], where: str, found: Unfamiliar | None = None
    ) -> tuple[NDArray[Any], NDArray[np.float32] | None]:
        """Encode each input's values. Return the model's inputs, and any features beside pictures.

        For new data, pass `found`, which counts the values that are unlike the training data's.
        """
        if not self.tensor:
            return self.encoder.encode(values, where, found), None
        if self.columns:
            return values[0], self.encoder.encode(values[1:], where, found)
        if found:
            return bounded(values[0], self.tensor, found), None
        return values[0], None

    def encode_labels(self, labels: Sequence[Labels]) -> NDArray[Any]:
        """Return `Samples.targets`, from the labels of each head."""
        columns = [x for target, each in self.by_target(labels) for x in target.encode(each)]
        if len(columns) > 1:
            return np.stack(columns, axis=1, dtype=np.float32)
        return columns[0].astype(np.int32 if self.classes else np.float32)

    def problem(self) -> Problem:
        tensor = self.tensor
        heads = self.heads
        return Problem(
            self.shape,
            heads,
            np.array(tensor.offset) if tensor else np.zeros(self.width),
            np.array(tensor.scale if tensor else np.ones(self.width), np.float32),
            self._fields([head.classes for head in heads]),
            self.backbone,
            self.width if tensor else 0,
        )

    def _fields(self, classes: Sequence[int | None]) -> Fields:
        if not self.columns:
            count = 0 if self.backbone else self.shape[2]
            return Fields(dict.fromkeys(range(count), MANY), {}, classes)
        numbers: dict[int, int] = {}
        categories: dict[int, int] = {}
        scores: list[range] = []
        time = None
        guess = None
        for column in self.columns:
            roles = column.feature_roles
            first = self.spans[column.name].start
            numbers |= {first + at: count for at, count in roles.numbers.items()}
            categories |= {first + at: count for at, count in roles.categories.items()}
            scores += [range(first + block.start, first + block.stop) for block in roles.scores]
            if roles.time is not None:
                time = first + roles.time
            if roles.guess is not None:
                guess = first + roles.guess
        return Fields(numbers, categories, classes, time, guess, scores)
