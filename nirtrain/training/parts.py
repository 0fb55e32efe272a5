"""A batch taken in parts: a share for each rank, and each share in micro-batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Program
from nirtrain.backends.cutting import runs
from nirtrain.ranks import Ranks
from nirtrain.training.feed import Feed
from nirtrain.training.passes import Passes


class Parts:
    """The gradient holds sums, so parts of any size add up to the whole batch's."""

    def __init__(
        self, passes: Passes, feed: Feed, backend: Backend, ranks: Ranks, micro: int, group: int
    ) -> None:
        self._passes = passes
        self._backend = backend
        self._ranks = ranks
        self._micro = micro
        self._group = group
        self._backward = lru_cache(4)(partial(passes.backward, feed))
        self._update = lru_cache(2)(passes.update)

    def train(self, position: int, batch_size: int, numbers: NDArray[Any]) -> None:
        """Take a step for each column of `Passes.step_numbers`."""
        own_gradient, update = self._own_gradient(batch_size), self._update(batch_size)
        with self._summing(numbers.shape[1]) as add_up:
            for step in range(numbers.shape[1]):
                self._passes.set_steps(numbers[:, step : step + 1])
                own_gradient(position + step * batch_size)
                add_up()
                update.run()

    def sum_gradient(self, position: int, count: int) -> None:
        self._own_gradient(count)(position)
        with self._summing(1) as add_up:
            add_up()

    def _own_gradient(self, count: int) -> Callable[[int], None]:
        """For a batch at any position. Recording may take seconds, so it is done beforehand."""
        share = self._ranks.share(count, self._group)
        accumulate = not 0 < len(share) <= self._micro
        programs = [
            (self._backward(size, accumulate), share.start + offset, repeats)
            for offset, repeats, size in runs(len(share), self._micro)
        ]
        return partial(self._run, programs, accumulate)

    def _run(
        self, programs: list[tuple[Program, int, int]], accumulate: bool, position: int
    ) -> None:
        if accumulate:
            self._backend.write(self._passes.gradient, 0)
        for program, offset, repeats in programs:
            program.run(position + offset, repeats)

    @contextmanager
    def _summing(self, times: int) -> Iterator[Callable[[], None]]:
        gradient, backend = self._passes.gradient, self._backend
        in_place = self._ranks.size == 1 or isinstance(gradient, np.ndarray)
        on_host = gradient if in_place else backend.read(gradient)
        with self._ranks.summing(on_host, times) as add_up:

            def through_host() -> None:
                on_host[...] = backend.read(gradient)
                add_up()
                backend.write(gradient, on_host)

            yield add_up if in_place else through_host
