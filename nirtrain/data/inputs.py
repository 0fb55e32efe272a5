"""Parsing a table's inputs by a run's schema, whether or not the table has labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.cells import Column, Frame
from nirtrain.data.kinds.history import History
from nirtrain.data.kinds.registry import AnyInput
from nirtrain.data.parser import Parser
from nirtrain.data.schema import Schema
from nirtrain.data.threads import each


def parse_inputs(
    schema: Schema, parser: Parser, *, with_history: bool = True
) -> list[NDArray[Any]]:
    """Return the values of each input. The frame must begin with the schema's inputs, in order."""

    def parse(pair: tuple[AnyInput, Column]) -> NDArray[Any]:
        kind, column = pair
        if column.holds == "lists":
            raise parser.error(column, 0, "is not one value, as it was in training")
        own = history_parser(schema, parser) if isinstance(kind, History) else parser
        return kind.parse(column, own)

    kinds = [kind for kind in schema.inputs if with_history or not isinstance(kind, History)]
    return each(parse, zip(kinds, parser.frame.columns, strict=False), len(parser.frame))


def history_parser(schema: Schema, parser: Parser) -> Parser:
    """Return a parser whose frame begins with the columns that the schema's history reads."""
    columns = parser.frame.columns[len(schema.columns) - 1 :]
    return replace(parser, frame=replace(parser.frame, columns=columns))


def rows_left_out(frame: Frame, is_kept: NDArray[np.bool_], which: str) -> list[str]:
    count = len(is_kept) - int(np.count_nonzero(is_kept))
    if not count:
        return []
    rows = "row" if count == 1 else "rows"
    return [f"{frame.short_name}: left out {count:,} {rows} {which}"]
