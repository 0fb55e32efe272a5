"""What every section of the config shares: the base class, common types and shorthands."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetCoreSchemaHandler, Strict
from pydantic_core import CoreSchema, core_schema

# The engine counts in 32-bit integers and computes in float32.
LARGEST_COUNT = 2**31 - 1
LARGEST_NUMBER = 1e38

Count = Annotated[int, Field(ge=1, le=LARGEST_COUNT)]
CountOrZero = Annotated[int, Field(ge=0, le=LARGEST_COUNT)]
Seed = Annotated[int, Field(ge=0, le=2**64 - 1)]
Positive = Annotated[float, Field(gt=0, le=LARGEST_NUMBER)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST_NUMBER)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Epochs = Annotated[float, Field(gt=0, le=LARGEST_COUNT)]

# The loader makes every path absolute.
ConfigPath = Annotated[Path, Strict(False)]


class Section(BaseModel):
    # Validators are built on first use, so a process builds only the root's.
    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )


@dataclass(frozen=True)
class Shorthand:
    """An annotation: a bare value stands for `{key: value}`, as `relu` does for `{type: relu}`."""

    key: str

    def expand(self, value: object) -> object:
        if isinstance(value, Mapping | BaseModel | list | tuple):
            return value
        return {self.key: value}

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            self.expand, handler(source), metadata={"shorthand": self.key}
        )


BY_TYPE = Field(discriminator="type")
BARE_NAME = Shorthand("type")


class ConflictError(ValueError):
    """Raised by a validator to blame `key`, a path below the value that it checks."""

    def __init__(self, key: tuple[str | int, ...], problem: str) -> None:
        super().__init__(problem)
        self.key = key
