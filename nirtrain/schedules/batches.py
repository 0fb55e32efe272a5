"""Cutting an epoch into batches."""

import numpy as np

from nirtrain.schedules.stages import Integers


def cut(samples: int, stages: list[tuple[int, int]], drop_last: bool) -> Integers:
    """The batches' sizes. A stage, (place, size), has those that begin at or after its place."""
    parts, done = [], 0
    ends = [place for place, _ in stages[1:]] + [samples]
    for (_, size), end in zip(stages, ends, strict=True):
        wanted = max(-((done - end) // size), 0)
        parts.append(np.full(min(wanted, (samples - done) // size), size, np.int64))
        done += size * len(parts[-1])
        if len(parts[-1]) < wanted:
            break
    sizes, rest = np.concatenate(parts), samples - done
    if drop_last or not rest:
        return sizes
    if 4 * rest < min(size, sizes[-1]):
        # A step counts the same however few samples it has, so a few could undo an epoch.
        both = sizes[-1] + rest
        return np.append(sizes[:-1], [(both + 1) // 2, both // 2])
    return np.append(sizes, rest)
