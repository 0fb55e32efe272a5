"""A pass while it is being recorded: stages of jobs, made of kernel calls on symbolic memory.

The CPU back end's terms are:

job:   a list of kernel calls that is applied to a range of items.
item:  the unit that a job is split by. It is a sample, unless the job says otherwise.
stage: jobs that can run at the same time. It ends with a barrier for all threads.
task:  the consecutive items of one job that a thread takes at once.
grain: a few items of a task. The job makes all its calls on one grain before it starts the next,
       so what one call writes is in cache for the next call.
shard: a task of a job that keeps partial sums. The shards do not depend on the thread count.
cost:  an estimate of time, in units of one vector multiply-add.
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
"""The least cost that is worth a shard."""

WORK_PER_PARTIAL_FLOAT = 24
"""A shard has to do this much work for each float of the partial sums that it adds."""


@dataclass(eq=False)
class Store:
    """A buffer: an existing array, or floats that the linker will allocate."""

    size: int
    """The number of elements in each copy."""

    per: int = NOTHING
    """NOTHING for a single copy, or else a copy for each THREAD, SHARD or sample (FIRST)."""

    array: NDArray[Any] | None = None
    keeps_zeros: bool = False
    """Whether a part of the buffer is never written, and must read as zeros."""

    jobs: int = 0
    """The number of jobs that use the buffer."""

    crossed: bool = False
    """Whether any call uses the buffer through a `Ref` that `crosses`."""

    @property
    def is_local(self) -> bool:
        """Whether only one job uses the samples, so that a thread needs room for only a grain."""
        return self.per == FIRST and self.jobs == 1 and not self.crossed


@dataclass(frozen=True)
class Ref:
    """The address of element `offset + step * variable` of a store."""

    store: Store
    offset: int = 0
    step: int = 0
    variable: int = NOTHING
    extent: int | None = None
    """The number of elements from this address that a call touches for one item.

    The default is a whole step. The linker checks it against the size of the store.
    """

    crosses: bool = False
    """Whether the step was set by `by`, and so need not lead from one copy to the next."""

    def __add__(self, elements: int) -> "Ref":
        return replace(self, offset=self.offset + elements)

    def by(self, step: int, variable: int = FIRST) -> "Ref":
        """Return this address, advancing by `step` elements for each unit of `variable`."""
        return replace(self, step=step, variable=variable if step else NOTHING, crosses=True)

    def spanning(self, extent: Any) -> "Ref":
        """Return this address, with the `extent` that a call touches."""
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
    """Return a scratch buffer for each thread. Only one job may use it."""
    return Ref(Store(floats, THREAD), step=floats, variable=THREAD)


@dataclass(frozen=True)
class Times:
    """An argument whose value is `factor` times one of the driver's variables."""

    factor: int = 1
    variable: int = COUNT


ITEMS = Times()
AFTER_FIRST_GRAIN = Times(variable=LATER)


@dataclass(frozen=True)
class Offsets:
    """A table of offsets. With a `step`, the table repeats for each item, that much further on."""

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
    """Return the offsets of nested loops, each given as (count, stride), the outermost first."""
    offsets = np.zeros(1, np.int64)
    for count, stride in axes:
        offsets = (offsets[:, None] + np.arange(count) * stride).ravel()
    return Offsets(offsets, step)


@dataclass(frozen=True)
class Coming:
    """The memory that a product reads after each of its batches, and so should prefetch.

    Its length is `floats`, plus `per_item` for each item.
    """

    ref: Ref
    floats: int = 0
    per_item: int = 0
    line: int = 0
    """If not 0, each iteration of a tile's inner loop has such a stretch, this far apart."""

    jump: int = 0
    """The distance from one batch's memory to the next batch's."""


@dataclass(frozen=True)
class Turns:
    """A product's last argument, which `prefetch` replaces by the streams to prefetch.

    `per_item` is the number of iterations (turns) of its inner loop for each item.
    """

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
    """A grain may outgrow the cache up to this size, to save rereading large weights."""

    cost: float = 0
    """The cost of one item. It must depend only on shapes."""

    partial_floats: int = 0
    calls: list[Call] = field(default_factory=list)
    stores: dict[Store, tuple[int, int]] = field(default_factory=dict)
    """The indices of the first and the last call that use each store."""

    crosses: set[Store] = field(default_factory=set)

    def call(
        self, kernel: Kernel, *arguments: Argument, moment: int = ALWAYS, **variant: Any
    ) -> None:
        now = len(self.calls)
        self.calls.append(Call(kernel, tuple(variant.items()), arguments, moment))
        for ref in arguments:
            if isinstance(ref, Ref):
                if ref.store not in self.stores:
                    ref.store.jobs += 1
                first_call, _ = self.stores.get(ref.store, (now, now))
                self.stores[ref.store] = first_call, now
                if ref.crosses:
                    ref.store.crossed = True
                    self.crosses.add(ref.store)

    def partial_sums(self, floats: int) -> Ref:
        """Return a buffer in which each shard sums over its own items."""
        self.partial_floats += floats
        return Ref(Store(floats, SHARD), step=floats, variable=SHARD)

    @cached_property
    def shards(self) -> int:
        """The number of shards. It decides the rounding, so it ignores the thread count.

        Read it only after the job has all its calls.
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
        """Return the open job whose items are samples, or start one in a new stage."""
        if self._by_sample is None or self._by_sample.least_grain < min(least_grain, self.samples):
            job = Job(self.samples, least_grain=least_grain)
            self.stage(job)
            self._by_sample = job
        return self._by_sample

    def before_all(self, job: Job) -> None:
        """Add a job that depends on no other job to the first stage."""
        self.stages[0].append(job)

    def stage(self, *jobs: Job) -> None:
        """Add a stage of jobs, which may depend on all earlier stages but not on each other."""
        self.stages.append(list(jobs))
        self._by_sample = None
