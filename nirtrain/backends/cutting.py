"""Cutting a count into equal runs, for which one recording serves."""


def runs(total: int, size: int) -> list[tuple[int, int, int]]:
    """Cut `total` things into runs of `size`, and a shorter one: (first thing, runs, size)."""
    full, rest = divmod(total, size)
    return [cut for cut in ((0, full, size), (full * size, 1, rest)) if cut[1] * cut[2]]
