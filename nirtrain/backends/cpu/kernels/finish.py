"""A product's epilogue: a formula applied to the sums while they are in registers or cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nirtrain.backends.cpu.code import Code, Floats, Int, Rest
from nirtrain.backends.cpu.kernels.interleaving import interleaved
from nirtrain.backends.cpu.tape import Argument, Job
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.view import View
from nirtrain.backends.llvm.values import Float
from nirtrain.backends.trace import Trace

MOST_INLINE_STEPS = 16

Recipe = tuple[Trace, tuple[str, ...]]
"""The formula, and how each operand after the first is broadcast. See `Finish._kind`."""


@dataclass(frozen=True)
class Finish:
    """A formula to apply to a product, which is its first operand. `y` gets the result."""

    formula: Trace
    y: View
    operands: list[View]

    @property
    def recipe(self) -> Recipe:
        return self.formula, tuple(map(self._kind, self.operands))

    @property
    def is_possible(self) -> bool:
        return all(self.recipe[1])

    def _kind(self, x: View) -> str:
        """Return whether `x` has a value for each "element" or "channel", or is one "number".

        An empty string means that the kernel cannot broadcast it.
        """
        if (x.shape, x.stride, x.pitch) == (self.y.shape, self.y.stride, self.y.pitch):
            return "element"
        if x.stride or x.pixels > 1:
            return ""
        return "channel" if x.channels > 1 else "number"

    def arguments(self, job: Job, column: int, width: int) -> list[Argument]:
        """Return the arguments for `width` channels from `column` on, and add to the job's cost."""
        job.cost += self.y.pixels * width / LANES * (2 + len(self.operands))
        found: list[Argument] = [self.y.channels - column]
        for x, kind in zip(self.operands, self.recipe[1], strict=True):
            extent = (x.pixels - 1) * x.pitch + width
            found.append(
                x.ref.spanning(1) if kind == "number" else (x.ref + column).spanning(extent)
            )
        return found


class Finishing:
    """The emitter of a `Finish`'s code inside a kernel."""

    def __init__(self, code: Code, rest: Rest, recipe: Recipe) -> None:
        self._code = code
        self._formula, kinds = recipe
        self._channels = rest.take()
        self._operands = [(kind, Floats(rest.take())) for kind in kinds]

    @property
    def is_short(self) -> bool:
        """Whether the formula is short enough to inline for each sum, while it is in a register."""
        names = [step[0] for step in self._formula.steps]
        return len(names) <= MOST_INLINE_STEPS and {"exp", "tanh", "normal_cdf"}.isdisjoint(names)

    def prefetch(self, element: Int) -> None:
        for kind, x in self._operands:
            if kind == "element":
                (x + element).prefetch()

    def __call__(self, total: Float, pixel: Int, channel: Int) -> Any:
        """Return the formula of `total`, with zeros in the padding. `pixel` is an output offset."""
        [y] = self._formula([total, *self._values(pixel, channel)], self._code.zeros.like)
        return self._masked(y, channel)

    def in_place(self, out: Floats, places: Sequence[tuple[Int, Int]], lanes: int) -> None:
        """Apply the formula to the stored sums at several (pixel, channel), which may repeat."""
        operands = [
            [out[pixel + channel], *self._values(pixel, channel)] for pixel, channel in places
        ]
        results = interleaved(self._formula, operands, lanes)
        for (pixel, channel), [y] in zip(places, results, strict=True):
            out[pixel + channel] = self._masked(y, channel)

    def _values(self, pixel: Int, channel: Int) -> list[Float]:
        return [
            x.spread() if kind == "number" else x[pixel + channel if kind == "element" else channel]
            for kind, x in self._operands
        ]

    def _masked(self, y: Float, channel: Int) -> Any:
        return (self._channels - channel).first_lanes().choose(y, 0)
