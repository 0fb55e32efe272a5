"""The kernel for flips, shifts and cutouts. See `Images.moves`."""

import numpy as np

from nirtrain.backends.cpu.code import Code, Floats, Int, Table
from nirtrain.backends.cpu.tape import ITEMS, Job, Ref, existing
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import View
from nirtrain.backends.llvm.code import Variable
from nirtrain.backends.llvm.values import Float


def _reversed(x: Float) -> Float:
    return x.shuffled(x, list(range(LANES))[::-1])


def augment_kernel(
    code: Code,
    samples: Int,
    all_moves: Table,
    source: Floats,
    target: Floats,
    step: Int,
    height: Int,
    line: Int,
    channels: Int,
    cutout: Int,
    channel_of: Floats,
) -> None:
    """Write augmented copies of images that have `height` rows of `line` floats.

    It goes down each image one vector's width at a time, so the masks of the columns are made once.
    """
    for sample in code.range(0, samples):
        flip, down, right, top, left = (all_moves[5 * sample + i] for i in range(5))
        shift = right * channels
        for i in code.range(0, line, LANES):
            # `whole` is 1 where the shifted row has a pixel. `cut` also excludes the cutout.
            ends = (line - i).first_lanes().choose(1, 0)
            left_of_image = (shift - i).first_lanes()
            not_past_image = (line + shift - i).first_lanes()
            whole = left_of_image.choose(0, not_past_image.choose(ends, 0))
            before, until = ((edge * channels - i).first_lanes() for edge in (left, left + cutout))
            cut = before.choose(whole, until.choose(0, whole))
            for y in code.range(0, height):
                kept = (y < top).choose(whole, (y < top + cutout).choose(cut, whole))
                kept = (y < down).choose(0, (y < height + down).choose(kept, 0))
                row = source + (sample * step + (y - down) * line)
                result = Variable(code.zeros)
                with code.when(flip == 0):
                    result.value = row.load_some(i - shift, kept > 0)
                # Reading backwards also reverses each pixel, so every channel has its own offset.
                for channel in code.range(0, flip * channels):
                    wanted = (channel_of[i] == channel.in_lanes().converted()).choose(kept, 0)
                    start = line - LANES - (i - shift) + 2 * channel + 1 - channels
                    backwards = row.load_some(start, _reversed(wanted) > 0)
                    result.value = (wanted > 0).choose(_reversed(backwards), result.value)
                target.store_some(sample * step + y * line + i, result.value, ends > 0)


def augment(job: Job, x: View, moves: Ref, cutout: int, out: View) -> None:
    _, height, width, channels = x.shape
    line = width * channels
    channel_of = existing(np.arange(whole_vectors(line), dtype=np.float32) % channels)
    sizes = x.stride, height, line, channels, cutout
    job.call(augment_kernel, ITEMS, moves, x.ref, out.ref, *sizes, channel_of)
    job.cost += 10 * height * whole_vectors(line) / LANES
