"""A batch's gradient, taken in parts: a share for each rank, and each share in micro-batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nirtrain.backends.base import Memory, Program
from nirtrain.backends.cutting import runs
from nirtrain.model.model import Model


@dataclass(frozen=True)
class Accumulation:
    """Gradient accumulation. The gradient holds sums, so parts of any size add up to the whole."""

    model: Model
    gradient: Memory
    micro: int
    backward: Callable[[int, bool], Program]
    """Gives the backward pass for a number of samples, and for whether it adds to the gradient."""

    @contextmanager
    def of_batches(self, size: int, count: int) -> Iterator[Callable[[int], None]]:
        """Yield a function to call `count` times. It sums the gradient of a position's batch."""
        share = self.model.ranks.share(size, self.model.network.group)
        adds = not 0 < len(share) <= self.micro
        # Recording may take seconds, so it is done before any rank waits for this one.
        programs = [
            (self.backward(samples, adds), share.start + first, repeats)
            for first, repeats, samples in runs(len(share), self.micro)
        ]
        with self._summing(count) as add_up:

            def sum_gradient(position: int) -> None:
                if adds:
                    self.model.backend.write(self.gradient, 0)
                for program, first, repeats in programs:
                    program.run(position + first, repeats)
                add_up()

            yield sum_gradient

    @contextmanager
    def _summing(self, times: int) -> Iterator[Callable[[], None]]:
        gradient = self.gradient
        backend = self.model.backend
        ranks = self.model.ranks
        in_place = ranks.size == 1 or isinstance(gradient, np.ndarray)
        on_host = gradient if in_place else backend.read(gradient)
        with ranks.summing(on_host, times) as add_up:

            def through_host() -> None:
                on_host[...] = backend.read(gradient)
                add_up()
                backend.write(gradient, on_host)

            yield add_up if in_place else through_host
