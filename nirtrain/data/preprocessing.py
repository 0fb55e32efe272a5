"""All that was learnt from the training data, stored with a run to prepare later data alike."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from nirtrain.config.data import DateOrder, Task
from nirtrain.config.section import LARGEST_NUMBER, Count
from nirtrain.data.samples import Problem

DatePart = Literal["time", "month", "day", "weekday", "hour"]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Scaling(Stored):
    """One feature: `(value - mean) / std`, a gap taking the value `median`."""

    median: float
    mean: float
    std: Annotated[float, Field(gt=0)]


class NumberEncoding(Stored):
    """The scaled number; then, if `indicator`, 1 for a gap and 0 otherwise."""

    type: Literal["number"] = "number"
    name: str
    scaling: Scaling
    indicator: bool
    gap_words: list[str]
    """Words that this column uses for a gap, beside the usual ones."""

    unit: str
    low: float
    high: float

    @property
    def width(self) -> int:
        return 1 + self.indicator


class DateEncoding(Stored):
    """Each scaled part, in order; then, if `indicator`, 1 for a gap and 0 otherwise."""

    type: Literal["date"] = "date"
    name: str
    parts: Annotated[dict[DatePart, Scaling], Field(min_length=1)]
    indicator: bool
    order: DateOrder | None

    @property
    def width(self) -> int:
        return len(self.parts) + self.indicator


class CategoryEncoding(Stored):
    """One-hot over `values`; then, if `rare_slot`, a slot for every other value."""

    type: Literal["category"] = "category"
    name: str
    values: list[str]
    """A gap is the empty value."""

    rare_slot: bool

    @property
    def width(self) -> int:
        return len(self.values) + self.rare_slot


ColumnEncoding = Annotated[
    NumberEncoding | DateEncoding | CategoryEncoding, Field(discriminator="type")
]


class TableEncoding(Stored):
    columns: list[ColumnEncoding]
    """The columns that the model reads, in the order of its features."""

    names: list[str]
    """All of the training file's columns, for matching a file by position."""

    named: bool

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)


class Target(Stored):
    task: Task
    target: str = "label"
    classes: list[str] | None = None
    target_mean: float = 0.0
    target_std: Annotated[float, Field(gt=0)] = 1.0


class Inputs(Stored):
    shape: tuple[Count, Count, Count]
    offset: list[float]
    scale: list[float]
    """Per channel: the model sees `(inputs - offset) * scale`."""

    dtype: str
    low: float = 0.0
    high: float = 0.0
    """The training array's extremes, for noticing input on another scale."""

    channels_first: bool = False
    table: TableEncoding | None = None

    @property
    def is_image(self) -> bool:
        return self.shape[:2] != (1, 1)


class Preprocessing(Inputs, Target):
    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        """It is read back from a file that may be damaged."""
        channels = self.shape[2]
        if not len(self.offset) == len(self.scale) == channels:
            raise ValueError("offset and scale must have one value for each channel")
        if max(map(abs, self.offset + self.scale)) > LARGEST_NUMBER:
            raise ValueError("offset and scale must be finite in float32")
        if self.table and self.shape != (1, 1, self.table.width):
            raise ValueError("shape must match the table's features")
        if self.table and not {column.name for column in self.table.columns} <= {*self.table.names}:
            raise ValueError("the table's columns must be among its names")
        if (self.classes is None) != (self.task == "regression"):
            raise ValueError("there must be classes under classification, and only then")
        if self.classes is not None and not 2 <= len(set(self.classes)) == len(self.classes):
            raise ValueError("there must be two or more classes, all different")
        return self

    def problem(self) -> Problem:
        return Problem(
            self.shape,
            None if self.classes is None else len(self.classes),
            np.array(self.offset, np.float32),
            np.array(self.scale, np.float32),
        )
