"""Makes a graph's calls on a back end's recorder."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nirtrain.backends.base import Binned, BinnedGradients, Images, Matrix, Memory, Recorder, Tensor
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
    """Gives the memory of a parameter, or of a value that never varies."""

    gradient: Callable[[Parameter], Matrix] | None = None
    """Gives the memory of a parameter's gradient, or of the sum of a statistic's measurements."""

    rounds: bool = False
    """Whether the products that gain by it are in bfloat16."""

    _tensors: dict[Value, Tensor] = field(default_factory=dict)
    _backward: dict[Value, BinnedGradients] = field(default_factory=dict)
    """For the weight of each `BinnedDense`, the function that records its gradients."""

    def record(self, calls: Sequence[Call]) -> None:
        reads = Counter(x for call in calls for x in call.operands)
        waiting = None
        for call, following in zip(calls, [*calls[1:], None], strict=True):
            if following and reads[call.results[0]] == 1 and _finishes(following, call):
                waiting = call
                continue
            if waiting:
                made = self._conv_then(waiting, call)
                waiting = None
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
        recorder = self.recorder
        first = call.results[0]
        formula = call.formula
        assert formula
        operands = [self.tensor(x) for x in call.operands]
        if first.varies == Varies.BY_SAMPLE and all(x.varies < first.varies for x in call.operands):
            # An operand that the formula ignores gives every sample a separate copy.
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
        recorder = self.recorder
        y = call.results[0]
        operands = call.operands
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
                return self._conv_gradients(call, x, window), None
            case ops.BinnedDense(first_bin, owners):
                return self._binned_dense(call, x, first_bin, owners)
            case ops.BinnedGradients():
                return self._binned_gradients(call), None, None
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

    def _conv_gradients(self, call: Call, x: Tensor, window: Window) -> Tensor:
        """Record the gradients that the call wants, and return that of the input."""
        image, matrix, dy = call.operands
        wanted = {value.result for value in call.results}
        gradient = None
        if 1 in wanted:
            assert self.gradient and isinstance(matrix.op, Parameter)
            gradient = self.gradient(matrix.op)
        gains = precision.rounds_gradients(image, matrix, window, self.recorder.samples)
        weight = replace(self.matrix(matrix), is_rounded=self.rounds and gains)
        of_input = 0 in wanted
        return self.recorder.conv_gradients(x, self.tensor(dy), weight, window, gradient, of_input)

    def _binned_dense(
        self, call: Call, x: Tensor, first_bin: int, owners: tuple[int, ...]
    ) -> Tensor:
        _, numbers, starts, slopes, means, gains, scales, weight, *bias = call.operands
        matrices = map(self.matrix, (starts, slopes, means, gains, scales, weight))
        binned = Binned(first_bin, owners, *matrices)
        y, self._backward[weight] = self.recorder.binned_dense(
            x, self.tensor(numbers), binned, self.matrix(bias[0]) if bias else None
        )
        return y

    def _binned_gradients(self, call: Call) -> Tensor:
        _, weight, gains, dy = call.operands
        wanted = {value.result for value in call.results}
        gradients = None
        if 1 in wanted:
            assert self.gradient
            assert isinstance(weight.op, Parameter) and isinstance(gains.op, Parameter)
            gradients = self.gradient(weight.op), self.gradient(gains.op)
        return self._backward[weight](self.tensor(dy), gradients, 0 in wanted)


def _finishes(call: Call, earlier: Call) -> bool:
    """Return whether `earlier` is a convolution, and `call` an element-wise function of it."""
    y, *more = call.results
    z = earlier.results[0]
    is_map = y.function is not None and not more and y.shape == z.shape
    return is_map and isinstance(z.op, ops.Conv) and z in set(call.operands)


def _several(made: Any) -> Sequence[Tensor]:
    return made if isinstance(made, tuple) else (made,)


def _moments(recorder: Recorder, x: Tensor, pixels: int, group: int) -> tuple[Tensor, Tensor]:
    """Record the mean and variance of each group of samples.

    Each sample's moments are taken first, while it is in cache. That also avoids cancellation.
    """
    mean = recorder.mean_pixels(identity, x)
    variance = recorder.mean_pixels(squared_distance, x, mean) if pixels > 1 else 0.0
    return recorder.pooled_moments(group, mean, variance)
