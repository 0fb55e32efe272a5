"""Steps and inference: one model, on one back end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Program
from nirtrain.backends.cutting import runs
from nirtrain.config.loss import CrossEntropyConfig
from nirtrain.config.root import Config
from nirtrain.data.samples import Problem, Samples
from nirtrain.nn.dropout import Dropout
from nirtrain.nn.loss import balanced_weights, choose_loss
from nirtrain.nn.network import Network
from nirtrain.random import Stream, shuffle_partners
from nirtrain.ranks import ALONE, Ranks
from nirtrain.training.arena import Arrays
from nirtrain.training.feed import Feed
from nirtrain.training.parts import Parts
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
    """Without `train` it only infers, and takes balanced class weights from `class_counts`.

    Each of `ranks` computes a share of the samples, and all hold the same weights and results.
    """

    def __init__(
        self,
        config: Config,
        problem: Problem,
        backend: Backend,
        train: Samples | None = None,
        class_counts: Any = None,
        ranks: Ranks = ALONE,
    ) -> None:
        self._config = config
        self._problem = problem
        self.backend = backend
        self.ranks = ranks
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
            self._parts = Parts(passes, self._feed, backend, ranks, self.micro, self.network.group)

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
        numbers = self._passes.step_numbers(rates, steps_done)
        if batch_size > self.micro or self.ranks.size > 1:
            self._parts.train(position, batch_size, numbers)
        else:
            for done in range(0, len(rates), STEPS_AT_ONCE):
                some = numbers[:, done : done + STEPS_AT_ONCE]
                self._passes.set_steps(some)
                self._whole_step(batch_size).run(position + done * batch_size, some.shape[1])
        share = self.ranks.share(batch_size, self.network.group)
        correct, arrays = self._collect(self._feed, position, len(rates), batch_size, share)
        return Outcome(arrays["losses"][:, 0], correct, _errors(arrays))

    def flat_gradient(self, position: int, count: int) -> NDArray[Any]:
        """The summed gradient of some training samples, in the back end's layout. No update."""
        self._check_span(position, count)
        self._parts.sum_gradient(position, count)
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
        share = self.ranks.share(stop - start)
        for offset, repeats, count in runs(len(share), size):
            programs(count).run(start + share.start + offset, repeats)
        more = "outputs", "predictions"
        correct, arrays = self._collect(feed, start, 1, stop - start, share, *more)
        losses, predictions = arrays["losses"][:, 0], arrays["predictions"][:, 0].astype(np.int32)
        return Inference(losses, correct, _errors(arrays), arrays["outputs"], predictions)

    def _check_span(self, position: int, count: int) -> None:
        if position < 0 or position + count > len(self._feed.samples):
            raise IndexError(f"the epoch has no samples {position} to {position + count}")

    def _collect(
        self, feed: Feed, position: int, batches: int, size: int, share: range, *more: str
    ) -> tuple[int, Arrays]:
        """The count of right answers and the feed's arrays, joined from every rank's share."""
        names = {"losses", *more, *(() if self._problem.classes else ("outputs", "targets"))}
        own = {}
        for name in names:
            array = self.backend.read(getattr(feed, name)[position : position + batches * size])
            columns = self._problem.outputs if name == "outputs" else 1
            own[name] = array.reshape(batches, size, columns)[:, share.start : share.stop]
        shares = self.ranks.gather((int(self.backend.read(feed.correct)[0]), own))
        self.backend.write(feed.correct, 0)
        arrays = {name: _side_by_side([part[name] for _, part in shares]) for name in names}
        return sum(correct for correct, _ in shares), arrays


def _side_by_side(shares: list[NDArray[Any]]) -> NDArray[Any]:
    """From (batches, share, columns) for each rank, to a row for each sample."""
    whole = shares[0] if len(shares) == 1 else np.concatenate(shares, axis=1)
    return whole.reshape(-1, whole.shape[2])


def _errors(arrays: Arrays) -> NDArray[Any] | None:
    return (arrays["outputs"] - arrays["targets"])[:, 0] if "targets" in arrays else None
