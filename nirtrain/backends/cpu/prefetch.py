"""Hides the wait for memory behind arithmetic.

A job's products keep the multipliers busy and the memory idle, and its other calls do the reverse.
So each turn of a product's inner loop asks for one cache line that those calls will soon need.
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
"""Floats for each item."""


def streams(job: Job, grain: int) -> list[Ref]:
    """Long-lived memory that the job walks through, from where it is next needed."""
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
    """The job's calls. `Turns` becomes a count of streams, and the `STREAM_FIELDS` of each."""
    total, done, calls = sum(map(_turns, job.calls)), 0.0, []
    for call in job.calls:
        if isinstance(turns := call.arguments[-1], Turns):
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
    floats, start = coming.floats + coming.per_item * grain, coming.ref
    own = turns.per_item * grain / turns.batches / len(turns.coming)
    if coming.line:
        return (
            start,
            4 * coming.line,
            _bytes_each(floats, own / turns.depth),
            start,
            4 * coming.jump,
        )
    return start, _bytes_each(floats, own), 0, start, 4 * coming.jump


def _bytes_each(floats: int, turns: float) -> int:
    return min(math.ceil(4 * floats / turns), LINE_BYTES)


def _turns(call: Call) -> float:
    last = call.arguments[-1]
    return last.per_item if isinstance(last, Turns) else 0
