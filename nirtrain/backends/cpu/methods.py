"""Which method a convolution uses. Each rounds in its own way, so only shapes may decide."""

from dataclasses import dataclass

from nirtrain.backends.cpu.kernels.sparse import NONZERO_COST
from nirtrain.backends.cpu.target import LANES, whole_vectors
from nirtrain.backends.cpu.view import View
from nirtrain.backends.cpu.winograd import POINTS, Tiling
from nirtrain.backends.cpu.winograd_by_panel import PanelTiling
from nirtrain.backends.window import Window

MOST_OWN_FLOATS = 600_000
MOST_KEPT_FLOATS = 10_000_000
"""Of transformed filters: those that each thread makes in each pass, and those made once."""

MOST_BATCH_FLOATS = 100_000_000
"""Of a whole batch at the points."""

SURPRISE_COST = 50
"""Of a loop over nonzeros, whose end the CPU cannot foresee."""


@dataclass(frozen=True)
class Convolution:
    """Costs are for one sample, in vector multiply-adds of the same duration."""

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
        is_shared = isinstance(tiling, PanelTiling)
        return (
            tiling.inputs.places * per_tile + (12 / self.x.shape[0] if is_shared else 3) * weights
        )

    def _tiled(self, side: int) -> Tiling | None:
        """Kept filters take no account of the batch, so that a prediction does not either."""
        floats = side**2 * self.x.pitch * whole_vectors(self.filters)
        if floats <= (MOST_KEPT_FLOATS if self.keeps_filters else MOST_OWN_FLOATS):
            return Tiling(self.window, side)
        tiling, widest = PanelTiling(self.window, side), max(self.x.pitch, self.filters)
        fits = self.x.shape[0] * tiling.inputs.places * side**2 * widest <= MOST_BATCH_FLOATS
        return tiling if fits and not self.keeps_filters else None

    def tiling(self) -> Tiling | None:
        """The best of Winograd's tilings, if it beats the direct method."""
        window, x = self.window, self.x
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
        """For the gradients, when the output's own is mostly zeros."""
        window, pitch = self.window, self.x.pitch
        vectors = window.size * whole_vectors(window.size * pitch) / LANES
        loads = max(vectors * (2 if pitch % LANES else 1), 8)
        per_place = self.filters * loads * NONZERO_COST + 12 * self._filter_vectors + SURPRISE_COST
        sparse = window.places * per_place
        tiling = self.tiling()
        return window.dilation == 1 and sparse < (
            self._tiled_cost(tiling) if tiling else self._direct_cost()
        )
