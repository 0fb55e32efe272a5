"""One formula on several vectors at once.

A long formula is a chain of steps that each wait for the one before. A CPU looks only a few such
chains ahead, so it is up to twice as fast if their steps take turns. No bit changes.
"""

from collections.abc import Sequence
from typing import TypeVar

from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.llvm.values import Float, Value
from nirtrain.backends.trace import Trace

V = TypeVar("V", bound=Value)

SLOW_STEPS = frozenset({"truediv", "sqrt", "exp", "log", "tanh", "normal_cdf"})
HALF = LANES // 2


def is_slow(formula: Trace) -> bool:
    return any(step[0] in SLOW_STEPS for step in formula.steps)


def interleaved(
    formula: Trace, operands: Sequence[Sequence[Float]], lanes: int = LANES
) -> list[list[Float]]:
    """Return the formula's results for each set of operands. Only the first `lanes` are used."""
    count = 1 << (len(operands) - 1).bit_length()
    padded = [*operands, *[operands[-1]] * (count - len(operands))]  # LLVM drops the spare work
    columns = zip(*padded, strict=True)
    wide = [joined([part(x, 0, lanes) for x in column]) for column in columns]
    results = formula(wide, wide[0].like)
    return [
        [widened(part(y, first, lanes)) for y in results]
        for first in range(0, len(operands) * lanes, lanes)
    ]


def joined(vectors: Sequence[V]) -> V:
    """Return the lanes of several vectors as one. Their number must be a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    low = joined(vectors[:half])
    high = joined(vectors[half:])
    return low.shuffled(high, list(range(2 * low.raw.type.count)))


def part(vector: Float, first: int, lanes: int) -> Float:
    if lanes == vector.raw.type.count:
        return vector
    return vector.shuffled(vector, list(range(first, first + lanes)))


def widened(vector: Float) -> Float:
    """Return a whole vector as it is, and half of one followed by zeros."""
    return vector if vector.raw.type.count == LANES else joined([vector, vector.like(0)])
