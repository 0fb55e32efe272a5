"""What each column means to a model: a number, a date, a category, or nothing."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.cells import GAPS, Column, Frame, fold
from nirtrain.data.preprocessing import (
    CategoryEncoding,
    ColumnEncoding,
    DateEncoding,
    Inputs,
    NumberEncoding,
    Scaling,
    TableEncoding,
)
from nirtrain.data.statistics import moments
from nirtrain.data.tables.dates import date_parts, looks_dated, read_dates
from nirtrain.data.tables.encoding import check_range
from nirtrain.data.tables.matching import configured_columns
from nirtrain.data.target import MOST_GAP_WORDS, STRAY_SHARE, group_spellings
from nirtrain.errors import InputError

MOST_VALUES = 200
ROW_NUMBERS = "left out: it numbers the rows"

_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid)$|^id[\W_])|[a-z](?:Id|ID)$")
_INDEX_NAME = re.compile(r"(?i)unnamed: \d+|__index_level_\d+__|index|idx|row ?n(o\.?|umber)|#")
_INFINITE = {"inf", "-inf", "+inf", "infinity", "-infinity", "+infinity", "∞", "-∞"}

# An encoding, or None for a column that is left out; and what the summary says of it.
Reading = tuple[ColumnEncoding | None, str]


def fit_table(
    frame: Frame, target: str, rows: NDArray[np.int64], config: DataConfig
) -> tuple[Inputs, Frame, list[tuple[str, str]]]:
    """The encoding, the frame of the columns that it reads, and a line on every column."""
    names = [column.name for column in frame.columns]
    ignored = configured_columns(names, config, "ignore", frame.origin)
    categorical = configured_columns(names, config, "categorical", frame.origin)
    fitter = _Fitter(frame, rows, config)

    def read(index: int) -> Reading:
        column = frame.columns[index]
        if column.name == target:
            return None, "the target"
        if index in ignored:
            return None, "left out: in data.ignore"
        return fitter.category(column, True) if index in categorical else fitter.infer(column)

    with ThreadPoolExecutor(4 if len(rows) > 100_000 else 1) as pool:
        readings = list(pool.map(read, range(len(names))))
    if not any(encoding for encoding, _ in readings):
        # With nothing else to go on, 1, 2, 3 is the input: a series to fit a curve to.
        readings = [
            fitter.number(column, []) if reading[1] == ROW_NUMBERS else reading
            for column, reading in zip(frame.columns, readings, strict=True)
        ]
    summary = [(name, text) for name, (_, text) in zip(names, readings, strict=True)]
    used = {i: encoding for i, (encoding, _) in enumerate(readings) if encoding}
    if not used:
        reasons = "; ".join(f'"{name}" is {text}' for name, text in summary[:8])
        raise InputError(
            f"{frame.origin}: no column is left to learn from ({reasons}); add columns, or list "
            "some under data.categorical"
        )
    table = TableEncoding(columns=list(used.values()), names=names, named=frame.named)
    inputs = Inputs(
        shape=(1, 1, table.width),
        offset=[0.0] * table.width,
        scale=[1.0] * table.width,
        dtype="float32",
        table=table,
    )
    return inputs, replace(frame, columns=[frame.columns[i] for i in used]), summary


@dataclass(frozen=True)
class _Fitter:
    """A column's kind follows from all its cells; its statistics from the training `rows`."""

    frame: Frame
    rows: NDArray[np.int64]
    config: DataConfig

    def infer(self, column: Column) -> Reading:
        others = column.other_words()
        numbers = len(column) - sum(others.values())
        words = {
            code: count
            for code, count in others.items()
            if len(word := column.words[code]) > 12 or fold(word) not in GAPS
        }
        if not words:
            return self._all_numbers(column) if numbers else self.category(column)
        if numbers < sum(words.values()):
            return (looks_dated(column, words) and self._date(column, words)) or self.category(
                column
            )
        return self._mixed(column, words, numbers)

    def _all_numbers(self, column: Column) -> Reading:
        id_name = bool(_ID_NAME.search(column.name))
        index_name = bool(_INDEX_NAME.fullmatch(column.name)) or (
            self.frame.named and column.name == "column 1"
        )
        values = column.numbers
        if (
            id_name
            or index_name
            or (len(values) >= 10 and values[0] in (0, 1) and values[1] > values[0])
        ):
            values = values[~np.isnan(values)]
            if (values == np.rint(values)).all():
                distinct = len(np.unique(values))
                if id_name:
                    return (
                        (None, "left out: an id")
                        if 2 * distinct > len(values)
                        else self.category(column)
                    )
                counting = (np.diff(values) > 0).all() and values[-1] <= 1.25 * len(values)
                if counting or (index_name and distinct == len(values)):
                    return None, ROW_NUMBERS
        return self.number(column, [])

    def _mixed(self, column: Column, words: dict[int, int], numbers: int) -> Reading:
        """Mostly numbers, with some words."""
        values = np.unique(column.numbers[~np.isnan(column.numbers)])
        whole = bool((values == np.rint(values)).all())
        spellings = {fold(column.words[code]) for code in words}
        count = sum(words.values())
        are_codes = all(
            re.search(r"\d", word) and re.search(r"[^\W\d]", word) for word in spellings
        )
        if whole and (
            _ID_NAME.search(column.name)
            or (are_codes and len(spellings) > 1 and 2 * len(values) > numbers)
        ):
            return self.category(column)
        stray = count < STRAY_SHARE * (numbers + count) or (count == 1 and numbers > 3)
        if not stray and not spellings & _INFINITE:
            if (
                len(spellings) <= MOST_GAP_WORDS
                and len(values) > 20
                and not re.search(r"\d", "".join(spellings))
            ):
                return self.number(column, sorted(spellings))
            if whole or len(values) <= 20:
                return self.category(column)
        row = column.first_row(list(words))
        word = fold(column.words[column.codes[row]])
        problem = (
            "is infinite" if word in _INFINITE else "is not a number, unlike most of the column"
        )
        advice = (
            "correct or empty the cell, or list the column under data.categorical or data.ignore"
        )
        if re.fullmatch(r"-?\d[\d.,]*", word):
            advice = "write all of the column's numbers alike, or set data.decimal"
        raise self.frame.reject(column, row, f"{problem}; {advice}")

    def number(self, column: Column, gap_words: list[str]) -> Reading:
        check_range(self.frame, column)
        values, gaps = _present(column.numbers.take(self.rows))
        if not len(values):
            return None, "left out: empty"
        low, high = float(values.min()), float(values.max())
        if low == high and not gaps:
            return None, "left out: constant"
        encoding = NumberEncoding(
            name=column.name,
            scaling=self._scaling(values),
            indicator=bool(gaps),
            gap_words=gap_words,
            unit=column.unit,
            low=low,
            high=high,
        )
        text = f"number, {low:.6g} to {high:.6g} {column.unit}".strip() + _missing(column.numbers)
        return encoding, text + (f", counting {', '.join(gap_words)}" if gap_words else "")

    def _date(self, column: Column, words: dict[int, int]) -> Reading | None:
        seconds, order = read_dates(self.frame, column, self.config.date_order, forced=True)
        failed = np.isnan(seconds) & (
            np.isin(column.codes, list(words)) | ~np.isnan(column.numbers)
        )
        if failed.sum() > (len(column) / 2 if len(words) > 20 else STRAY_SHARE * len(column)):
            return None
        if failed.any():
            raise self.frame.reject(
                column,
                int(failed.argmax()),
                "is not a date like the rest; correct or empty the cell, or list the column "
                "under data.categorical or data.ignore",
            )
        values, gaps = _present(seconds.take(self.rows))
        parts = {
            name: self._scaling(part)
            for name, part in date_parts(values).items()
            if len(part) and part.min() < part.max()
        }
        if not parts:
            return None, "left out: constant"
        encoding = DateEncoding(name=column.name, parts=parts, indicator=bool(gaps), order=order)
        ordered = f", {order.replace('_', ' ')}" if order else ""
        return encoding, f"date{ordered}: {', '.join(parts)}{_missing(seconds)}"

    def category(self, column: Column, stated: bool = False) -> Reading:
        column = column.take(self.rows).spelt()
        counts = column.counts()
        filled = len(column) - sum(c for w, c in zip(column.words, counts, strict=True) if not w)
        if not stated and np.count_nonzero(counts) > max(filled / 2, min(20, filled - 1), 2):
            return None, "left out: an id or free text"
        found: dict[str, int] = {}
        for codes in group_spellings(column).values():
            word = column.words[codes[0]].strip()
            word = "" if fold(word) in self.frame.gap_words else word
            found[word] = found.get(word, 0) + int(counts[codes].sum())
        if len(found) < 2:
            return None, f"left out: {'empty' if '' in found else 'constant'}"
        least = min(10, max(2, len(column) // 500))
        common = sorted((word for word in found if found[word] >= least), key=lambda w: -found[w])
        kept = set(common[:MOST_VALUES])
        if not kept:
            return None, "left out: no value recurs"
        values = sorted((word for word in found if word in kept), key=bool)
        rare = len(found) - len(values)
        count = len(found) - ("" in found)
        text = f"category, {count:,} value{'s' * (count != 1)}"
        text += f", {rare:,} rare" if rare else ""
        text += f"; {found['']:,} blank" if "" in found else ""
        return CategoryEncoding(name=column.name, values=values, rare_slot=bool(rare)), text

    def _scaling(self, values: NDArray[np.float64]) -> Scaling:
        standardize = self.config.normalize in (None, "standardize")
        mean, std = moments(values) if standardize else (0.0, 1.0)
        return Scaling(median=_median(values), mean=mean, std=std)


def _median(values: NDArray[np.float64]) -> float:
    """As np.median, which takes ten times as long: it partitions at three places."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    below = parted[middle] if len(values) % 2 else parted[:middle].max()
    return float((below + parted[middle]) / 2) + 0.0


def _present(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], int]:
    """The values that are there, and the number of gaps."""
    gaps = np.isnan(values)
    count = np.count_nonzero(gaps)
    return values[~gaps] if count else values, int(count)


def _missing(values: NDArray[np.float64]) -> str:
    count = np.count_nonzero(np.isnan(values))
    return f"; {count:,} missing" if count else ""
