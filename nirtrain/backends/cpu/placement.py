"""Where each store lies. Stores that are never needed at the same time share their memory.

Time is counted in stages for what the threads share, and in calls for what stays within one job,
which is then still in cache.
"""

from collections.abc import Iterator
from itertools import pairwise

from nirtrain.backends.cpu.driver import FIRST, NOTHING, SHARD, THREAD
from nirtrain.backends.cpu.memory import Need, aligned_zeros, overlay
from nirtrain.backends.cpu.tape import Job, Store, Tape
from nirtrain.backends.cpu.target import CACHED_FLOATS, LANES, whole_vectors

SMALLEST_OVERLAID = 1 << 15
"""A smaller store keeps its memory, which then stays with the cores that use it."""


class Placement:
    def __init__(self, tape: Tape, cuts: dict[Job, list[int]], threads: int) -> None:
        self.grains: dict[Job, int] = {}
        self.copies: dict[Store, int] = {}
        """How many stretches of each store lie side by side."""

        self.to_clear: dict[Job, list[Store]] = {job: [] for job in cuts}
        """Stores that keep zeros, in room that other jobs use too."""

        own: dict[Store, int] = {}
        own_size = 0
        for job, ends in cuts.items():
            offsets, size = overlay(dict(_within(job)))
            grain = self.grains[job] = _grain(job, ends, offsets, size)
            own |= {store: at * grain for store, at in offsets.items()}
            size = size * grain + LANES
            for store in job.stores:
                copies = {NOTHING: 1, FIRST: tape.samples, THREAD: 1, SHARD: len(ends) - 1}
                self.copies.setdefault(store, grain if store.is_local else copies[store.per])
                has_border = store.is_local and store.keeps_zeros
                if store.per == THREAD or (has_border and self._room(store) >= SMALLEST_OVERLAID):
                    own[store], size = size, size + self._room(store)
                    self.to_clear[job] += [store] * has_border
            own_size = max(own_size, size)
        for store in self.copies:
            if store.is_local and store not in own:
                own[store], own_size = own_size, own_size + self._room(store)
        own_size += 1024  # beyond the reach of another core's prefetcher

        common, common_size = overlay(self._across(tape, own))
        self.floats = sum(
            copies * store.size * (threads if store in own else 1)
            for store, copies in self.copies.items()
        )
        self.slab = aligned_zeros(own_size * threads + common_size)
        start = self.slab.ctypes.data
        self.addresses = {
            **{s: (s.array.ctypes.data, 0) for s in self.copies if s.array is not None},
            **{store: (start + 4 * at, 4 * own_size) for store, at in own.items()},
            **{store: (start + 4 * (own_size * threads + at), 0) for store, at in common.items()},
        }
        """Each store's address and, if every thread has its own, the bytes between them."""

    def _room(self, store: Store) -> int:
        """The spare vector lets a kernel read a whole one at the end."""
        return whole_vectors(self.copies[store] * store.size) + LANES

    def _across(self, tape: Tape, own: dict[Store, int]) -> dict[Store, Need]:
        needs: dict[Store, Need] = {}
        for time, stage in enumerate(tape.stages):
            for store in (store for job in stage for store in job.stores):
                if store.array is None and store not in own:
                    need = needs.get(store, Need(time, time, self._room(store)))._replace(last=time)
                    lasts = store.keeps_zeros or need.size < SMALLEST_OVERLAID
                    needs[store] = Need(0, len(tape.stages), need.size) if lasts else need
        return needs


def _within(job: Job) -> Iterator[tuple[Store, Need]]:
    """Sizes are for one sample of a grain."""
    for store, (first, last) in job.stores.items():
        if store.is_local and not store.keeps_zeros:
            yield store, Need(first, last, store.size)


def _grain(job: Job, ends: list[int], overlaid: dict[Store, int], overlaid_size: int) -> int:
    longest, grain = max(end - first for first, end in pairwise(ends)), job.largest_grain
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
