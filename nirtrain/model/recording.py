"""A model's graph, ready to be recorded for any number of samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from nirtrain.backends.base import Matrix, Recorder
from nirtrain.config.root import Precision
from nirtrain.errors import SettingError
from nirtrain.graph import memory
from nirtrain.graph.fusion import Call, calls_for
from nirtrain.graph.lowering import Lowering
from nirtrain.graph.parameter import Parameter
from nirtrain.graph.value import Value, Varies, evaluate
from nirtrain.model.tensors import Tensors

USUAL_VALUES = 64_000_000
"""By default, a pass takes as many samples as keep this many values alive at once."""

RECOMPUTE_ABOVE = 256_000_000
MOST_VALUES = 2_000_000_000


class Recording:
    def __init__(self, weights: Tensors, sinks: Sequence[Value], precision: Precision) -> None:
        self._weights = weights
        self._in_bfloat16 = precision == "bfloat16"
        self._calls = calls_for(sinks)
        # The numpy back end keeps an array for every value, so recomputing would only add to them.
        self._held = memory.total if weights.backend.name == "numpy" else memory.peak
        self._peak = self._held(self._calls)
        self._steady: dict[Value, Matrix] = {}
        self._derived: list[Value] = []
        self._derived_at: object = None
        self.calls(1)

    @property
    def usual_samples(self) -> int:
        return max(USUAL_VALUES // self._peak, 1)

    @cached_property
    def _frugal_calls(self) -> list[Call]:
        return min(self._calls, memory.recomputing(self._calls), key=self._held)

    def calls(self, samples: int) -> list[Call]:
        """Return the calls of a pass. One that is too large is refused before it takes memory."""
        if samples * self._peak <= RECOMPUTE_ABOVE:
            return self._calls
        values = samples * self._held(self._frugal_calls)
        if values > MOST_VALUES:
            raise SettingError(
                ("model", "layers"),
                f"a pass over {samples:,} at once would hold {values:,} values, and the limit is "
                f"{MOST_VALUES:,}; use smaller layers or images, or lower `minibatch.micro` and "
                "batch norm's `group`",
            )
        return self._frugal_calls

    def record(
        self,
        recorder: Recorder,
        fields: Mapping[str, Any],
        gradient: Callable[[Parameter], Matrix] | None = None,
    ) -> None:
        lowering = Lowering(recorder, fields, self._matrix, gradient, self._in_bfloat16)
        lowering.record(self.calls(recorder.samples))

    def refresh(self, version: object) -> None:
        """Recompute the values derived from the weights, such as folded ones, if those changed."""
        if version != self._derived_at:
            for value in self._derived:
                self._derive(value)
            for matrix in self._steady.values():  # a form may be made from several matrices
                for form in (matrix.forms or {}).values():
                    form.remake()
        self._derived_at = version

    def _matrix(self, value: Value) -> Matrix:
        if value not in self._steady:
            backend = self._weights.backend
            size = value.shape[1:]
            if isinstance(value.op, Parameter):
                matrix = self._weights.matrix(value.op)
            else:
                matrix = Matrix(backend.zeros(backend.packed_size(*size)), 0, *size)
            if value.varies != Varies.NEVER:
                return matrix
            self._steady[value] = replace(matrix, forms={})
            self._derive(value)
            if value.inputs:  # a constant has none, and never changes
                self._derived.append(value)
        return self._steady[value]

    def _derive(self, value: Value) -> None:
        if not isinstance(value.op, Parameter):
            backend = self._weights.backend
            matrix = evaluate(value, self._weights.read_matrix, backend.dtype)
            backend.write(self._steady[value].memory, backend.pack(matrix))
