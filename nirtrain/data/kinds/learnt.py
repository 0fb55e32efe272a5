"""Arrays that a kind learns. A run keeps them in a safetensors file, and their names in JSON."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import CoreSchema, core_schema

Tensors = Mapping[str, NDArray[Any]]


class Learnt:
    """An array of numbers, as the type of a field in any `Stored` model.

    In JSON it is `{"tensor": name}`. The arrays travel in Pydantic's context: in writing, a dict
    that collects them by name, and in reading, a function that returns such a dict. The name is a
    hash of the array, so another run's file cannot be taken for this one's.
    """

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = np.asarray(array, order="C")

    @cached_property
    def name(self) -> str:
        digest = hashlib.sha256(f"{self.array.dtype.name} {self.array.shape}".encode())
        digest.update(self.array.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Learnt) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Learnt({self.array.dtype.name}, shape {self.array.shape})"

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        writer = core_schema.plain_serializer_function_ser_schema(_written, info_arg=True)
        return core_schema.with_info_plain_validator_function(_read, serialization=writer)


def _written(learnt: Learnt, info: core_schema.SerializationInfo[Any]) -> dict[str, str]:
    if info.context is not None:
        info.context[learnt.name] = learnt.array
    return {"tensor": learnt.name}


def _read(value: Any, info: core_schema.ValidationInfo[Any]) -> Learnt:
    if isinstance(value, Learnt):
        return value
    tensors: Callable[[], Tensors] | None = info.context
    if not (tensors and isinstance(value, dict) and isinstance(value.get("tensor"), str)):
        raise ValueError("must name a tensor")
    name = value["tensor"]
    if name not in tensors():
        raise ValueError(f"the tensor {name} is not among the run's")
    learnt = Learnt(tensors()[name])
    learnt.name = name  # the file has its own checksum, so there is no need to hash it again
    return learnt
