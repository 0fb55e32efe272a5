"""The `layer` that a formula gets beside its input. It gives parameters and random numbers."""

import math
import zlib
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from nirtrain.backends.window import Shape, Window
from nirtrain.data.samples import Fields
from nirtrain.errors import FormulaError, Key, SettingError
from nirtrain.graph.ops import Uniform
from nirtrain.graph.parameter import Parameter, Role
from nirtrain.graph.value import ONE, Value, checked_shape, is_count, matrix_of, ordered
from nirtrain.nn.fitting import Observed, TargetMeans

Fit = Callable[[Observed], Iterable[Any]]
"""A function that works out some parameters from the training samples."""


@dataclass(frozen=True)
class Measurement:
    """Statistics that move, once a step, towards the mean of what the samples measured."""

    values: Mapping[Parameter, Value]
    momentum: float
    counted: Callable[[int], int]
    """How many of a batch's samples measure anything. The others give zeros."""


@dataclass
class Trace:
    """One run of a model's formulas, and what they left behind."""

    training: bool
    has_images: bool
    frozen: Container[str] = ()
    fields: Fields = field(default_factory=Fields)
    prefix: str = ""
    """The start of every parameter's name."""

    layers: list["Layer"] = field(default_factory=list)
    """A block comes after the layers inside it."""

    measurements: list[Measurement] = field(default_factory=list)
    fitted: list[tuple[list[Parameter], Fit]] = field(default_factory=list)
    means: TargetMeans | None = None
    """What fills the field "target_means", if the model has any."""


@dataclass
class Layer:
    """One layer of a model, as its formula sees it."""

    trace: Trace
    key: Key
    """The layer's path below `model` in the config, such as ("layers", 2)."""

    description: str = ""
    parameters: list[Parameter] = field(default_factory=list)
    output: Shape = ONE
    input: Value | None = None
    result: Value | None = None
    """`input` and `result` are set only for the layers that the config lists."""

    _draws: int = 0

    @property
    def training(self) -> bool:
        """Whether the formula is for a training step, and not for a prediction."""
        return self.trace.training

    @property
    def name(self) -> str:
        return ".".join(map(str, self.key))

    @property
    def parameter_count(self) -> int:
        return sum(p.rows * p.columns for p in self.parameters if p.is_learnable)

    def parameter(
        self,
        name: str,
        shape: tuple[int, ...],
        start: float = 0,
        spread: float = 0,
        *,
        role: Role = "bias",
        patch: Shape = ONE,
    ) -> Value:
        """Return a new parameter, which is saved in the given shape, as PyTorch would have it.

        It starts at `start`, plus normal noise with a standard deviation of `spread`.
        """
        is_elementwise = role == "bias" and patch == ONE
        if is_elementwise:
            _check_elementwise(shape, start, spread)
        full_name = f"{self.trace.prefix}{self.name}.{name}"
        if any(earlier.name == full_name for earlier in self.parameters):
            raise FormulaError(f'the layer already has a parameter "{name}"; choose another name')
        parameter = Parameter(full_name, tuple(map(int, shape)), role, start, patch, spread)
        self.parameters.append(parameter)
        matrix = matrix_of(parameter, parameter.is_learnable and self.trains(parameter))
        return matrix.reshape(checked_shape((1, 1, *shape)[-3:])) if is_elementwise else matrix

    def linear(self, name: str, x: Value, units: int, *, bias: bool = True) -> Value:
        """Return a learnt linear map of each pixel's channels to `units` channels."""
        if not is_count(units):
            raise FormulaError(f"`units` must be a whole number above 0, not {units!r}")
        patch = 1, 1, x.channels
        weight = self.parameter(f"{name}.weight", (units, x.channels), role="weight", patch=patch)
        y = x.conv(weight, Window(size=1, stride=1, height=x.shape[0], width=x.shape[1]))
        return y + self.parameter(f"{name}.bias", (units,)) if bias else y

    def random(self, shape: Shape) -> Value:
        """Return uniform draws from [0, 1). They follow from the seed and the sample's place."""
        if not self.training:
            raise FormulaError("a prediction cannot be random; draw only `if layer.training`")
        salt = zlib.crc32(self.name.encode(), self._draws)
        self._draws += 1
        return Value(Uniform("keys", salt), shape=checked_shape(shape))

    def fitted(
        self, names: Sequence[str], shape: tuple[int, ...], fit: Fit, patch: Shape = ONE
    ) -> list[Value]:
        """Return new parameters, which `fit` works out before the first step."""
        patch = (1, 1, shape[0]) if len(shape) == 2 else patch
        values = [self.parameter(name, shape, role="fitted", patch=patch) for name in names]
        self.trace.fitted.append((self.parameters[-len(names) :], fit))
        return values

    def trains(self, parameter: Parameter) -> bool:
        return self.trace.training and parameter.name not in self.trace.frozen

    def error(self, problem: str) -> SettingError:
        return SettingError(("model", *self.key), problem)

    def require_images(self, kind: str) -> None:
        if not self.trace.has_images:
            raise self.error(f"{kind} needs images, and this data has only features; use dense")


def require_result(result: object, argument: Value, name: str) -> None:
    """Refuse what a user's function returned, unless it is computed from the argument."""
    if not isinstance(result, Value):
        raise FormulaError(f"the function must return a value, and it returned {result!r:.40}")
    if argument not in set(ordered([result], stop=lambda value: value is argument)):
        raise FormulaError(f"the function's result does not depend on `{name}`")


def _check_elementwise(shape: object, start: object, spread: object) -> None:
    if not (isinstance(shape, tuple | list) and 1 <= len(shape) <= 3 and all(map(is_count, shape))):
        raise FormulaError(
            f"a parameter's shape is (channels,) or (height, width, channels), not {shape!r}"
        )
    if not all(isinstance(number, Real) and math.isfinite(number) for number in (start, spread)):
        raise FormulaError("a parameter's `start` and `spread` are single, finite numbers")
