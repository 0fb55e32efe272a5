"""Bringing a run's history up to date from a table of newer values."""

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Column
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.history import History
from nirtrain.data.kinds.learnt import Learnt
from nirtrain.data.parser import Parser
from nirtrain.data.series.panel import Panel
from nirtrain.data.series.rows import combinations, fill, repeats_note


def with_newer_values(
    history: History, labels: NDArray[np.float64], column: Column, parser: Parser
) -> tuple[History, list[str]]:
    """Return the history with a table's values added or put in place of its own, and any notes."""
    old = history.panel
    history = with_series_of(history, column, parser, keeps_others=True)
    rows = history.placed(column, parser)
    count = len(history.series.array)
    series, steps = old.cells()
    panel = Panel.spanning(
        np.append(series, rows.series), np.append(steps, rows.steps), count, len(old.values)
    )
    panel.values[:, panel.places(series, steps)] = old.values
    places = panel.places(rows.series, rows.steps)
    notes = repeats_note(fill(panel, places, [labels, *rows.drivers]), places, column, parser)
    scales = np.pad(history.scales.array, (0, count - len(old.lengths)))
    fields = History.holding(panel, history.shape.depth) | {"scales": Learnt(scales)}
    return history.model_copy(update=fields), notes


def with_series_of(
    history: History, column: Column, parser: Parser, *, keeps_others: bool
) -> History:
    """Return a history that knows the names of a table's series. Its values must be replaced."""
    cells, _ = history.cells_of(parser)
    keys = [_extended(key, each, parser) for key, each in zip(history.keys, cells, strict=True)]
    indices = [key.parse(each, parser) for key, each in zip(keys, cells, strict=True)]
    _, found = combinations(indices, len(column))
    if keeps_others:
        known = history.series.array.tolist()
        merged = dict.fromkeys(map(tuple, [*known, *found.tolist()]))
        found = np.array(list(merged), np.int32).reshape(len(merged), len(keys))
    return history.model_copy(update={"keys": keys, "series": Learnt(found)})


def _extended(key: Category, column: Column, parser: Parser) -> Category:
    cells = column.as_words()
    gaps = parser.missing(key.name)
    used = [word for word, count in zip(cells.words, cells.counts(), strict=True) if count]
    new = [word.strip() for word in used if not 0 <= key.index(word, gaps) < len(key.values)]
    values = [*key.values, *dict.fromkeys(new)]
    return Category(name=key.name, values=values, any_case=key.any_case) if new else key
