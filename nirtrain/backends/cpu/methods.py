"""Chooses the method of a convolution: direct, Winograd's, or sparse for its gradients.

Each method rounds differently, so the choice may depend only on shapes.
"""

from dataclasses import dataclass

from nirtrain.backends.cpu.kernels.sparse import NONZERO_COST
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import View
from nirtrain.backends.cpu.winograd import POINTS, Tiling
from nirtrain.backends.cpu.winograd_by_panel import PanelTiling
from nirtrain.backends.window import Window

MOST_PER_THREAD_FLOATS = 600_000
"""The limit on the transformed filters that each thread makes for itself in every pass."""

MOST_KEPT_FLOATS = 10_000_000
"""The limit on the transformed filters that are made once, for weights that never change."""

MOST_BATCH_FLOATS = 100_000_000
"""The limit on a whole batch's transformed inputs or outputs."""

MISPREDICTION_COST = 50
"""The cost of the mispredicted branch at the end of a loop over nonzeros."""


@dataclass(frozen=True)
class Convolution:
    """The cost of each method for one sample, in units of the time of a vector multiply-add."""

    x: View
    filters: int
    window: Window
    keeps_filters: bool = False

    @property
    def _filter_vectors(self) -> int:
        return whole_vectors(self.filters) // LANES

    def _direct_cost(self) -> float:
        return self.window.places * self.window.area * self.x.channels * self._filter_vectors

    def _tiled_cost(self, tiling: Tiling) -> float:
        vectors = self._filter_vectors + self.x.pitch / LANES
        weights = tiling.points * self.x.channels * self._filter_vectors
        per_tile = 1.25 * weights + 7 * tiling.points * vectors
        # The threads share a panel's transformed filters, so that cost is spread over the batch.
        per_weight = 12 / self.x.shape[0] if isinstance(tiling, PanelTiling) else 3
        return tiling.inputs.places * per_tile + per_weight * weights

    def _tiled(self, side: int) -> Tiling | None:
        """Return the tiling with input tiles of this side, or None if it needs too much memory.

        With kept filters the batch size is ignored, so that it cannot change a prediction.
        """
        floats = side**2 * self.x.pitch * whole_vectors(self.filters)
        if floats <= (MOST_KEPT_FLOATS if self.keeps_filters else MOST_PER_THREAD_FLOATS):
            return Tiling(self.window, side)
        tiling = PanelTiling(self.window, side)
        widest = max(self.x.pitch, self.filters)
        fits = self.x.shape[0] * tiling.inputs.places * side**2 * widest <= MOST_BATCH_FLOATS
        return tiling if fits and not self.keeps_filters else None

    def tiling(self) -> Tiling | None:
        """Return the cheapest of Winograd's tilings, if it beats the direct method."""
        window = self.window
        x = self.x
        if (
            max(window.stride, window.dilation, window.groups) > 1
            or window.size == 1
            or x.pitch % LANES
        ):
            return None
        tilings = [self._tiled(side) for side in POINTS if 2 <= side - window.size + 1 <= 6]
        best = min(filter(None, tilings), key=self._tiled_cost, default=None)
        return best if best and self._tiled_cost(best) < self._direct_cost() else None

    def prefers_sparse(self) -> bool:
        """Return whether the gradients should skip zeros, given that `dy` is mostly zeros."""
        window = self.window
        pitch = self.x.pitch
        vectors = window.size * whole_vectors(window.size * pitch) / LANES
        loads = max(vectors * (2 if pitch % LANES else 1), 8)
        per_place = (
            self.filters * loads * NONZERO_COST + 12 * self._filter_vectors + MISPREDICTION_COST
        )
        sparse = window.places * per_place
        tiling = self.tiling()
        dense = self._tiled_cost(tiling) if tiling else self._direct_cost()
        return window.dilation == 1 and sparse < dense
