"""A series' history as inputs of an ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.date import Date
from nirtrain.data.kinds.number import Number
from nirtrain.graph.onnx_builder import Graph
from nirtrain.graph.onnx_symbol import Symbol

STEPS_AHEAD = "steps ahead"


@dataclass(frozen=True)
class SymbolWindows:
    """What `Windows` is to arrays."""

    histories: list[Symbol]
    """The target's and then each driver's, as (forecasts, depth), with the latest value last."""
    steps_ahead: Symbol
    dates: Symbol
    drivers: list[Symbol]
    kinds: Sequence[Number | Category]
    depth: int

    @staticmethod
    def declare(
        graph: Graph, target: str, depth: int, dates: Date, drivers: Sequence[Number | Category]
    ) -> "SymbolWindows":
        def own(kind: Date | Number | Category) -> Symbol:
            """Return a column's input, which it has already if the network reads the column."""
            port = next((port for port in graph.inputs if port.name == kind.name), None)
            return Symbol(graph, port.name, port.dtype) if port else kind.declare(graph)

        date = own(dates)
        current = [own(kind) for kind in drivers]
        meaning = "from the last step of the history to the date; 1 for the next step"
        ahead = Symbol.input(graph, STEPS_AHEAD, np.float64, (), meaning)
        meaning = "a value for each step, ending with the last known one; NaN if missing"
        histories = [Symbol.input(graph, f"{target} history", np.float64, (depth,), meaning)]
        for kind, symbol in zip(drivers, current, strict=True):
            meaning = "its values at the same steps"
            name = f"{kind.name} history"
            histories.append(Symbol.input(graph, name, symbol.dtype, (depth,), meaning))
        return SymbolWindows(histories, ahead, date, current, drivers, depth)

    @property
    def leads(self) -> Any:
        return self.steps_ahead

    def driver(self, at: int) -> Any:
        return _as_numbers(self.kinds[at], self.drivers[at])

    def read(self, lags: Any) -> list[Any]:
        lags = lags + self.steps_ahead * 0
        places = np.minimum(np.maximum(self.depth - lags, 0.0), self.depth - 1.0)
        is_inside = places == self.depth - lags
        indices = places.astype(np.int64)
        return [
            np.where(is_inside, np.take_along_axis(values, indices, 0), np.nan)
            for values in self._channels
        ]

    @cached_property
    def _channels(self) -> list[Any]:
        target: Any = _as_stored(self.histories[0])
        # A run keeps no driver's value for a step at which the target is missing.
        drivers = map(_as_numbers, self.kinds, self.histories[1:])
        channels = [target, *(np.where(np.isnan(target), np.nan, each) for each in drivers)]
        return [channel.transpose(1, 0) for channel in channels]


def _as_numbers(kind: Number | Category, symbol: Any) -> Any:
    if isinstance(kind, Category):
        usual = {word: 0 for word, index in kind.spellings(()).items() if index == 0}
        return symbol.looked_up(usual, 1).astype(np.float64)
    for code in kind.gap_codes:
        symbol = np.where(symbol == code, np.nan, symbol)
    return _as_stored(symbol)


def _as_stored(symbol: Symbol) -> Symbol:
    return symbol.astype(np.float32).astype(np.float64)
