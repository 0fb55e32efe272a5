"""From a batch's summed gradient to new weights and statistics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Recorder, Tensor
from nirtrain.config.optimizer import OptimizerConfig, SgdConfig
from nirtrain.nn.layer import Measurement
from nirtrain.optim.adam import Adam
from nirtrain.optim.base import clipped_share
from nirtrain.optim.sgd import Sgd
from nirtrain.training.model import Model
from nirtrain.training.tensors import Prefixed, Tensors

STEPS_AT_ONCE = 4096


class Update:
    """Frozen parameters have neither a gradient nor optimizer state."""

    def __init__(
        self, model: Model, config: OptimizerConfig, measurements: Sequence[Measurement]
    ) -> None:
        self._model = model
        self._clip_norm = config.clip_norm
        self._measurements = measurements
        self._optimizer = Sgd(config) if isinstance(config, SgdConfig) else Adam(config)
        backend, learned = model.backend, model.groups.all_learned
        self.gradient = Tensors([*learned, *model.groups.measured], backend)
        """Summed over the samples, not yet their mean."""
        self.state = Prefixed(
            {name: Tensors(learned, backend) for name in self._optimizer.state_names}
        )
        self._factors = list(dict.fromkeys(group.lr_factor for group in model.groups.learned))
        self._numbers = backend.zeros((len(self.step_numbers(np.ones(1), 0)), STEPS_AT_ONCE))

    def step_numbers(self, rates: NDArray[np.float64], steps_done: int) -> NDArray[Any]:
        """What the optimizer needs to know about each step, as a column."""
        steps = np.arange(steps_done + 1, steps_done + 1 + len(rates))
        with np.errstate(over="ignore"):  # an infinite rate is a divergence like any other
            each = [self._optimizer.per_step(rates * factor, steps) for factor in self._factors]
            return np.array(each, self._model.backend.dtype).reshape(-1, len(rates))

    def set_steps(self, numbers: NDArray[Any]) -> None:
        """For the repeats of the next program that updates; `STEPS_AT_ONCE` at most."""
        self._model.backend.write(self._numbers[:, : numbers.shape[1]], numbers)

    def record(self, recorder: Recorder, batch_size: int) -> None:
        model, optimizer = self._model, self._optimizer
        scale: Tensor = 1 / batch_size
        if self._clip_norm:
            squared_norm = recorder.squared_norm(self.gradient.covering(model.groups.all_learned))
            scale = recorder.map(clipped_share, squared_norm, scale, self._clip_norm)
        numbers = [recorder.per_repeat(row) for row in self._numbers]
        count = len(numbers) // len(self._factors)
        for group, parameters in model.groups.learned.items():
            everything = self.gradient, model.weights, *self.state.sets.values()
            gradient, *state = (tensors.covering(parameters) for tensors in everything)
            own = numbers[self._factors.index(group.lr_factor) * count :][:count]
            settings = scale, group.weight_decay, *optimizer.settings, *own
            recorder.update(optimizer.rule, gradient, state, *settings)
        for measurement in self._measurements:
            if counted := measurement.counted(batch_size):
                total, running = (
                    tensors.covering([*measurement.values])
                    for tensors in (self.gradient, model.weights)
                )
                recorder.update(_move_towards, total, [running], 1 / counted, measurement.momentum)


def _move_towards(total: Any, running: Any, share: Any, momentum: Any) -> tuple[Any]:
    return (running + momentum * (total * share - running),)
