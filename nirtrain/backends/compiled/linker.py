"""Turns a tape into the driver's tables: queues tasks, places memory, checks bounds."""

import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nirtrain.backends.compiled import driver
from nirtrain.backends.compiled.driver import (
    FIRST,
    NOTHING,
    POSITION,
    REPEAT,
    SHARD,
    THREAD,
    CompiledProgram,
)
from nirtrain.backends.compiled.loader import kernel_address
from nirtrain.backends.compiled.memory import aligned_zeros
from nirtrain.backends.compiled.pool import Pool
from nirtrain.backends.compiled.prefetch import streams, with_prefetching
from nirtrain.backends.compiled.tape import (
    Argument,
    Job,
    Offsets,
    Ref,
    Store,
    Tape,
    Times,
    kernel_name,
)
from nirtrain.backends.compiled.target import LANES, whole_vectors
from nirtrain.backends.compiled.tasks import count_sharers, cut

CACHED_FLOATS = 200_000
"""What a grain of samples may take up, to stay in a core's second-level cache."""

UNCACHED_FLOATS = 1_000_000
"""A program with more than this has to wait for memory."""

Term = tuple[int, int, int]


class Linker:
    def __init__(self, tape: Tape, threads: int, on_compile: Callable[[], None]) -> None:
        self._tape = tape
        self._threads = threads
        self._on_compile = on_compile
        self._stores = list(
            dict.fromkeys(
                argument.store
                for stage in tape.stages
                for job in stage
                for call in job.calls
                for argument in call.arguments
                if isinstance(argument, Ref)
            )
        )
        self._cuts = {
            job: ends for stage in tape.stages for job, ends in cut(stage, threads).items()
        }
        self._pools = {job: Pool(job) for job in self._cuts}
        self._grains = {job: self._grain(job) for job in self._cuts}
        self._room = {POSITION: sys.maxsize, REPEAT: sys.maxsize}
        self._keep_alive: list[Any] = [store.array for store in self._stores]
        self._addresses = self._place()
        floats = sum(math.prod(self._layout(store)) for store in self._stores)
        self._is_large = floats > UNCACHED_FLOATS

    def program(self, workers: ThreadPoolExecutor) -> CompiledProgram:
        calls: list[int] = []
        queues: list[list[list[int]]] = [[] for _ in range(self._threads)]
        limits = [[0] * self._threads]
        for stage in filter(None, self._tape.stages):
            tasks, costs = [], []
            for job in stage:
                start = len(calls)
                calls += self._encode(job)
                for shard, (first, end) in enumerate(pairwise(self._cuts[job])):
                    tasks.append([start, len(calls), first, end, self._grains[job], shard])
                    costs.append(job.cost * (end - first) + 1)
            total = sum(costs)
            sharers = min(count_sharers(total, self._threads), len(tasks))
            for task, cost, reached in zip(tasks, costs, accumulate(costs), strict=True):
                queues[int((reached - cost / 2) / total * sharers)].append(task)
            limits.append([len(queue) for queue in queues])
        busy = [thread for thread, queue in enumerate(queues) if queue or not thread]
        starts = np.cumsum([0, *limits[-1][:-1]])
        replay = kernel_address("replay", (), self._on_compile)
        return CompiledProgram(
            calls=np.array(calls, np.int64),
            tasks=np.array([task for queue in queues for task in queue], np.int64),
            limits=np.ascontiguousarray((np.array(limits, np.int64) + starts)[:, busy]),
            samples=self._tape.samples,
            positions=self._room[POSITION],
            most_repeats=self._room[REPEAT],
            driver=driver.KERNEL(replay),
            workers=workers,
            keep_alive=self._keep_alive,
        )

    def _grain(self, job: Job) -> int:
        longest = max(end - first for first, end in pairwise(self._cuts[job]))
        pool, grain = self._pools[job], job.largest_grain
        if pool.size:
            per_item = pool.size + sum(
                store.size
                for store in self._stores
                if job in store.jobs
                and store.per == FIRST
                and store not in pool.offsets
                and store not in job.crosses
            )
            grain = min(max(CACHED_FLOATS // per_item, 1), grain)
        if longest <= grain:
            return longest
        return grain // job.unit * job.unit or grain

    def _layout(self, store: Store) -> tuple[int, int]:
        """How many copies of a store there are, and the floats in each."""
        if store.is_local:
            [job] = store.jobs
            return self._threads, self._grains[job] * store.size
        if store.per == SHARD:
            return max(job.shards for job in store.jobs if job.partial_floats), store.size
        return {NOTHING: 1, FIRST: self._tape.samples, THREAD: self._threads}[store.per], store.size

    def _place(self) -> dict[Store, tuple[int, int]]:
        """Each store's address and, if every thread has its own, the bytes between them."""
        places: dict[Store, tuple[bool, int]] = {}
        own, common = 0, 0
        for job, pool in self._pools.items():
            places |= {store: (True, at * self._grains[job]) for store, at in pool.offsets.items()}
            own = max(own, pool.size * self._grains[job] + LANES)
        for store in self._stores:
            if store.array is None and store not in places:
                copies, floats = self._layout(store)
                # The spare vector lets a kernel read a whole one at the end.
                if store.is_local or store.per == THREAD:
                    places[store], own = (True, own), own + whole_vectors(floats) + LANES
                else:
                    places[store] = False, common
                    common += whole_vectors(copies * floats) + LANES
        own += 1024  # beyond the reach of another core's prefetcher
        slab = aligned_zeros(own * self._threads + common)
        self._keep_alive.append(slab)
        addresses = {s: (s.array.ctypes.data, 0) for s in self._stores if s.array is not None}
        for store, (is_own, start) in places.items():
            start += 0 if is_own else own * self._threads
            addresses[store] = slab.ctypes.data + 4 * start, 4 * own * is_own
        return addresses

    def _encode(self, job: Job) -> list[int]:
        for call in job.calls:
            for argument in call.arguments:
                if isinstance(argument, Ref):
                    self._check(argument, job.items, kernel_name(call.kernel))
        words, grain = [], self._grains[job]
        for call in with_prefetching(job, grain, streams(job, grain) if self._is_large else []):
            if len(call.arguments) > driver.MOST_ARGUMENTS:
                raise ValueError(f"{kernel_name(call.kernel)} has too many arguments")
            address = kernel_address(call.kernel, call.variant, self._on_compile)
            words += [address, call.moment, len(call.arguments)]
            for argument in call.arguments:
                words += self._term(argument, job)
        return words

    def _term(self, argument: Argument, job: Job) -> Term:
        if isinstance(argument, Times):
            return 0, argument.factor, argument.variable
        if isinstance(argument, Offsets):
            items = 1 if argument.step is None else self._grains[job]
            offsets = np.arange(items)[:, None] * (argument.step or 0) + argument.each
            if offsets.max() >= 2**31:
                raise ValueError("an offset outgrows 32 bits")
            self._keep_alive.append(offsets.astype(np.int32))
            return self._keep_alive[-1].ctypes.data, 0, NOTHING
        if isinstance(argument, int):
            return argument, 0, NOTHING
        assert isinstance(argument, Ref)
        array = argument.store.array
        itemsize = 4 if array is None else array.itemsize
        start, between_threads = self._addresses[argument.store]
        start += itemsize * argument.offset
        if between_threads:
            return start, between_threads, THREAD
        return start, itemsize * argument.step, argument.variable

    def _check(self, ref: Ref, items: int, kernel: str) -> None:
        """Kernels read through raw pointers, so each must be shown to stay in its store."""
        store = ref.store
        end = ref.offset + (ref.step if ref.extent is None else ref.extent)
        if ref.variable in self._room:
            fits = (store.size - end) // ref.step + 1
            self._room[ref.variable] = min(self._room[ref.variable], fits)
            return
        size = store.size + (LANES if store.array is None else 0)
        if ref.crosses:
            end += (items - 1) * ref.step
            if store.array is None and store.per != THREAD:
                size += (self._layout(store)[0] - 1) * store.size
        if ref.offset < 0 or end > size:
            raise IndexError(f"{kernel} would reach element {end} of {size}")
