"""Steps and inference: one model, on one back end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Program
from nirtrain.config.loss import CrossEntropyConfig
from nirtrain.config.root import Config
from nirtrain.data.samples import Problem, Samples
from nirtrain.nn.dropout import Dropout
from nirtrain.nn.loss import balanced_weights, choose_loss
from nirtrain.nn.network import Network
from nirtrain.random import Stream, shuffle_partners
from nirtrain.training.arena import Arrays
from nirtrain.training.feed import Feed
from nirtrain.training.passes import STEPS_AT_ONCE, Passes

LARGEST_INFERENCE_PASS = 1024
EVERYTHING = slice(None)


@dataclass(frozen=True)
class Outcome:
    """What became of some samples, in the order in which they were read."""

    losses: NDArray[Any]
    correct: int
    errors: NDArray[Any] | None
    """For regression: prediction minus target, in standardized units."""


@dataclass(frozen=True)
class Inference(Outcome):
    outputs: NDArray[Any]
    """Probabilities under cross-entropy, else the model's own outputs."""

    predictions: NDArray[np.int32]


class Engine:
    """Without `train` it only infers, and takes balanced class weights from `class_counts`."""

    def __init__(
        self,
        config: Config,
        problem: Problem,
        backend: Backend,
        train: Samples | None = None,
        class_counts: Any = None,
    ) -> None:
        self._config = config
        self._problem = problem
        self.backend = backend
        self.network = Network(config.model, problem.shape, problem.outputs)
        self.micro = self.network.micro(config.minibatch.micro)
        self.loss = choose_loss(config.loss, problem.classes)
        self.class_weights = np.ones(problem.classes) if problem.classes else None
        if isinstance(self.loss, CrossEntropyConfig) and self.loss.class_weight:
            if train is not None and train.targets is not None:
                class_counts = np.bincount(train.targets[train.rows], minlength=problem.outputs)
            if class_counts is not None:
                self.class_weights = balanced_weights(np.asarray(class_counts))
        passes = Passes(self.network, self.loss, self.class_weights, config.optimizer, backend)
        self._passes = passes
        self.load_weights(self.network.initial_weights(config.seed))
        # Each program has buffers of its own, so only those of the present batch size are kept.
        self._inferred: tuple[Feed, Callable[[int], Program]] | None = None
        if train is not None:
            self._feed = Feed(train, problem, backend, config.data.augment)
            self._whole_step = lru_cache(2)(partial(passes.whole_step, self._feed))
            self._accumulation = lru_cache(4)(partial(passes.accumulation, self._feed))
            self._update = lru_cache(2)(passes.update)

    def weights(self) -> Arrays:
        return self._passes.arena.read(self._passes.values)

    def load_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self._passes.arena.write(self._passes.values, weights)

    def optimizer_state(self) -> Arrays:
        return {
            f"{kind}.{name}": array
            for kind, memory in self._passes.state.items()
            for name, array in self._passes.arena.read(memory, statistics=False).items()
        }

    def load_optimizer_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        for full_name, array in state.items():
            kind, name = full_name.split(".", 1)
            self._passes.arena.write(self._passes.state[kind], {name: array})

    def is_finite(self) -> bool:
        memories = self._passes.values, *self._passes.state.values()
        return all(np.isfinite(self.backend.read(memory)).all() for memory in memories)

    def begin_epoch(self, epoch: int) -> None:
        """Order, dropout and augmentation follow from the seed and the epoch's number alone."""
        feed, seed = self._feed, self._config.seed
        if self._config.data.shuffle:
            partners = shuffle_partners(seed, len(feed.samples), epoch)
            feed.arrange(self.backend.shuffled(feed.samples.rows, partners))
        if any(isinstance(layer, Dropout) for layer in self.network.chain.leaves()):
            feed.draw_keys(Stream(seed).child("dropout", epoch))
        feed.draw_moves(Stream(seed).child("augment", epoch))

    def train(
        self, position: int, batch_size: int, rates: NDArray[np.float64], steps_done: int
    ) -> Outcome:
        """Take a step for each rate, from `position` in the epoch's order."""
        self._check_span(position, batch_size * len(rates))
        at_once = STEPS_AT_ONCE if batch_size <= self.micro else 1
        for done in range(0, len(rates), at_once):
            some, start = rates[done : done + at_once], position + done * batch_size
            self._passes.set_rates(some, steps_done + done)
            if batch_size <= self.micro:
                self._whole_step(batch_size).run(start, len(some))
            else:
                self._accumulate(start, batch_size)
                self._update(batch_size).run()
        return self._outcome(self._feed, position, batch_size * len(rates))

    def flat_gradient(self, position: int, count: int) -> NDArray[Any]:
        """The summed gradient of some training samples, in the back end's layout. No update."""
        self._check_span(position, count)
        self._accumulate(position, count)
        self.backend.write(self._feed.correct, 0)
        return self.backend.read(self._passes.gradient[self._passes.arena.learned])

    def gradient(self, position: int, count: int) -> Arrays:
        """Their mean gradient, by name."""
        self.flat_gradient(position, count)
        totals = self._passes.arena.read(self._passes.gradient, statistics=False)
        return {name: total / count for name, total in totals.items()}

    def infer(self, samples: Samples, span: slice = EVERYTHING) -> Inference:
        if self._inferred is None or self._inferred[0].samples is not samples:
            feed = Feed(samples, self._problem, self.backend)
            self._inferred = feed, lru_cache(2)(partial(self._passes.inference, feed))
        feed, programs = self._inferred
        start, stop, _ = span.indices(len(samples))
        # A power of two, so that spans of one are made of whole passes.
        size = min(1 << self.network.samples_at_once().bit_length() - 1, LARGEST_INFERENCE_PASS)
        _cover(programs, start, stop - start, size)
        outcome = self._outcome(feed, start, stop - start)
        predictions = self.backend.read(feed.predictions[span])[:, 0].astype(np.int32)
        outputs = self.backend.read(feed.outputs[span])
        return Inference(outcome.losses, outcome.correct, outcome.errors, outputs, predictions)

    def _check_span(self, position: int, count: int) -> None:
        if position < 0 or position + count > len(self._feed.samples):
            raise IndexError(f"the epoch has no samples {position} to {position + count}")

    def _accumulate(self, position: int, count: int) -> None:
        self.backend.write(self._passes.gradient, 0)
        _cover(self._accumulation, position, count, self.micro)

    def _outcome(self, feed: Feed, position: int, count: int) -> Outcome:
        read, span = self.backend.read, slice(position, position + count)
        correct = int(read(feed.correct)[0])
        self.backend.write(feed.correct, 0)
        errors = None
        if self._problem.classes is None:
            errors = read(feed.outputs[span])[:, 0] - read(feed.targets[span])
        return Outcome(read(feed.losses[span])[:, 0], correct, errors)


def _cover(programs: Callable[[int], Program], position: int, count: int, size: int) -> None:
    """Run passes of `size` samples, and a shorter one for the rest."""
    whole, rest = divmod(count, size)
    if whole:
        programs(size).run(position, whole)
    if rest:
        programs(rest).run(position + whole * size)
