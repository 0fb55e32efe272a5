"""A model's state, and the recording of the programs that work on it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Program, Recorder, Tensor
from nirtrain.config.loss import LossConfig
from nirtrain.config.optimizer import OptimizerConfig, SgdConfig
from nirtrain.nn.batch_norm import move_towards
from nirtrain.nn.layer import Pass
from nirtrain.nn.loss import score
from nirtrain.nn.network import Network
from nirtrain.optim.adam import Adam
from nirtrain.optim.base import clipped_share
from nirtrain.optim.sgd import Sgd
from nirtrain.training.arena import Arena
from nirtrain.training.feed import Feed

STEPS_AT_ONCE = 4096


class Passes:
    def __init__(
        self,
        network: Network,
        loss: LossConfig,
        class_weights: NDArray[np.float64] | None,
        optimizer: OptimizerConfig,
        backend: Backend,
    ) -> None:
        self._network = network
        self._loss = loss
        self._class_weights = class_weights
        self._config = optimizer
        self._optimizer = Sgd(optimizer) if isinstance(optimizer, SgdConfig) else Adam(optimizer)
        self._backend = backend
        self.arena = Arena(network.slots, backend)
        self.values = self.arena.zeros()
        self.gradient = self.arena.zeros()
        """Summed over the samples, not yet their mean."""
        self.state = {name: self.arena.zeros() for name in self._optimizer.state_names}
        columns = len(self._optimizer.per_step(np.ones(1), np.ones(1, np.int64)))
        self._per_step = backend.zeros((columns, STEPS_AT_ONCE))

    def step_numbers(self, rates: NDArray[np.float64], steps_done: int) -> NDArray[Any]:
        """What the optimizer needs to know about each step, as a column."""
        steps = np.arange(steps_done + 1, steps_done + 1 + len(rates))
        with np.errstate(over="ignore"):  # an infinite rate is a divergence like any other
            return np.array(self._optimizer.per_step(rates, steps), self._backend.dtype)

    def set_steps(self, numbers: NDArray[Any]) -> None:
        """For the repeats of the next program that updates; `STEPS_AT_ONCE` at most."""
        self._backend.write(self._per_step[:, : numbers.shape[1]], numbers)

    def inference(self, feed: Feed, samples: int) -> Program:
        ops = self._backend.recorder(samples)
        self._pass(ops, feed, training=False)
        return ops.finish()

    def whole_step(self, feed: Feed, samples: int) -> Program:
        ops = self._backend.recorder(samples)
        self._pass(ops, feed, training=True)
        self._update(ops, samples)
        return ops.finish()

    def backward(self, feed: Feed, samples: int, accumulate: bool) -> Program:
        ops = self._backend.recorder(samples, accumulate)
        self._pass(ops, feed, training=True)
        return ops.finish()

    def update(self, batch_size: int) -> Program:
        ops = self._backend.recorder(1)
        self._update(ops, batch_size)
        return ops.finish()

    def _pass(self, ops: Recorder, feed: Feed, training: bool) -> None:
        self._network.check_memory(ops.samples)
        values, gradients = self.arena.matrices(self.values), self.arena.matrices(self.gradient)
        step = Pass(ops, values, gradients, training, feed.keys)
        z, backward = self._network.chain.forward(step, ops.gather(feed.images))
        target = ops.take(feed.targets)
        scored = score(ops, self._loss, self._class_weights, z, target)
        ops.put(scored.losses, feed.losses)
        if self._class_weights is not None:
            ops.count_equal(scored.predictions, target, feed.correct)
        if not training or self._class_weights is None:
            ops.put(scored.outputs, feed.outputs)
        if training:
            backward(scored.gradient)
        else:
            ops.put(scored.predictions, feed.predictions)

    def _update(self, ops: Recorder, batch_size: int) -> None:
        optimizer, arena = self._optimizer, self.arena
        scale: Tensor = 1 / batch_size
        if self._config.clip_norm:
            squared_norm = ops.squared_norm(self.gradient[arena.learned])
            scale = ops.map(clipped_share, squared_norm, scale, self._config.clip_norm)
        numbers = [*optimizer.settings, *(ops.per_repeat(row) for row in self._per_step)]
        for role, decay in ("weight", self._config.weight_decay), ("offset", 0.0):
            span = arena.roles[role]
            if span.stop > span.start:
                state = [memory[span] for memory in (self.values, *self.state.values())]
                ops.update(optimizer.rule, self.gradient[span], state, scale, decay, *numbers)
        for layer in self._network.batch_norms:
            if counted := layer.counted(batch_size):
                mean, variance = (arena.spans[slot.name] for slot in layer.slots[2:])
                span, momentum = slice(mean.start, variance.stop), layer.config.momentum
                state = [self.values[span]]
                ops.update(move_towards, self.gradient[span], state, 1 / counted, momentum)
