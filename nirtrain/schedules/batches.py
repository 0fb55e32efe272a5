"""Cutting an epoch into batches."""

import math

import numpy as np

from nirtrain.schedules.stages import Integers


def cut(samples: int, stages: list[tuple[int, int]], drop_last: bool) -> Integers:
    """Return the size of each batch.

    A stage is a position in the epoch, and the size of the batches that begin from there on.
    """
    parts = []
    done = 0
    ends = [position for position, _ in stages[1:]] + [samples]
    for (_, size), end in zip(stages, ends, strict=True):
        wanted = max(math.ceil((end - done) / size), 0)
        count = min(wanted, (samples - done) // size)
        parts.append(np.full(count, size, np.int64))
        done += size * count
        if count < wanted:
            break
    sizes = np.concatenate(parts)
    rest = samples - done
    if drop_last or not rest:
        return sizes
    if 4 * rest < min(size, sizes[-1]):
        # A step counts the same however few samples it has, so a few could undo an epoch.
        both = sizes[-1] + rest
        return np.append(sizes[:-1], [(both + 1) // 2, both // 2])
    return np.append(sizes, rest)
