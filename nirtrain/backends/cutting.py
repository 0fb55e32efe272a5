"""Splits a count into equal runs, so that one recording serves them all."""


def runs(total: int, size: int) -> list[tuple[int, int, int]]:
    """Split `total` things into runs of `size`, and a shorter run for any that are left.

    Return (first thing, number of runs, size of each) for each of the two kinds that occurs.
    """
    full, rest = divmod(total, size)
    return [cut for cut in ((0, full, size), (full * size, 1, rest)) if cut[1] * cut[2]]
