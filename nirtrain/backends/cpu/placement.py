"""Gives each store an address. Stores that are never alive at the same time share memory.

A shared store's lifetime is counted in stages. A private store has a copy for each thread, and
stays within one job. Its lifetime is counted in calls, so that the memory is reused while it is in
cache.
"""

from collections.abc import Iterator
from itertools import pairwise

from nirtrain.backends.cpu.driver import FIRST, NOTHING, SHARD, THREAD
from nirtrain.backends.cpu.memory import Need, aligned_zeros, overlay
from nirtrain.backends.cpu.tape import Job, Store, Tape
from nirtrain.backends.cpu.target import CACHED_FLOATS, LANES, whole_vectors

SMALLEST_OVERLAID = 1 << 15
"""A store of fewer floats keeps its memory to itself, so that it stays in its cores' caches."""


class Placement:
    def __init__(self, tape: Tape, cuts: dict[Job, list[int]], threads: int) -> None:
        self.grains: dict[Job, int] = {}
        self.copies: dict[Store, int] = {}
        """The number of copies of each store that lie side by side."""

        self.to_clear: dict[Job, list[Store]] = {job: [] for job in cuts}
        """Each job's stores that must hold zeros, but whose memory other jobs use too."""

        private: dict[Store, int] = {}
        private_size = 0
        for job, ends in cuts.items():
            offsets, size = overlay(dict(_within(job)))
            grain = _grain(job, ends, offsets, size)
            self.grains[job] = grain
            private |= {store: at * grain for store, at in offsets.items()}
            size = size * grain + LANES
            for store in job.stores:
                copies = {NOTHING: 1, FIRST: tape.samples, THREAD: 1, SHARD: len(ends) - 1}
                self.copies.setdefault(store, grain if store.is_local else copies[store.per])
                has_border = store.is_local and store.keeps_zeros
                if store.per == THREAD or (has_border and self._room(store) >= SMALLEST_OVERLAID):
                    private[store] = size
                    size += self._room(store)
                    if has_border:
                        self.to_clear[job].append(store)
            private_size = max(private_size, size)
        for store in self.copies:
            if store.is_local and store not in private:
                private[store] = private_size
                private_size += self._room(store)
        private_size += 1024  # beyond the reach of another core's prefetcher

        common, common_size = overlay(self._across(tape, private))
        self.floats = sum(
            copies * store.size * (threads if store in private else 1)
            for store, copies in self.copies.items()
        )
        self.slab = aligned_zeros(private_size * threads + common_size)
        start = self.slab.ctypes.data
        common_start = start + 4 * private_size * threads
        self.addresses = {
            **{s: (s.array.ctypes.data, 0) for s in self.copies if s.array is not None},
            **{store: (start + 4 * at, 4 * private_size) for store, at in private.items()},
            **{store: (common_start + 4 * at, 0) for store, at in common.items()},
        }
        """Each store's address and, if each thread has its own copy, the bytes between them."""

    def _room(self, store: Store) -> int:
        """Return the store's floats, plus a spare vector so that a kernel can read past its end."""
        return whole_vectors(self.copies[store] * store.size) + LANES

    def _across(self, tape: Tape, private: dict[Store, int]) -> dict[Store, Need]:
        """Return the lifetime, in stages, and the size of each shared store."""
        needs: dict[Store, Need] = {}
        for time, stage in enumerate(tape.stages):
            for store in (store for job in stage for store in job.stores):
                if store.array is None and store not in private:
                    need = needs.get(store, Need(time, time, self._room(store)))._replace(last=time)
                    is_permanent = store.keeps_zeros or need.size < SMALLEST_OVERLAID
                    needs[store] = Need(0, len(tape.stages), need.size) if is_permanent else need
        return needs


def _within(job: Job) -> Iterator[tuple[Store, Need]]:
    """Yield the lifetime, in calls, and the size for one sample of each store local to the job."""
    for store, (first, last) in job.stores.items():
        if store.is_local and not store.keeps_zeros:
            yield store, Need(first, last, store.size)


def _grain(job: Job, ends: list[int], overlaid: dict[Store, int], overlaid_size: int) -> int:
    """Return the number of items whose buffers fit in the cache, within the job's limits."""
    longest = max(end - first for first, end in pairwise(ends))
    grain = job.largest_grain
    if overlaid_size:
        per_item = overlaid_size + sum(
            store.size
            for store in job.stores
            if store.per == FIRST and store not in overlaid and store not in job.crosses
        )
        grain = min(max(CACHED_FLOATS // per_item, job.least_grain), grain)
    if longest <= grain:
        return longest
    return grain // job.unit * job.unit or grain
