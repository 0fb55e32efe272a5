"""A target's own past, as an input. Its values are windows onto each row's series.

Every schema imports this file, so the code that only a forecast needs is imported where it is used.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, final

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt, model_validator

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import Column, value_name
from nirtrain.data.kinds.base import Fitting, Parsed
from nirtrain.data.kinds.category import UNSEEN, Category
from nirtrain.data.kinds.date import Date
from nirtrain.data.kinds.learnt import Learnt
from nirtrain.data.kinds.number import Number
from nirtrain.data.kinds.protocol import ColumnKind, KindEncoder
from nirtrain.data.parser import Parser
from nirtrain.data.samples import Fields
from nirtrain.data.series.panel import Panel, Windows
from nirtrain.data.series.shape import Shape
from nirtrain.data.series.steps import Steps
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.graph.onnx_builder import Graph

if TYPE_CHECKING:
    from nirtrain.data.series.rows import Placed

VALUES_AT_ONCE = 2**16
"""The values in the windows of one block of forecasts. So few stay in cache."""


@final
class History(ColumnKind):
    """It has the target's name, and is the last of a schema's columns."""

    config_key: ClassVar[str] = "horizon"
    has_quantiles: ClassVar[bool] = False

    type: Literal["history"] = "history"
    horizon: PositiveInt
    dates: Date
    steps: Steps
    keys: list[Category]
    """The columns of `data.series`."""
    drivers: list[Number | Category]
    """The other columns whose past is read. A category has one value, and any other counts as 1."""
    shape: Shape

    own: dict[str, list[str]] = {}
    """Each series' cell in the columns that never change within a series, by their names."""
    series: Learnt
    """(series, keys): the index of each series' value in each of `keys`."""
    scales: Learnt
    """The unit of each series' MASE."""
    values: Learnt
    lengths: Learnt
    firsts: Learnt
    """These three are the `Panel` of each series' latest steps."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        count = len(self.lengths.array)
        shapes = [each.array.shape for each in (self.series, self.scales, self.firsts, self.values)]
        size = 1 + len(self.drivers), int(self.lengths.array.sum())
        if shapes != [(count, len(self.keys)), (count,), (count,), size]:
            raise ValueError("there must be values for each series")
        return self

    @staticmethod
    def holding(panel: Panel, depth: int) -> dict[str, Any]:
        """Return the fields that keep a panel's latest steps."""
        latest = panel.latest(depth)
        return {name: Learnt(getattr(latest, name)) for name in ("values", "lengths", "firsts")}

    @property
    def panel(self) -> Panel:
        return Panel(self.values.array, self.lengths.array, self.firsts.array)

    @property
    def baseline_season(self) -> int:
        """The season that MASE and "last season" go by."""
        shape = self.shape
        return round(shape.long_season) if shape.season == 1 and shape.long_season else shape.season

    @property
    def source_names(self) -> list[str]:
        return [kind.name for kind in (self.dates, *self.keys, *self.drivers)]

    @cached_property
    def width(self) -> int:
        from nirtrain.data.series.features import features

        one = np.zeros(1, np.int64)
        drivers = np.zeros((len(self.drivers), 1), np.float32)
        windows = Windows(self.panel, one, one, np.ones(1), np.zeros(1), drivers, 0)
        return sum(map(len, features(windows, self.shape)))

    @property
    def feature_roles(self) -> Fields:
        return Fields(guess=self.width - 2)

    @property
    def known_words(self) -> Collection[str]:
        return [value for key in self.keys for value in key.values]

    def expects_new_values(self, features: NDArray[Any]) -> bool:
        return False

    @classmethod
    def infer_listed(cls, column: Column, parser: Parser) -> Parsed["History"]:
        raise NotImplementedError("a history is made of several columns, by `series.training`")

    def fit(self, values: Any, fitting: Fitting) -> Parsed["History"]:
        """There is nothing to learn, as each forecast is scaled by its own series."""
        count = len(self.lengths.array)
        summary = f"the target: {count:,} series; step: {self.steps.name}"
        if self.drivers:
            summary += f"; allows for the effect of {', '.join(x.name for x in self.drivers)}"
        return Parsed(self, values, summary)

    def parse(self, column: Column, parser: Parser) -> Any:
        """Return the windows of later rows. `column` has their dates."""
        windows = self.latest_windows(self.placed(column, parser))
        is_past = windows.leads < 1
        if is_past.any():
            row = int(is_past.argmax())
            raise parser.error(
                column,
                row,
                f"is not after the last known date of its series, "
                f"{self.last_date(int(windows.series[row]))}; give only later dates",
            )
        return windows

    def placed(self, column: Column, parser: Parser) -> "Placed":
        """Place the rows of a frame that begins with `source_names`. `column` is the first."""
        from nirtrain.data.series.rows import Placed, step_numbers

        keys, drivers = self.cells_of(parser)
        dates = self.dates.parse(column, parser)
        return Placed(
            self.series_of(keys, parser),
            dates,
            step_numbers(self.steps, dates, column, parser),
            [
                driver_values(kind, kind.parse(cells, parser))
                for kind, cells in zip(self.drivers, drivers, strict=True)
            ],
        )

    def series_of(self, keys: Sequence[Column], parser: Parser) -> NDArray[np.int32]:
        """Return each row's series, or -1 for a new one."""
        from nirtrain.data.series.rows import combinations

        indices = [kind.parse(cells, parser) for kind, cells in zip(self.keys, keys, strict=True)]
        numbers, found = combinations(indices, len(parser.frame))
        known = {tuple(each): at for at, each in enumerate(self.series.array.tolist())}
        series = [known.get(tuple(each), UNSEEN) for each in found.tolist()]
        return np.asarray(np.array(series, np.int32)[numbers])

    def cells_of(self, parser: Parser) -> tuple[list[Column], list[Column]]:
        """Return the columns of the keys and of the drivers."""
        others = parser.frame.columns[1 : len(self.source_names)]
        return others[: len(self.keys)], others[len(self.keys) :]

    def latest_windows(self, rows: "Placed") -> Windows:
        """Return the windows from the end of each row's series."""
        panel = self.panel
        series = rows.series.astype(np.int64)
        is_known = series >= 0
        known = np.where(is_known, panel.lengths[series], 0)
        leads = np.where(is_known, rows.steps - panel.lasts[series], 1).astype(np.float64)
        drivers = np.array(rows.drivers, np.float32).reshape(-1, len(series))
        return Windows(panel, series, known, leads, rows.dates, drivers, self.shape.depth)

    def last_date(self, series: int) -> str:
        return value_name(self.steps.dates(self.panel.lasts[[series]])[0], "dates")

    def series_name(self, series: int) -> list[str]:
        indices = self.series.array[series].tolist()
        return [key.values[index] for key, index in zip(self.keys, indices, strict=True)]

    def declare(self, graph: Graph) -> Any:
        from nirtrain.data.series.symbols import SymbolWindows

        return SymbolWindows.declare(graph, self.name, self.shape.depth, self.dates, self.drivers)

    @classmethod
    def encoder(cls, columns: Sequence["History"]) -> "HistoryEncoder":
        return HistoryEncoder(columns)


class HistoryEncoder(KindEncoder[History]):
    def stack(self, values: Sequence[Any]) -> Any:
        return values[0]

    def stack_symbols(self, inputs: Sequence[Any], config: DataConfig) -> Any:
        return inputs[0]

    def features(self, stacked: Any, found: Unfamiliar | None) -> list[Any]:
        from nirtrain.data.series.features import features

        [history] = self.columns
        shape = history.shape
        if not isinstance(stacked, Windows):
            return features(stacked, shape)
        if found:
            found.cells[history.name, "no_history"] += int(np.count_nonzero(stacked.known == 0))
            far = np.count_nonzero(stacked.leads > shape.reach)
            found.cells[history.name, "far_ahead"] += int(far)
            found.add_strays(history.name, stacked.known == 0)
        step = max(VALUES_AT_ONCE // shape.window, 16)
        blocks = [
            np.concatenate(features(stacked[start : start + step], shape), dtype=np.float32)
            for start in range(0, len(stacked), step)
        ]
        return [np.concatenate(blocks, axis=1)]


def driver_values(kind: Number | Category, parsed: NDArray[Any]) -> NDArray[Any]:
    return parsed != 0 if isinstance(kind, Category) else parsed
