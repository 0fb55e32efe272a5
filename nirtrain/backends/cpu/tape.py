"""A pass as it is being recorded: stages of jobs, made of kernel calls on symbolic memory.

A stage ends with every thread waiting for the others. A job makes all of its calls on a few items
(a grain) before it goes on to the next few, so what one call writes is in cache for the next.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.cpu.driver import ALWAYS, COUNT, FIRST, LATER, NOTHING, SHARD, THREAD

Kernel = Callable[..., None]
Variant = tuple[tuple[str, Any], ...]

MOST_SHARDS = 32
SMALLEST_SHARD = 40_000
WORK_PER_PARTIAL_FLOAT = 24
"""A shard has to do this much work for each float of the partial sums that it adds."""


@dataclass(eq=False)
class Store:
    """A stretch of memory: an existing array, or floats that the linker will find room for."""

    size: int
    """In elements, for each of what it is `per`."""

    per: int = NOTHING
    """One stretch in all, or one for each THREAD, SHARD or sample (FIRST)."""

    array: NDArray[Any] | None = None
    keeps_zeros: bool = False
    """Whether some of it is never written, and read as zeros."""

    jobs: int = 0
    """How many use it."""

    crossed: bool = False
    """Whether a call reads it across samples."""

    @property
    def is_local(self) -> bool:
        """Samples that never leave one job need room for only a grain on each thread."""
        return self.per == FIRST and self.jobs == 1 and not self.crossed


@dataclass(frozen=True)
class Ref:
    """The address of element `offset + step * variable` of a store."""

    store: Store
    offset: int = 0
    step: int = 0
    variable: int = NOTHING
    extent: int | None = None
    """How many elements from there a call touches for one item; by default, a whole step."""

    crosses: bool = False
    """Whether it steps in its own way, and not from one of the store's stretches to the next."""

    def __add__(self, elements: int) -> "Ref":
        return replace(self, offset=self.offset + elements)

    def by(self, step: int, variable: int = FIRST) -> "Ref":
        return replace(self, step=step, variable=variable if step else NOTHING, crosses=True)

    def spanning(self, extent: Any) -> "Ref":
        return replace(self, extent=int(extent))


def existing(array: NDArray[Any]) -> Ref:
    if not array.flags.c_contiguous:
        raise ValueError("kernels need contiguous arrays")
    return Ref(Store(array.size, array=array))


def table(offsets: Any) -> Ref:
    return existing(np.ascontiguousarray(offsets, np.int32))


def shared(floats: int) -> Ref:
    return Ref(Store(floats))


def per_sample(floats: int, keeps_zeros: bool = False) -> Ref:
    return Ref(Store(floats, FIRST, keeps_zeros=keeps_zeros), step=floats, variable=FIRST)


def per_thread(floats: int) -> Ref:
    """For one job."""
    return Ref(Store(floats, THREAD), step=floats, variable=THREAD)


@dataclass(frozen=True)
class Times:
    """An argument: `factor` times one of the driver's variables."""

    factor: int = 1
    variable: int = COUNT


ITEMS = Times()
AFTER_FIRST_GRAIN = Times(variable=LATER)


@dataclass(frozen=True)
class Offsets:
    """A table of offsets. With a `step`, it repeats for each item, that much further on."""

    each: NDArray[np.int64]
    step: int | None = None

    @property
    def count(self) -> Times | int:
        return len(self.each) if self.step is None else Times(len(self.each))

    @property
    def last(self) -> int:
        if self.each.min() < 0:
            raise ValueError("an offset is negative")
        return int(self.each.max())


def grid(*axes: tuple[int, int], step: int | None = None) -> Offsets:
    """The offsets of nested loops, each given as (count, stride), the outermost first."""
    offsets = np.zeros(1, np.int64)
    for count, stride in axes:
        offsets = (offsets[:, None] + np.arange(count) * stride).ravel()
    return Offsets(offsets, step)


@dataclass(frozen=True)
class Coming:
    """What a product will read after each of its batches: `floats`, and `per_item` more."""

    ref: Ref
    floats: int = 0
    per_item: int = 0
    line: int = 0
    """If not 0, there are as many again for each turn of a tile, this far apart."""

    jump: int = 0
    """From one batch's to the next one's."""


@dataclass(frozen=True)
class Turns:
    """A product's last argument: how often its inner loop turns for each item. See `prefetch`."""

    per_item: float
    depth: int
    batches: int
    coming: tuple[Coming, ...]


Argument = int | Times | Ref | Offsets | Turns


@dataclass(frozen=True)
class Call:
    kernel: Kernel
    variant: Variant
    arguments: tuple[Argument, ...]
    moment: int


@dataclass(eq=False)
class Job:
    items: int
    unit: int = 1
    """Work is best cut at multiples of this many items."""

    largest_grain: int = 1024
    least_grain: int = 1
    """More than fits the cache, if that saves reading larger weights again."""

    cost: float = 0
    """For one item, in vector multiply-adds of the same duration. It follows from shapes alone."""

    partial_floats: int = 0
    calls: list[Call] = field(default_factory=list)
    stores: dict[Store, tuple[int, int]] = field(default_factory=dict)
    """The first and the last call that uses each."""

    crosses: set[Store] = field(default_factory=set)

    def call(
        self, kernel: Kernel, *arguments: Argument, moment: int = ALWAYS, **variant: Any
    ) -> None:
        now = len(self.calls)
        self.calls.append(Call(kernel, tuple(variant.items()), arguments, moment))
        for ref in arguments:
            if isinstance(ref, Ref):
                ref.store.jobs += ref.store not in self.stores
                self.stores[ref.store] = self.stores.get(ref.store, (now,))[0], now
                if ref.crosses:
                    ref.store.crossed = True
                    self.crosses.add(ref.store)

    def partial_sums(self, floats: int) -> Ref:
        """Room for each shard's own sum over its items."""
        self.partial_floats += floats
        return Ref(Store(floats, SHARD), step=floats, variable=SHARD)

    @cached_property
    def shards(self) -> int:
        """How a job with partial sums is cut. That fixes their rounding, so threads play no part.

        Read it only once the job has all its calls.
        """
        affordable = self.cost * self.items / (WORK_PER_PARTIAL_FLOAT * self.partial_floats)
        affordable = min(affordable, self.cost * self.items / SMALLEST_SHARD)
        shards = 2
        while 2 * shards <= min(affordable, MOST_SHARDS):
            shards *= 2
        return min(shards, self.items)


class Tape:
    def __init__(self, samples: int) -> None:
        self.samples = samples
        self.stages: list[list[Job]] = [[]]
        self._by_sample: Job | None = None

    def by_sample(self, least_grain: int = 1) -> Job:
        """The job that carries samples through consecutive operations."""
        if self._by_sample is None or self._by_sample.least_grain < min(least_grain, self.samples):
            job = Job(self.samples, least_grain=least_grain)
            self.stage(job)
            self._by_sample = job
        return self._by_sample

    def before_all(self, job: Job) -> None:
        """Add a job that needs nothing of the others."""
        self.stages[0].append(job)

    def stage(self, *jobs: Job) -> None:
        """Add jobs that need everything before them, and nothing of one another."""
        self.stages.append(list(jobs))
        self._by_sample = None
