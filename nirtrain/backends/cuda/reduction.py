"""Sums and maxima, in an order that depends only on shapes. No atomic operation is used."""

import math
from collections.abc import Callable, Sequence

from nirtrain.backends.cuda.tape import Emit, Tape
from nirtrain.backends.cuda.tensors import Kernel, Node
from nirtrain.backends.llvm.functions import Fold
from nirtrain.backends.llvm.values import Float, Unsigned

FULL_GRID = 128
"""The blocks that keep a large GPU busy. It is fixed, since the order of sums depends on it."""

THREADS = 512

Term = Callable[[Kernel, Unsigned, Unsigned], Sequence[Float]]
"""A function from an output's flat index and a term's number to that term of each output."""


def power_of_two(at_least: float) -> int:
    return 1 << max(math.ceil(at_least) - 1, 0).bit_length()


def reduce(
    tape: Tape,
    outputs: Sequence[Node],
    terms: int,
    term: Term,
    fold: Fold | None = None,
    side_by_side: int = 16,
) -> None:
    """Fold `terms` terms into each element of the outputs, which all have one size.

    The default fold is a sum. A block has `across` outputs, with `along` threads for each. Those
    threads take turns at the terms, and then combine their totals in a tree. A block has at least
    `side_by_side` outputs, which helps when neighbouring outputs read neighbouring memory.
    """
    fold = fold or Fold((0.0,) * len(outputs))
    count = outputs[0].size
    along = min(power_of_two(terms / 4), THREADS // min(side_by_side, power_of_two(count)))
    across = min(max(256 // along, side_by_side), power_of_two(count))
    blocks = -(-count // across)
    turns = -(-terms // along)
    layers = min(turns // 16, -(-2 * FULL_GRID // blocks)) if blocks < FULL_GRID else 1
    layers = max(layers, 1)

    def body(code: Kernel, emit: Emit) -> None:
        thread, block, layer = code.start(across * along, blocks, layers)
        output = block * across + thread % across
        lane = thread // across
        size = code.integer(count)
        totals = code.variables(fold.start)
        with code.when(output < size):
            first = layer * along + lane
            stride = code.integer(layers * along)
            for j in code.range(first, code.integer(terms), stride, unroll=4 if turns > 8 else 1):
                totals.set(fold.combine(totals.get(), term(code, output, j)))
        if along > 1:
            slots = range(0, across * along * len(outputs), across * along)
            mine = code.shared(slots.stop) + thread
            half = along // 2
            while half:
                with code.when(lane - half < half):
                    for slot, total in zip(slots, totals.get(), strict=True):
                        mine[slot] = total
                code.barrier()
                with code.when(lane < half):
                    theirs = [mine[slot + half * across] for slot in slots]
                    totals.set(fold.combine(totals.get(), theirs))
                half //= 2
        with code.when((lane == 0) & (output < size)):
            emit(layer * size + output, totals.get())

    in_layers(tape, "reduce", body, outputs, layers, fold)


def in_layers(
    tape: Tape,
    name: str,
    body: Callable[[Kernel, Emit], None],
    outputs: Sequence[Node],
    layers: int,
    fold: Fold | None = None,
) -> None:
    """Record a kernel. If its grid has several layers, a second one folds their partial results."""
    if layers == 1:
        tape.step(name, body, *outputs)
        return
    count = outputs[0].size
    parts = [Node((layers, 1, 1, count)) for _ in outputs]
    tape.step(name, body, *parts)

    def part(code: Kernel, output: Unsigned, layer: Unsigned) -> list[Float]:
        index = layer * code.integer(count) + output
        return [code.buffer(node)[index] for node in parts]

    reduce(tape, outputs, layers, part, fold)
