"""Hides the wait for memory behind arithmetic.

A job's products keep the multipliers busy and the memory idle, and its other calls do the reverse.
So each turn of a product's inner loop asks for one cache line that those calls will soon need.
"""

from collections import Counter
from dataclasses import replace

from nirtrain.backends.cpu.driver import FIRST, NOTHING
from nirtrain.backends.cpu.memory import LINE_BYTES
from nirtrain.backends.cpu.tape import Argument, Call, Job, Ref, Turns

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
    """The job's calls. `Turns` becomes a count of streams, and for each of those its start and the
    bytes from one turn to the next, and those from one tile to the next if it begins anew."""
    total, done, calls = sum(map(_turns, job.calls)), 0.0, []
    for call in job.calls:
        if isinstance(turns := call.arguments[-1], Turns):
            plan: list[Argument] = [len(refs)] if refs else [1, call.arguments[0], 0, 0]
            for ref in refs:
                step = min(-int(-4 * ref.step * len(refs) // total), LINE_BYTES)
                plan += ref + int(done * grain / len(refs) * step / 4), step, 0
            if coming := turns.coming:
                step = min(-int(-4 * coming.step // (turns.per_item * grain)), LINE_BYTES)
                plan = [1, replace(coming, step=0, variable=NOTHING), step, 0]
            if turns.down:
                plan = [1, *turns.down]
            done += turns.per_item
            call = replace(call, arguments=(*call.arguments[:-1], *plan))
        calls.append(call)
    return calls


def _turns(call: Call) -> float:
    last = call.arguments[-1]
    return last.per_item if isinstance(last, Turns) else 0
