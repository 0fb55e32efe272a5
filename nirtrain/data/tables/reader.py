"""A table's cells as columns of numbers and of coded words, read by DuckDB in one pass."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig, DateOrder
from nirtrain.data.cells import ALWAYS_GAPS, GAPS, Column, Frame, fold
from nirtrain.data.limits import check_memory
from nirtrain.data.tables.formats import Format, Parquet, open_format
from nirtrain.data.tables.layout import Expectation
from nirtrain.data.tables.notation import choose_notations
from nirtrain.data.tables.sql import Connection, SqlError, as_float, connect, literal
from nirtrain.errors import InputError

FETCHED_CELLS = 2**21
TOTALS = {"total", "totals", "grand total", "sum", "average", "mean", "summe", "gesamt", "totale"}


@contextmanager
def open_table(path: Path, config: DataConfig, expected: Expectation) -> Iterator["Table"]:
    try:
        with (
            tempfile.TemporaryDirectory(prefix="nirtrain-") as scratch,
            connect(temp_directory=scratch) as database,
        ):
            file = open_format(path, database, Path(scratch), config, expected)
            yield Table(path, file, database, config.decimal, expected)
    except SqlError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read as a table: {cause}") from None


class Table:
    """An open table: look at `names` and `sample`, `load` the cells, then take a `frame`."""

    def __init__(
        self,
        path: Path,
        file: Format,
        database: Connection,
        decimal: str | None,
        expected: Expectation,
    ) -> None:
        self.path = path
        self.file = file
        self.database = database
        self.names = file.layout.names
        self.named = file.layout.named
        self.sample = {
            name: [row[index] for row in file.layout.sample]
            for index, name in enumerate(self.names)
        }
        self.notations = choose_notations(
            self.sample, str(path), file.delimiter, decimal, expected.forced
        )
        self.rows = 0
        self._stored = 0
        self._blank: NDArray[np.int64] = np.empty(0, np.int64)
        self._totals = TOTALS - expected.categories
        self._numeric: dict[int, bool] = {}

    def limit_memory(self) -> None:
        """Have DuckDB keep the cells on disk once they outgrow a fixed allowance."""
        megabytes = 128 + 2 * len(self.names)
        self.database.execute(f"SET threads = 2; SET memory_limit = '{megabytes}MB'")

    def load(
        self, wanted: Collection[int], spelt: Collection[int], keep_blank: bool = False
    ) -> None:
        """Read the wanted columns, keeping the spelling of every cell in those that are `spelt`.

        With `keep_blank`, rows of blank cells above the last filled row stay, so that results
        line up with the file.
        """
        self._numeric = {
            index: self.notations[index].numeric and index not in spelt
            for index in sorted({0, *wanted})
        }
        casts, kept = ["*"], []
        for i, numeric in self._numeric.items():
            word = f"coalesce(c{i}::VARCHAR, '')"
            if numeric:
                notation = self.notations[i]
                is_plain = notation.plain and notation.mark == "."
                casts.append(f"{notation.cast(f'c{i}' if is_plain else word)} AS n{i}")
                kept.append(f"n{i}, CASE WHEN isfinite(n{i}) THEN NULL ELSE {word} END AS w{i}")
            else:
                kept.append(f"{word} AS w{i}")
        rows = self.file.relation
        cells = ", ".join(f"nullif(trim(c{i}), '')" for i in range(len(self.names)))
        is_text = not isinstance(self.file, Parquet)
        if is_text and keep_blank:
            kept.append(f"coalesce({cells}) IS NULL AS blank")
        elif is_text:
            rows += f" WHERE coalesce({cells}) IS NOT NULL"
        created = self.database.execute(
            f"CREATE TABLE cells AS SELECT {', '.join(kept)} "
            f"FROM (SELECT {', '.join(casts)} FROM {rows})"
        )
        self._stored = created.fetchall()[0][0]
        self.file.check_read(self.database)
        if is_text and keep_blank:
            blank = self.database.sql("SELECT rowid AS n FROM cells WHERE blank ORDER BY n")
            self._blank = np.asarray(blank.fetchnumpy()["n"], np.int64)
        self._end_before(self._stored)
        if not self.rows:
            raise InputError(f"{self.path}: the table has column names but no rows")
        self._drop_totals()

    def _end_before(self, stop: int) -> None:
        """End the table at the last filled row above `stop`."""
        blank = self._blank[self._blank < stop]
        self.rows = stop - int(np.count_nonzero(blank == np.arange(stop - len(blank), stop)))

    def _drop_totals(self) -> None:
        last = f"SELECT w0 FROM cells WHERE rowid = {self.rows - 1}"
        word = self.database.execute(last).fetchall()[0][0] or ""
        if fold(word).rstrip(":") in self._totals and self.rows > 2:
            alike = f"SELECT w0 FROM cells WHERE w0 = {literal(word)} LIMIT 2"
            if len(self.database.execute(alike).fetchall()) == 1:
                self._end_before(self.rows - 1)
                self.file.notes.append(f'left out the last row, "{word.strip()}"')

    @property
    def notes(self) -> list[str]:
        return [f"{self.path.name}: {note}" for note in self.file.notes]

    def frame(self, indices: Sequence[int], start: int = 0, count: int | None = None) -> Frame:
        stop = min(self.rows, start + (count or self.rows))
        check_memory(self.path, 16 * (stop - start) * len(indices), "train on part of the rows")
        rows = "FROM cells"
        if start or stop < self._stored:  # The filter triples a fetch's time.
            rows = f"FROM ({rows} WHERE rowid >= {start} AND rowid < {stop})"
        counts = ", ".join(f"count(w{i})" for i in indices)
        has_words = self.database.execute(f"SELECT {counts} {rows}").fetchall()[0]
        words = self._words({i for i, n in zip(indices, has_words, strict=True) if n}, rows)
        fields = [as_float(f"n{i}", f"n{i}") for i in set(indices) if self._numeric[i]]
        fields += [f"coalesce(enum_code(w{i}::words{i})::INTEGER, -1) AS w{i}" for i in words]
        # A few columns at a time, so that DuckDB reuses the memory of its copy of each result.
        step = max(1, FETCHED_CELLS // (stop - start))
        arrays: dict[str, Any] = {}
        for first in range(0, len(fields), step):
            query = f"SELECT {', '.join(fields[first : first + step])} {rows}"
            arrays |= self.database.sql(query).fetchnumpy()

        columns = []
        for i in indices:
            name, notation = self.names[i], self.notations[i]
            if i not in words:
                column = Column.of_numbers(name, arrays[f"n{i}"])
            else:
                column = Column.of_words(name, np.asarray(arrays[f"w{i}"]), words[i])
                if (values := notation.read(self.database, words[i])) is not None:
                    column = replace(column, numbers=np.append(values, np.nan)[column.codes])
                if self._numeric[i]:
                    numbers = np.where(column.codes < 0, arrays[f"n{i}"], column.numbers)
                    column = replace(column, numbers=numbers)
            columns.append(replace(column, unit=notation.unit))
        locate = partial(_locate, self.file, self._blank)
        frame = Frame(
            str(self.path),
            columns,
            lambda row: locate(start + row),
            _gap_words(columns),
            self.named,
            self.notes,
        )
        self._check_quotes(frame)
        return frame

    def date_order(self, index: int) -> DateOrder | None:
        """What a whole column shows, which a part of it may not."""
        pattern = r"'^ *(\d\d?)[-/](\d\d?)[-/]'"
        first, second = (
            f"max(TRY_CAST(regexp_extract(w{index}, {pattern}, {part}) AS INT))" for part in (1, 2)
        )
        query = f"SELECT {first} > 12, {second} > 12 FROM cells"
        day_first, month_first = self.database.execute(query).fetchall()[0]
        return "day_first" if day_first else "month_first" if month_first else None

    def _words(self, indices: Collection[int], rows: str) -> dict[int, list[str]]:
        """The distinct words of each column, which also become the type that codes them."""
        if not indices:
            return {}
        types = "".join(
            f"CREATE OR REPLACE TYPE words{i} AS ENUM "
            f"(SELECT DISTINCT w{i} {rows} WHERE w{i} IS NOT NULL);"
            for i in indices
        )
        ranges = ", ".join(f"enum_range(NULL::words{i})" for i in indices)
        found = self.database.execute(f"{types} SELECT {ranges}").fetchall()[0]
        if (newline := self.file.newline) != "\n":
            found = tuple([word.replace("\n", newline) for word in words] for words in found)
        return dict(zip(indices, found, strict=True))

    def _check_quotes(self, frame: Frame) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        separators = len(self.names) - 1
        if isinstance(self.file, Parquet) or separators < 2:
            return
        for column in frame.columns:
            for code, word in enumerate(column.words if "\n" in "".join(column.words) else ()):
                counts = [line.count(self.file.delimiter) for line in word.split("\n")]
                ends = counts[0] + counts[-1]
                if len(counts) > 1 and {ends, *counts[1:-1]} == {separators}:
                    raise frame.reject(
                        column,
                        column.first_row([code]),
                        "runs on into the rows below; close the quote, or write it twice",
                    )


def _locate(file: Format, blank: NDArray[np.int64], row: int) -> str:
    """The file counts only the rows that are not blank."""
    return file.locate(row - int(np.searchsorted(blank, row)))


def _gap_words(columns: Sequence[Column]) -> frozenset[str]:
    """`NA` is missing among words too if the file's number columns use it."""
    found = set(ALWAYS_GAPS)
    for column in columns:
        if column.has_numbers and len(others := column.other_words()) <= len(GAPS):
            words = {fold(column.words[code]) for code in others}
            found |= words if words <= GAPS else set()
    return frozenset(found)
