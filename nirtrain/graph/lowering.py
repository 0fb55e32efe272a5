"""Makes a graph's calls on a back end's recorder."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nirtrain.backends.base import Images, Matrix, Memory, Recorder, Tensor
from nirtrain.backends.special import identity, squared_distance
from nirtrain.backends.window import Window
from nirtrain.graph import ops, precision
from nirtrain.graph.fusion import Call
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, Varies


@dataclass
class Lowering:
    recorder: Recorder
    fields: Mapping[str, Images | Memory]
    """What inputs read and sinks write, by name."""

    matrix: Callable[[Value], Matrix]
    """Where a parameter lies, or a value that never varies."""

    gradient: Callable[[Parameter], Matrix] | None = None
    """A statistic's takes the sum of what the samples measured."""

    rounds: bool = False
    """Whether the products that gain by it are in bfloat16."""

    _tensors: dict[Value, Tensor] = field(default_factory=dict)

    def record(self, calls: Sequence[Call]) -> None:
        reads, waiting = Counter(x for call in calls for x in call.operands), None
        for call, following in zip(calls, [*calls[1:], None], strict=True):
            if following and reads[call.results[0]] == 1 and _finishes(following, call):
                waiting = call
                continue
            if waiting:
                made, waiting = self._conv_then(waiting, call), None
            else:
                made = self._formula(call) if call.formula else self._operation(call)
            self._tensors.update(zip(call.results, made, strict=True))

    def tensor(self, value: Value) -> Tensor:
        if value not in self._tensors:
            match value.op:
                case ops.Number(number):
                    return number
                case ops.ByPlace(numbers):
                    made = self.recorder.constant(numbers(self.recorder.samples)[:, None])
                case _:
                    made = self.recorder.vector(self.matrix(value))
            self._tensors[value] = made
        return self._tensors[value]

    def _formula(self, call: Call) -> Sequence[Tensor]:
        recorder, first, formula = self.recorder, call.results[0], call.formula
        assert formula
        operands = [self.tensor(x) for x in call.operands]
        if first.varies == Varies.BY_SAMPLE and all(x.varies < first.varies for x in call.operands):
            # An operand that the formula ignores gives every sample its own copy.
            operands.append(recorder.constant(np.ones((recorder.samples, 1))))
        if first.function:
            return _several(recorder.map(formula, *operands, shape=first.shape))
        return [
            mean
            if mean.shape[1:] == first.shape
            else recorder.map(identity, mean, shape=first.shape)
            for mean in _several(recorder.mean_pixels(formula, *operands))
        ]

    def _conv_then(self, conv: Call, call: Call) -> Sequence[Tensor]:
        assert call.formula
        [z] = conv.results
        others = [x for x in call.operands if x is not z]
        formula = replace(call.formula, operands=(z, *others))
        return [self.recorder.conv_then(*self._conv(conv), formula, *map(self.tensor, others))]

    def _conv(self, call: Call) -> tuple[Tensor, Matrix, Matrix | None, Window]:
        op = call.results[0].op
        assert isinstance(op, ops.Conv)
        weight, *bias = map(self.matrix, call.operands[1:])
        gains = precision.rounds_conv(call.operands[1], op.window, self.recorder.samples)
        weight = replace(weight, is_rounded=self.rounds and gains, usual_input=op.usual_input)
        return self.tensor(call.operands[0]), weight, bias[0] if bias else None, op.window

    def _operation(self, call: Call) -> Sequence[Tensor]:
        made = _several(self._results(call))
        return [made[value.result] for value in call.results]

    def _results(self, call: Call) -> Any:
        recorder, y, operands = self.recorder, call.results[0], call.operands
        match y.op:
            case ops.Input(name):
                source = self.fields[name]
                return (recorder.gather if isinstance(source, Images) else recorder.take)(source)
            case ops.Uniform(keys, salt):
                return recorder.uniform(self.fields[keys], salt, y.shape)
        x = self.tensor(operands[0])
        match y.op:
            case ops.Reshape():
                return recorder.reshape(x, y.shape)
            case ops.Pick(channels):
                return recorder.pick([*map(self.tensor, operands)], channels)
            case ops.Lookup():
                return recorder.lookup(x, self.matrix(operands[1]))
            case ops.Swap(axis):
                return recorder.swap(x, axis)
            case ops.MatMul():
                return recorder.matmul(x, self.tensor(operands[1]))
            case ops.SumChannels():
                return recorder.sum_channels(x)
            case ops.Largest() if all(value.result for value in call.results):
                return None, recorder.max_channels(x)
            case ops.Largest():
                return recorder.argmax(x)
            case ops.Moments(group):
                return _moments(recorder, x, operands[0].pixels, group)
            case ops.MeanGroups(group):
                return tuple(recorder.mean_groups(group, *map(self.tensor, operands)))
            case ops.Conv():
                return recorder.conv(*self._conv(call))
            case ops.ConvGradients(window):
                _, matrix, dy = operands
                wanted, gradient = {value.result for value in call.results}, None
                if 1 in wanted:
                    assert self.gradient and isinstance(matrix.op, Parameter)
                    gradient = self.gradient(matrix.op)
                gains = precision.rounds_gradients(operands[0], matrix, window, recorder.samples)
                weight = replace(self.matrix(matrix), is_rounded=self.rounds and gains)
                weights = weight, window, gradient
                return recorder.conv_gradients(x, self.tensor(dy), *weights, 0 in wanted), None
            case ops.Pool(window, True) if not any(value.result for value in call.results):
                return recorder.window_maxima(x, window)
            case ops.Pool(window, takes_max):
                return recorder.max_pool(x, window) if takes_max else recorder.avg_pool(x, window)
            case ops.Unpool(window):
                choice = self.tensor(operands[1]) if operands[1:] else None
                return recorder.pool_gradient(x, choice, window, y.shape)
            case ops.Store(name):
                recorder.put(x, self.fields[name])
            case ops.CountEqual(name):
                recorder.count_equal(x, self.tensor(operands[1]), self.fields[name])
            case ops.Total(parameter) if self.gradient and operands[1:]:
                recorder.lookup_gradient(self.tensor(operands[1]), x, self.gradient(parameter))
            case ops.Total(parameter) if self.gradient:
                recorder.column_sums(x, self.gradient(parameter))
            case _:
                raise NotImplementedError(y.op)
        return None


def _finishes(call: Call, earlier: Call) -> bool:
    """Whether it is one element-wise result of the convolution that `earlier` is."""
    (y, *more), z = call.results, earlier.results[0]
    is_map = y.function is not None and not more and y.shape == z.shape
    return is_map and isinstance(z.op, ops.Conv) and z in set(call.operands)


def _several(made: Any) -> Sequence[Tensor]:
    return made if isinstance(made, tuple) else (made,)


def _moments(recorder: Recorder, x: Tensor, pixels: int, group: int) -> tuple[Tensor, Tensor]:
    """Each sample's own first, while it is in cache. No sum cancels its own digits."""
    own_mean = recorder.mean_pixels(identity, x)
    own_variance = recorder.mean_pixels(squared_distance, x, own_mean) if pixels > 1 else 0.0
    return recorder.pooled_moments(group, own_mean, own_variance)
