"""Parquet, in which numbers keep their type and text is left as it was."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from nirtrain.data.tasks.base import Field
from nirtrain.jobs.predict.fields import Rows


def write_parquet(pieces: Iterable[Rows], path: Path) -> None:
    tables = (pa.table(list(map(_array, rows.fields)), names=rows.names()) for rows in pieces)
    first = next(tables)
    with path.open("wb") as file, ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _array(field: Field) -> Any:
    if field.original is not None:
        return field.original
    if field.typed is not None:
        return pa.array(field.typed.take(field.values))
    if field.words is None:
        return pa.array(field.values)
    return pa.array([word or None for word in field.words], pa.string()).take(field.values)
