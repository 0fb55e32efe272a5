"""Spreading a table's work over threads. Arrow and NumPy release the GIL as they run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

THREADS = 4
AHEAD = 2
FEWEST_ROWS = 30_000
MOST_COLUMNS = 250
"""Threads help only within these limits. Outside them, most time is spent holding the GIL."""

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(work: Callable[[Item], Result], items: Iterable[Item], rows: int) -> list[Result]:
    """Return `work(item)` for each item, in order. Use threads if the table has enough `rows`."""
    if rows < FEWEST_ROWS:
        return list(map(work, items))
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, items))


def ahead(work: Callable[[Item], Result], pieces: Iterator[Item], columns: int) -> Iterator[Result]:
    """Yield `work(piece)` for each piece in order, while threads work on the next few."""
    first = deque(islice(pieces, AHEAD if columns <= MOST_COLUMNS else 0))
    if len(first) < AHEAD:
        yield from map(work, chain(first, pieces))
        return
    pool = ThreadPoolExecutor(AHEAD)
    try:
        begun = deque(pool.submit(work, first.popleft()) for _ in range(AHEAD))
        for piece in pieces:
            begun.append(pool.submit(work, piece))
            yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        # No waiting: the garbage collector may close this generator on one of the pool's threads.
        pool.shutdown(wait=False, cancel_futures=True)
