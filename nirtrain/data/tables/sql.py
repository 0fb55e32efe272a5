"""DuckDB, kept to the files that it is given."""

from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

Connection = duckdb.DuckDBPyConnection
SqlError = duckdb.Error


def connect(**settings: Any) -> Connection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={**offline, "python_enable_replacements": False, **settings})
    database.execute("SET enable_progress_bar = false")
    return database


def literal(text: str) -> str:
    """Text as SQL. A bound parameter would have DuckDB import pandas, where that is installed."""
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def as_float(sql: str, name: str) -> str:
    """With NaN for NULL, which would otherwise come as a masked array."""
    return f"coalesce(({sql})::DOUBLE, 'nan') AS {name}"


def evaluate(
    database: Connection, words: Sequence[str], *expressions: str
) -> list[NDArray[np.float64]]:
    """For each expression in `word`, its value for every word."""
    joined = literal("\x1f".join(word.replace("\x1f", " ") for word in words))
    values = ", ".join(as_float(sql, f"value{i}") for i, sql in enumerate(expressions))
    query = f"SELECT {values} FROM (SELECT trim(unnest(string_split({joined}, chr(31)))) AS word)"
    return [np.asarray(column) for column in database.execute(query).fetchnumpy().values()]
