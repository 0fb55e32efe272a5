"""Software prefetching, which hides the wait for memory behind arithmetic.

A job's products keep the multipliers busy and the memory idle, and its other calls do the reverse.
So each iteration (turn) of a product's inner loop prefetches one cache line that those calls will
soon need. A stream is a buffer that is prefetched in this way.
"""

import math
from collections import Counter
from dataclasses import replace
from itertools import chain

from nirtrain.backends.cpu.driver import FIRST
from nirtrain.backends.cpu.memory import LINE_BYTES
from nirtrain.backends.cpu.tape import Argument, Call, Coming, Job, Ref, Turns

MOST_STREAMS = 6
SMALLEST_STREAM = 16
"""The fewest floats for each item that are worth a stream."""


def streams(job: Job, grain: int) -> list[Ref]:
    """Return the long-lived buffers that the job walks through, each from its next use on."""
    last_product = max((i for i, call in enumerate(job.calls) if _turns(call)), default=0)
    found: dict[object, Ref] = {}
    touched: Counter[object] = Counter()
    for index, call in enumerate(job.calls):
        for ref in call.arguments:
            if isinstance(ref, Ref) and ref.variable == FIRST and not ref.store.is_local:
                ahead = 0 if index > last_product else grain * ref.step
                found.setdefault(ref.store, replace(ref, offset=ahead))
                touched[ref.store] += ref.extent or ref.step
    whole = [
        ref
        for ref in found.values()
        if (ref.step * job.items == ref.store.size or not ref.crosses)
        and 2 * touched[ref.store] > ref.step
    ]
    largest = max((ref.step for ref in whole), default=0)
    return [ref for ref in whole if ref.step >= max(largest / 4, SMALLEST_STREAM)][:MOST_STREAMS]


def with_prefetching(job: Job, grain: int, refs: list[Ref]) -> list[Call]:
    """Return the job's calls, with each `Turns` replaced by a count of streams and their fields.

    `kernels.product.STREAM_FIELDS` describes the fields.
    """
    total = sum(map(_turns, job.calls))
    done = 0.0
    calls = []
    for call in job.calls:
        turns = call.arguments[-1]
        if isinstance(turns, Turns):
            plan = [_before_use(coming, turns, grain) for coming in turns.coming]
            for ref in () if plan else refs:
                step = _bytes_each(ref.step * len(refs), total)
                start = ref + int(done * grain / len(refs) * step / 4)
                plan.append((start, step, 0, start, 0))
            plan = plan or [(call.arguments[0], 0, 0, 0, 0)]
            done += turns.per_item
            call = replace(call, arguments=(*call.arguments[:-1], len(plan), *chain(*plan)))
        calls.append(call)
    return calls


def _before_use(coming: Coming, turns: Turns, grain: int) -> tuple[Argument, ...]:
    """Return the fields of a stream that fetches `coming` just before the product reads it."""
    floats = coming.floats + coming.per_item * grain
    start = coming.ref
    turns_each = turns.per_item * grain / turns.batches / len(turns.coming)
    if coming.line:
        return (
            start,
            4 * coming.line,
            _bytes_each(floats, turns_each / turns.depth),
            start,
            4 * coming.jump,
        )
    return start, _bytes_each(floats, turns_each), 0, start, 4 * coming.jump


def _bytes_each(floats: int, turns: float) -> int:
    """Return the bytes to advance in each turn, which is at most a cache line."""
    return min(math.ceil(4 * floats / turns), LINE_BYTES)


def _turns(call: Call) -> float:
    last = call.arguments[-1]
    return last.per_item if isinstance(last, Turns) else 0
