"""Counts the memory that a pass needs, and saves some by computing values twice."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

from nirtrain.graph import ops
from nirtrain.graph.fusion import Call
from nirtrain.graph.value import Value, Varies

SEGMENTS = (2, 4, 8, 16, 32)
"""The numbers of segments that `recomputing` tries."""


COPIES_OF_BINS = 6
"""A back end that multiplies by an embedding's bins holds them about this many times."""


def peak(calls: Sequence[Call]) -> int:
    """Return the most numbers of one sample that are in memory at once."""
    changes = [0] * (len(calls) + 1)
    for value, first, last in _lifetimes(calls):
        changes[first] += _room(value)
        changes[last + 1] -= _room(value)
    return max(
        alive + _padding(call) for alive, call in zip(accumulate(changes), calls, strict=False)
    )


def total(calls: Sequence[Call]) -> int:
    """Return the numbers that one sample takes if no memory is ever reused."""
    return sum(_room(value) for call in calls for value in call.results) + max(map(_padding, calls))


def recomputing(calls: Sequence[Call]) -> list[Call]:
    """Return the calls with gradient checkpointing (Chen et al. 2016). No bit of a result changes.

    Images are kept only between segments of the forward pass. Each segment is computed again when
    the backward pass reaches it.
    """
    forward = calls[: _backward_begins(calls)]
    images = [span for span in _lifetimes(forward) if _is_image(span[0])]
    changes = [0] * (len(forward) + 1)
    for _, first, last in images:
        changes[first] += 1
        changes[last] -= 1
    alive = list(accumulate(changes))
    made = list(accumulate(sum(map(_room, call.results)) for call in forward))

    def in_segments(count: int) -> list[Call]:
        cuts: list[int] = []
        for index in range(len(forward)):
            since = made[index] - (made[cuts[-1]] if cuts else 0)
            if alive[index] == 1 and since * count >= made[-1]:  # not inside a residual block
                cuts.append(index)
        dropped = {
            value
            for value, first, last in images
            if cuts and last <= cuts[-1] and not any(first <= cut < last for cut in cuts)
        }
        return [*forward, *_remaking(calls[len(forward) :], forward, dropped)]

    return min([list(calls), *map(in_segments, SEGMENTS if forward else ())], key=peak)


def _backward_begins(calls: Sequence[Call]) -> int:
    """Return the first call that makes an image's gradient. A later one would only save less."""
    for index, call in enumerate(calls):
        if isinstance(call.results[0].op, ops.ConvGradients | ops.Unpool | ops.MeanGroups):
            return index
    return 0


def _remaking(
    backward: Sequence[Call], forward: Sequence[Call], dropped: set[Value]
) -> Iterator[Call]:
    made_at = {value: index for index, call in enumerate(forward) for value in call.results}
    missing = set(dropped)
    for call in backward:
        needed: set[int] = set()
        waiting = [call]
        while waiting:
            for index in {made_at[x] for x in waiting.pop().operands if x in missing}:
                needed.add(index)
                missing.difference_update(forward[index].results)
                waiting.append(forward[index])
        yield from (forward[index] for index in sorted(needed))
        yield call


def _lifetimes(calls: Sequence[Call]) -> list[tuple[Value, int, int]]:
    """Return each computed value, with the call that makes it and the last call that reads it."""
    ended = []
    alive: dict[Value, tuple[Value, int, int]] = {}
    for index, call in enumerate(calls):
        for value in call.operands:
            if value in alive:
                alive[value] = value, alive[value][1], index
        for value in call.results:
            if value in alive:
                ended.append(alive[value])
            alive[value] = value, index, index
    return [*ended, *alive.values()]


def _is_image(value: Value) -> bool:
    return value.pixels > 1 and _room(value) > 0


def _room(value: Value) -> int:
    is_written = isinstance(value.op, ops.ProductGradients) and value.result > 0
    return 0 if is_written or value.varies < Varies.BY_SAMPLE else value.size


def _padding(call: Call) -> int:
    """Return the extra room for a padded copy of the input, which can exceed input and output."""
    op = call.results[0].op
    if isinstance(op, ops.BinnedDense):
        return COPIES_OF_BINS * len(op.owners)
    if not isinstance(op, ops.Conv | ops.ConvGradients | ops.Pool):
        return 0
    x = call.operands[0]
    return max(math.prod(op.window.reach) * x.channels - x.size, 0)
