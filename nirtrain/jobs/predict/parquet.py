"""Parquet, in which numbers keep their type and text is left as it was."""

from collections.abc import Iterable
from pathlib import Path

from nirtrain.data.tables.sql import SqlError, connect, literal
from nirtrain.jobs.predict.fields import Rows


def write_parquet(pieces: Iterable[Rows], path: Path) -> None:
    """DuckDB cannot add to a Parquet file, so each piece is a file beside `path` until the end."""
    parts: list[str] = []
    try:
        with connect(threads=1, temp_directory=str(path.with_name("spill"))) as database:
            for rows in pieces:
                fields = {f"c{at}": field for at, field in enumerate(rows.fields)}
                cells = {key: field.cells(_text) for key, field in fields.items()}
                # A piece of blank cells would have no type.
                typed = (key if fields[key].words is None else f"{key}::VARCHAR" for key in fields)
                # DuckDB takes two names that differ only in case for one.
                columns = ", ".join(map(_aliased, typed, rows.names(str.lower)))
                parts.append(literal(str(path.with_name(f"{len(parts)}.parquet"))))
                database.register("piece", cells)
                database.execute(f"COPY (SELECT {columns} FROM piece) TO {parts[-1]}")
            source = f"read_parquet([{', '.join(parts)}], hive_partitioning = false)"
            size = max(len(rows.fields[0].values), 2048)
            options = f"FORMAT parquet, ROW_GROUP_SIZE {size}"
            database.execute(f"COPY (FROM {source}) TO {literal(str(path))} ({options})")
    except SqlError as error:
        raise OSError(str(error).splitlines()[0]) from None


def _text(word: str) -> str | None:
    return word or None


def _aliased(expression: str, name: str) -> str:
    quoted = name.replace('"', '""').replace("\0", "\\x00")
    return f'{expression} AS "{quoted}"'
