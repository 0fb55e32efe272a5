"""Kernels that reduce each pixel's channels, or the whole batch, to one number."""

from collections.abc import Sequence

from nirtrain.backends.cpu.code import Code, Floats, Int, Longs, Rest
from nirtrain.backends.cpu.tape import Job, Times
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.view import View
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.llvm.functions import Fold
from nirtrain.backends.llvm.values import Float


def fold_kernel(
    code: Code,
    pixels: Int,
    channels: Int,
    x: Floats,
    x_step: Int,
    out_step: Int,
    rest: Rest,
    *,
    fold: Fold,
    halves: tuple[int, ...],
) -> None:
    """Reduce each pixel's channels. Each lane takes every 16th, and a tree then joins the lanes."""
    outs = [Floats(rest.take()) for _ in fold.start]
    whole_end = channels & -LANES
    for pixel in code.range(0, pixels):
        row = x + pixel * x_step

        def term(channel: Int, row: Floats = row, *, is_whole: bool = False) -> list[Float]:
            value = row[channel]
            if not is_whole:
                value = (channels - channel).first_lanes().choose(value, fold.start[-1])
            return fold.term(channel.counting().converted(), value)

        totals = [Variable(first) for first in term(code.int(0))]
        for channel in code.range(LANES, whole_end, LANES):
            _fold_in(fold, totals, term(channel, is_whole=True))
        with code.when((whole_end > 0) & (whole_end < channels)):
            _fold_in(fold, totals, term(whole_end))
        values = [total.value for total in totals]
        for half in halves:
            partners = [lane ^ half for lane in range(LANES)]
            values = fold.combine(values, [value.shuffled(value, partners) for value in values])
        for out, value in zip(outs, values, strict=True):
            out[pixel * out_step] = code.int(1).first_lanes().choose(value, 0)


def _fold_in(fold: Fold, totals: list[Variable[Float]], term: list[Float]) -> None:
    combined = fold.combine([total.value for total in totals], term)
    for total, value in zip(totals, combined, strict=True):
        total.value = value


def fold_channels(job: Job, fold: Fold, x: View, outs: Sequence[View]) -> None:
    source = x.ref.spanning(x.pixels * x.pitch)
    targets = [out.ref for out in outs]
    steps = x.pixel_step, outs[0].pixel_step
    halves = tuple(half for half in (8, 4, 2, 1) if half < x.channels)  # the tree's levels
    pixels = Times(x.pixels)
    job.call(fold_kernel, pixels, x.channels, source, *steps, *targets, fold=fold, halves=halves)
    job.cost += x.pixels * len(outs) * (24 + 4 * x.pitch / LANES)


def count_equal_kernel(
    code: Code, samples: Int, a: Floats, a_step: Int, b: Floats, b_step: Int, counter: Longs
) -> None:
    equal = Variable(code.int(0))
    for sample in code.range(0, samples):
        agree = (a + sample * a_step).load() == (b + sample * b_step).load()
        equal.value += agree.choose(code.int(1), 0)
    counter.increase(equal.value)
