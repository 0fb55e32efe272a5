"""Turns a batch's summed gradient into new weights and statistics."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Formula, Program, Recorder, Tensor
from nirtrain.config.optimizer import OptimizerConfig, SgdConfig
from nirtrain.config.root import Config
from nirtrain.graph.parameter import Parameter
from nirtrain.model.model import Model
from nirtrain.model.tensors import Prefixed, Tensors
from nirtrain.nn.layer import Measurement
from nirtrain.optim import average, muon
from nirtrain.optim.adam import Adam
from nirtrain.optim.base import Optimizer, clipped_share
from nirtrain.optim.groups import Group
from nirtrain.optim.sgd import Sgd

STEPS_AT_ONCE = 4096


class Update:
    """The optimizer's part of a step. Frozen parameters have neither a gradient nor state."""

    def __init__(self, model: Model, config: Config, measurements: Sequence[Measurement]) -> None:
        self._model = model
        self._config = config
        self._measurements = measurements
        backend = model.backend
        groups = model.groups.learned
        self._optimizers = {group: _optimizer(config.optimizer, group) for group in groups}
        self.gradient = Tensors([*model.groups.all_learned, *model.groups.measured], backend)
        """The gradient, summed over the samples and not yet divided by their number."""
        users: dict[str, list[Parameter]] = {}
        for group, optimizer in self._optimizers.items():
            for name in optimizer.state_names:
                users.setdefault(name, []).extend(groups[group])
        self.state = Prefixed({name: Tensors(some, backend) for name, some in users.items()})
        self.average = model.blank_copy() if config.average else None
        self._directions = Tensors(model.groups.orthogonalized, backend)
        self._rows = list(self._step_rows(np.ones(1), None, 0))
        self._numbers = backend.zeros((len(self._rows), STEPS_AT_ONCE))

    @property
    def is_one_pass(self) -> bool:
        """Whether `record` is all that an update takes."""
        return not self._directions

    def step_numbers(
        self, rates: NDArray[np.float64], momenta: NDArray[np.float64] | None, steps_done: int
    ) -> NDArray[Any]:
        """Return a column for each step, with the numbers that the optimizers need in it."""
        with np.errstate(over="ignore"):  # an infinite rate is a divergence like any other
            rows = self._step_rows(rates, momenta, steps_done)
            return np.array([*rows.values()], self._model.backend.dtype)

    def set_steps(self, numbers: NDArray[Any]) -> None:
        """Set the numbers for the next program that updates, for `STEPS_AT_ONCE` steps at most."""
        self._model.backend.write(self._numbers[:, : numbers.shape[1]], numbers)

    def programs(self, batch_size: int) -> list[Program]:
        """Return the programs of one update without its backward pass, to be run in order."""
        first = self._model.backend.recorder(1)
        self.record(first, batch_size)
        return [first.finish(), *(() if self.is_one_pass else self._rest_of_muon)]

    def record(self, recorder: Recorder, batch_size: int) -> None:
        model = self._model
        scale: Tensor = 1 / batch_size
        clip_norm = self._config.optimizer.clip_norm
        if clip_norm:
            squared_norm = recorder.squared_norm(self.gradient.covering(model.groups.all_learned))
            scale = recorder.map(clipped_share, squared_norm, scale, clip_norm)
        numbers = self._read_numbers(recorder)
        for group, parameters in model.groups.learned.items():
            if group.is_orthogonalized:
                everything = self.gradient, self.state.sets["velocity"], self._directions
                total, *state = (tensors.covering(parameters) for tensors in everything)
                recorder.update(muon.gather_momentum, total, state, scale, numbers[group][-1])
            else:
                self._optimize(recorder, group, scale, numbers)
        for measurement in self._measurements:
            counted = measurement.counted(batch_size)
            if counted:
                operands = [1 / counted, measurement.momentum]
                self._move(recorder, _towards, [*measurement.values], [], operands, numbers[None])

    @cached_property
    def _rest_of_muon(self) -> list[Program]:
        """The programs that orthogonalize Muon's directions, and step along them."""
        backend = self._model.backend
        programs = []
        for parameter in self._model.groups.orthogonalized:
            matrices = (tensors.matrix(parameter) for tensors in (self._directions, self.gradient))
            programs.append(muon.Orthogonalizing(backend, *matrices))
        last = backend.recorder(1)
        numbers = self._read_numbers(last)
        for group in self._optimizers:
            if group.is_orthogonalized:
                self._optimize(last, group, 1.0, numbers)
        return [*programs, last.finish()]

    def _optimize(
        self, recorder: Recorder, group: Group, scale: Tensor, numbers: dict[Any, list[Tensor]]
    ) -> None:
        optimizer = self._optimizers[group]
        parameters = self._model.groups.learned[group]
        state = [self.state.sets[name] for name in optimizer.state_names]
        operands = [scale, group.weight_decay, *optimizer.settings, *numbers[group]]
        self._move(recorder, optimizer.rule, parameters, state, operands, numbers[None])

    def _move(
        self,
        recorder: Recorder,
        rule: Formula,
        parameters: list[Parameter],
        state: list[Tensors],
        operands: list[Tensor],
        gain: list[Tensor],
    ) -> None:
        state = [self._model.weights, *state]
        if self.average:
            rule = average.Averaging(rule)
            state = [self.average.weights, *state]
        total, *memories = (tensors.covering(parameters) for tensors in (self.gradient, *state))
        recorder.update(rule, total, memories, *operands, *gain)

    def _step_rows(
        self, rates: NDArray[np.float64], momenta: NDArray[np.float64] | None, steps_done: int
    ) -> dict[tuple[Any, int], NDArray[np.float64]]:
        """Return each number's values over the steps.

        A row's key is its kind of group, or None for the average, and its place in the arguments.
        """
        steps = np.arange(steps_done + 1, steps_done + 1 + len(rates))
        if momenta is None:
            momenta = np.full(len(rates), self._config.optimizer.first_momentum)
        rows: dict[Any, list[Any]] = {
            _kind(group): optimizer.per_step(rates * group.lr_factor, momenta, steps)
            for group, optimizer in self._optimizers.items()
        }
        if self._config.average:
            rows[None] = [average.gains(self._config.average.decay, steps)]
        return {(kind, at): row for kind, some in rows.items() for at, row in enumerate(some)}

    def _read_numbers(self, recorder: Recorder) -> dict[Any, list[Tensor]]:
        """Return this step's numbers for each group, and under None those for the average."""
        read: dict[Any, list[Tensor]] = {None: []}
        for (kind, _), row in zip(self._rows, self._numbers, strict=True):
            read.setdefault(kind, []).append(recorder.per_repeat(row))
        return {None: read[None]} | {group: read[_kind(group)] for group in self._optimizers}


def _kind(group: Group) -> tuple[float, bool]:
    return group.lr_factor, group.is_orthogonalized


def _optimizer(config: OptimizerConfig, group: Group) -> Optimizer:
    if isinstance(config, SgdConfig):
        return Sgd(config)
    return muon.Muon() if group.is_orthogonalized else Adam(config)


def _towards(total: Any, running: Any, share: Any, momentum: Any) -> tuple[Any]:
    return (running + momentum * (total * share - running),)
