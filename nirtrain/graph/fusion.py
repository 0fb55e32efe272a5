"""Turns a graph into calls of a back end. A run of element-wise work becomes one formula."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

from nirtrain.graph import ops
from nirtrain.graph.functions import COMPARISONS, COSTLY, FORMULAS
from nirtrain.graph.value import Value, Varies, ordered

MOST_OPERANDS = 12
MOST_FUNCTIONS = 40
MOST_REPEATED_FUNCTIONS = 10
ONE_VECTOR = 16

PLAIN_NUMBERS = {0, 1, -1, 0.5, -0.5, 2}
"""Numbers that are compiled into a kernel. Others are arguments, so settings share kernels."""


@dataclass(frozen=True, eq=False)
class Formula:
    """Computes `results` from `operands`, on arrays or on a back end's symbols."""

    operands: tuple[Value, ...]
    inner: tuple[Value, ...]
    results: tuple[Value, ...]

    def __call__(self, *given: Any) -> Any:
        known = dict(zip(self.operands, given, strict=False))
        for value in self.inner:
            if isinstance(value.op, ops.Number):
                known[value] = value.op.value
            else:
                known[value] = FORMULAS[value.function or ""](*(known[x] for x in value.inputs))
        found = tuple(known[value] for value in self.results)
        return found if len(found) > 1 else found[0]


@dataclass(frozen=True, eq=False)
class Call:
    """One operation of a back end. A `Map` or a `MeanPixels` has a formula of its operands."""

    results: tuple[Value, ...]
    operands: tuple[Value, ...]
    formula: Formula | None = None


def is_source(value: Value) -> bool:
    """Return whether the value lies in memory before the pass begins."""
    if value.function:
        return value.varies == Varies.NEVER and value.function not in COMPARISONS
    if isinstance(value.op, ops.FixedProduct):
        return True
    return not value.inputs and not isinstance(value.op, ops.Input | ops.Uniform)


def calls_for(sinks: Sequence[Value]) -> list[Call]:
    order = [value for value in ordered(sinks, is_source) if not is_source(value)]
    inlined = _inlined(order)
    stored = [value for value in order if value not in inlined]
    calls: list[Call] = []
    siblings: dict[tuple[Any, ...], int] = {}
    for value in stored:
        if isinstance(value.op, ops.Sink):
            continue
        if not _takes_formula(value):
            # The results of one operation come from one call.
            operation = value.op, value.inputs, value.inputs or value.shape
            at = siblings.setdefault(operation, len(calls))
            earlier = calls[at].results if at < len(calls) else ()
            calls[at : at + 1] = [Call((*earlier, value), value.inputs)]
            continue
        both = _joined(calls[-1], value, inlined) if calls else None
        if both:
            calls[-1] = both
        else:
            calls.append(_fused((value,), inlined))
    return _with_sinks(calls, [value for value in stored if isinstance(value.op, ops.Sink)])


def _takes_formula(value: Value) -> bool:
    return isinstance(value.op, ops.Map | ops.MeanPixels)


def _extent(value: Value) -> tuple[int, Varies]:
    """Return how many elements the value's call loops over, and whether it does so by sample."""
    domain = value.inputs[0] if isinstance(value.op, ops.MeanPixels) else value
    return domain.size, domain.varies


def _inlined(order: Sequence[Value]) -> set[Value]:
    """Return the element-wise values that are never stored. Each reader computes them itself."""
    readers: dict[Value, list[Value]] = defaultdict(list)
    for value in order:
        for x in value.inputs:
            readers[x].append(value)
    # For those that could be inlined: all that a reader would compute, and all that it would read.
    inner: dict[Value, set[Value]] = {}
    operands: dict[Value, set[Value]] = {}
    for value in order:
        if not value.function:
            continue
        computed = {value}.union(*(inner.get(x, ()) for x in value.inputs))
        read = set[Value]().union(*(operands.get(x, {x}) for x in value.inputs))
        fits = all(_fits_into(value, y) for y in readers[value])
        is_short = len(computed) < MOST_FUNCTIONS and sum(map(_is_passed, read)) < MOST_OPERANDS
        if value.function in COMPARISONS or (fits and is_short):
            inner[value] = computed
            operands[value] = read
    callers: dict[Value, set[Value]] = {}
    for value in reversed(inner):
        found = set[Value]().union(*(callers.get(y, {y}) for y in readers[value]))
        if len(found) == 1 or _is_cheaper_to_repeat(value, inner[value], operands[value]):
            callers[value] = found
    return set(callers)


def _fits_into(value: Value, reader: Value) -> bool:
    """Return whether the reader can compute the value without doing so many times over."""
    size, varies = _extent(reader)
    return _takes_formula(reader) and varies == value.varies and size <= max(value.size, ONE_VECTOR)


def _is_cheaper_to_repeat(value: Value, inner: set[Value], operands: set[Value]) -> bool:
    """Return whether several calls should each compute the value, rather than read it.

    That must cost no more reading. Images outgrow the cache, so for them arithmetic is cheaper.
    """
    if value.function in COMPARISONS:
        return True
    is_light = value.pixels > 1 or COSTLY.isdisjoint(each.function for each in inner)
    large = sum((x.size, x.varies) == _extent(value) for x in operands)
    return is_light and large <= 1 and len(inner) <= MOST_REPEATED_FUNCTIONS


def _is_passed(value: Value) -> bool:
    return not (isinstance(value.op, ops.Number) and value.op.value in PLAIN_NUMBERS)


def _fused(results: tuple[Value, ...], inlined: Container[Value]) -> Call:
    is_map = isinstance(results[0].op, ops.Map)
    ends = results if is_map else tuple(value.inputs[0] for value in results)
    computed = set(results)

    def is_operand(value: Value) -> bool:
        return value not in inlined and value not in computed and _is_passed(value)

    # In the order of first use, so that layers of one kind share a kernel.
    inner = tuple(value for value in ordered(ends, is_operand) if not is_operand(value))
    read = [*(x for value in inner for x in value.inputs), *ends]
    operands = tuple(dict.fromkeys(filter(is_operand, read)))
    return Call(results, operands, Formula(operands, inner, ends))


def _joined(call: Call, value: Value, inlined: Container[Value]) -> Call | None:
    """Return one call that also computes `value`, or None if they cannot share one.

    Means over one kind of image can share a call, and so can formulas of a single pixel.
    """
    first = call.results[0]
    if type(first.op) is not type(value.op) or first.shape != value.shape or value.pixels > 1:
        return None
    if _extent(first) != _extent(value):
        return None
    if not value.function and set(call.results) & set(_fused((value,), inlined).operands):
        return None
    both = _fused((*call.results, value), inlined)
    return both if len(both.operands) + len(both.results) <= 2 * MOST_OPERANDS else None


def _with_sinks(calls: list[Call], sinks: Sequence[Value]) -> list[Call]:
    """Put each sink as early as it can come, while what it reads is still in cache."""
    made_at = {value: index for index, call in enumerate(calls) for value in call.results}
    following = [[call] for call in calls]
    for sink in sinks:
        at = max(made_at.get(x, 0) for x in sink.inputs)
        following[at].append(Call((sink,), sink.inputs))
    return [call for some in following for call in some]
