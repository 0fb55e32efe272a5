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


def floats(values: Any) -> NDArray[np.float64]:
    """A fetched column, with NaN for NULL."""
    return np.ma.filled(values, np.nan)


def evaluate(
    database: Connection, words: Sequence[str], *expressions: str
) -> list[NDArray[np.float64]]:
    """For each expression in `word`, its value for every word."""
    joined = literal("\x1f".join(word.replace("\x1f", " ") for word in words))
    values = ", ".join(f"({sql})::DOUBLE AS value{i}" for i, sql in enumerate(expressions))
    query = f"SELECT {values} FROM (SELECT trim(unnest(string_split({joined}, chr(31)))) AS word)"
    return [floats(column) for column in database.execute(query).fetchnumpy().values()]
