"""Turns a tape into the driver's tables: queues tasks, gives addresses, checks bounds."""

import sys
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.cpu import driver
from nirtrain.backends.cpu.driver import (
    NOTHING,
    ON_ENTRY,
    POSITION,
    REPEAT,
    THREAD,
    CompiledProgram,
    Workers,
)
from nirtrain.backends.cpu.kernels.moving import clear_kernel
from nirtrain.backends.cpu.kernels.replay import replay_kernel
from nirtrain.backends.cpu.loader import kernel_address
from nirtrain.backends.cpu.placement import Placement
from nirtrain.backends.cpu.prefetch import streams, with_prefetching
from nirtrain.backends.cpu.tape import Argument, Call, Job, Offsets, Ref, Tape, Times
from nirtrain.backends.cpu.target import LANES
from nirtrain.backends.cpu.tasks import count_sharers, cut

UNCACHED_FLOATS = 1_000_000
"""A program that uses more floats than this waits for memory, and so prefetches."""

Term = tuple[int, int, int]
"""An argument as the driver computes it: (base, factor, variable)."""


class Linker:
    def __init__(self, tape: Tape, threads: int, on_compile: Callable[[], None]) -> None:
        self._tape = tape
        self._threads = threads
        self._on_compile = on_compile
        self._cuts = {
            job: ends for stage in tape.stages for job, ends in cut(stage, threads).items()
        }
        self._placed = Placement(tape, self._cuts, threads)
        self._grains = self._placed.grains
        self._room = {POSITION: sys.maxsize, REPEAT: sys.maxsize}
        self._tables: dict[tuple[bytes, int | None, int], NDArray[np.int32]] = {}
        self._most_arguments = 0

    def program(self, workers: Workers) -> CompiledProgram:
        calls: list[int] = []
        queues: list[list[list[int]]] = [[] for _ in range(self._threads)]
        limits = [[0] * self._threads]
        for stage in filter(None, self._tape.stages):
            tasks = []
            costs = []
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
        replay = kernel_address(replay_kernel, (), self._on_compile)
        arrays: list[Any] = [self._placed.slab, *(store.array for store in self._placed.copies)]
        return CompiledProgram(
            calls=np.array(calls, np.int64),
            tasks=np.array([task for queue in queues for task in queue], np.int64),
            limits=np.ascontiguousarray((np.array(limits, np.int64) + starts)[:, busy]),
            samples=self._tape.samples,
            positions=self._room[POSITION],
            most_repeats=self._room[REPEAT],
            cost=sum(job.cost * job.items for job in self._cuts),
            driver=driver.KERNEL(replay),
            workers=workers,
            most_arguments=self._most_arguments,
            keep_alive=[*arrays, *self._tables.values()],
        )

    def _encode(self, job: Job) -> list[int]:
        for call in job.calls:
            for argument in call.arguments:
                if isinstance(argument, Ref):
                    self._check(argument, job.items, call.kernel.__name__)
        words = []
        grain = self._grains[job]
        wanted = streams(job, grain) if self._placed.floats > UNCACHED_FLOATS else []
        clearing = [
            Call(clear_kernel, (("value", 0),), (Ref(store), grain * store.size), ON_ENTRY)
            for store in self._placed.to_clear[job]
        ]
        for call in clearing + with_prefetching(job, grain, wanted):
            self._most_arguments = max(self._most_arguments, len(call.arguments))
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
            key = argument.each.tobytes(), argument.step, items
            if key not in self._tables:
                offsets = np.arange(items)[:, None] * (argument.step or 0) + argument.each
                if offsets.max() >= 2**31:
                    raise ValueError("an offset outgrows 32 bits")
                self._tables[key] = offsets.astype(np.int32)
            return self._tables[key].ctypes.data, 0, NOTHING
        if isinstance(argument, int):
            return argument, 0, NOTHING
        assert isinstance(argument, Ref)
        array = argument.store.array
        itemsize = 4 if array is None else array.itemsize
        start, between_threads = self._placed.addresses[argument.store]
        start += itemsize * argument.offset
        if between_threads:
            return start, between_threads, THREAD
        return start, itemsize * argument.step, argument.variable

    def _check(self, ref: Ref, items: int, kernel: str) -> None:
        """Check that a call stays inside its store, because kernels use raw pointers."""
        store = ref.store
        end = ref.offset + (ref.step if ref.extent is None else ref.extent)
        if ref.variable in self._room:
            fits = (store.size - end) // ref.step + 1
            self._room[ref.variable] = min(self._room[ref.variable], fits)
            return
        size = store.size + (LANES if store.array is None else 0)
        if ref.crosses:
            end += (items - 1) * ref.step
            size += (self._placed.copies[store] - 1) * store.size
        if ref.offset < 0 or end > size:
            raise IndexError(f"{kernel} would reach element {end} of {size}")
