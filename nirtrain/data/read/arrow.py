"""Arrow's arrays as columns.

Nothing here passes Python values to Arrow or asks it for NumPy's arrays: either would import
pandas wherever that is installed, which takes longer than reading most tables.

So does importing `pyarrow.compute`, which builds a wrapper for each of Arrow's functions. An
array's methods import it too, so for a CSV file the functions are called by name.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from nirtrain.data.cells import EXACT_INTEGERS, SAMPLE, Column, Holds, Rows, ZonedColumn, repeated
from nirtrain.data.read.periods import frequency_of, period_starts
from nirtrain.data.read.values import ListColumn, of_objects

try:
    from pyarrow import _compute as pc
except ImportError:  # the module is private, and the public one has the same names
    from pyarrow import compute as pc

NOT_A_TIME = -(2**63)
TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_CAST = pc.get_function("cast")
_TO_DOUBLES = pc.CastOptions.safe(pa.float64())
_NULL_IS_A_WORD = pc.DictionaryEncodeOptions(null_encoding="encode")
_PLAIN = {
    ".": r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?$",
    ",": r"^[-+]?(\d+,?\d*|,\d+)([eE][-+]?\d{1,2})?$",
    "iso": r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$",
}


class TextColumn(Column):
    """A column of text that stays in Arrow until its words are needed. Most numbers' never are."""

    def __init__(self, name: str, text: pa.ChunkedArray, holds: Holds = "text") -> None:
        self.name = name
        self.text = text
        self.holds = holds
        self.values = repeated(np.nan, len(text))
        self._plain: dict[str, Column] = {}

    @cached_property
    def _spelling(self) -> tuple[NDArray[np.int32], list[str]]:  # type: ignore[override]
        coded = pc.call_function("dictionary_encode", [self.text], _NULL_IS_A_WORD).combine_chunks()
        words = [word or "" for word in coded.dictionary.to_pylist()]
        return _to_numpy(coded.indices, np.int32), words

    def take(self, rows: Rows) -> Column:
        text = self.text[rows] if isinstance(rows, slice) else _taken(self.text, _indices(rows))
        return TextColumn(self.name, text, self.holds)

    def followed_by(self, others: Sequence[Column]) -> Column:
        parts = [part for part in (self, *others) if isinstance(part, TextColumn)]
        if len(parts) <= len(others):
            return super().followed_by(others)
        chunks = [chunk for part in parts for chunk in part.text.chunks]
        return TextColumn(self.name, pa.chunked_array(chunks, pa.string()), self.holds)

    def with_plain_cells(self, kind: Literal[".", ",", "iso"]) -> Column:
        if kind not in self._plain:
            self._plain[kind] = self._split_plain(kind)
        return self._plain[kind]

    def _split_plain(self, kind: str) -> Column:
        if kind == ".":
            with suppress(pa.ArrowInvalid):
                values = _to_numpy(_CAST.call([self.text], _TO_DOUBLES), np.float64, np.nan)
                if not np.isinf(values).any():
                    return Column.of_values(self.name, values, "floats")
        text = _trimmed(self.text)
        pattern = pc.MatchSubstringOptions(_PLAIN[kind])
        matches = pc.call_function("match_substring_regex", [text], pattern)
        is_plain = _to_numpy(_cast(matches, pa.uint8()), np.uint8, 0).astype(bool)
        rows = np.flatnonzero(is_plain)
        plain = _taken(text, _indices(rows))
        values = np.full(len(self), np.nan)
        try:
            if kind == "iso":
                values[rows] = _seconds(_cast(plain, pa.timestamp("us")))
            else:
                if kind == ",":
                    to_points = pc.ReplaceSubstringOptions(",", ".")
                    plain = pc.call_function("replace_substring", [plain], to_points)
                values[rows] = _to_numpy(_cast(plain, pa.float64()), np.float64)
        except pa.ArrowInvalid:  # such as 30 February, which the slow reading will name
            return self
        others = np.flatnonzero(~is_plain)
        rest = self.take(others)
        codes = np.full(len(self), -1, np.int32)
        codes[others] = rest.codes
        return Column(self.name, values, codes, rest.words, "dates" if kind == "iso" else "floats")

    @cached_property
    def sample(self) -> list[str]:
        text = self.text
        if text.null_count * 2 > len(self):
            text = pc.call_function("drop_null", [text])
        some = _taken(text, _spread(len(text))).to_pylist()
        return list(filter(None, (cell.strip() for cell in some if cell)))

    def blanks(self) -> NDArray[np.bool_]:
        lengths = pc.call_function("binary_length", [_trimmed(self.text)])
        return np.asarray(_to_numpy(lengths, np.int32, 0) == 0)

    def may_hold(self, characters: str) -> bool:
        texts = (bytes(chunk.buffers()[2] or b"") for chunk in self.text.chunks)
        return any(character.encode() in text for text in texts for character in characters)

    def cell(self, row: int) -> str:
        return str(self.text[row].as_py() or "")


def typed_column(name: str, part: Any, field: pa.Field | None = None) -> Column:
    """Return the column of an Arrow, Polars or pandas array. A Parquet file gives its `field`."""
    # Older releases of Polars and pandas fail in Arrow's C stream interface.
    array = part.to_arrow() if hasattr(part, "to_arrow") else part
    array = array if isinstance(array, pa.Array | pa.ChunkedArray) else pa.array(array)
    chunked = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    frequency = frequency_of(pa.field(name, array.type) if field is None else field)
    if frequency:
        counts = _to_numpy(chunked.cast(pa.int64()), np.int64, NOT_A_TIME)
        return Column.of_values(name, period_starts(name, counts, frequency), "dates")
    column = _converted(name, chunked)
    column.original = array
    return column


def _converted(name: str, array: pa.ChunkedArray) -> Column:
    kind = array.type
    types = pa.types
    if types.is_dictionary(kind):
        first, *others = (
            Column.of_categories(
                typed_column(name, chunk.dictionary),
                _to_numpy(chunk.indices.cast(pa.int32()), np.int32, -1),
            )
            for chunk in array.chunks or [array.combine_chunks()]
        )
        return first.followed_by(others)
    if types.is_nested(kind):
        return ListColumn(name, len(array), array.to_pylist)
    if types.is_boolean(kind):
        codes = _to_numpy(array.cast(pa.int32()), np.int32, 2)
        return Column.of_words(name, codes, ["False", "True", ""], "booleans")
    if types.is_temporal(kind) and not types.is_interval(kind):
        is_span = types.is_duration(kind) or types.is_time(kind)
        column = Column.of_values(name, _seconds(array), "durations" if is_span else "dates")
        zone = getattr(kind, "tz", None)
        if not zone:
            return column
        return ZonedColumn(column, np.broadcast_to(np.array(zone, object), len(array)))
    if types.is_float32(kind):
        return Column.of_values(name, _to_numpy(array, np.float32, np.nan), "floats")
    if types.is_floating(kind) or types.is_null(kind):
        return Column.of_values(name, _doubles(array), "floats")
    if types.is_integer(kind):
        values = _doubles(array)
        if not (np.abs(values) >= EXACT_INTEGERS).any():
            return Column.of_values(name, values, "integers")
        return TextColumn(name, array.cast(pa.string()), "integers")
    try:
        # A decimal's digits are its value: Arrow's cast to a float can be off in the last place.
        text = array.cast(pa.string())
    except pa.ArrowException:
        return of_objects(name, array.to_pylist())
    if types.is_decimal(kind) and kind.scale:
        return Column.of_values(name, _doubles(text), "floats")
    return TextColumn(name, text, "integers" if types.is_decimal(kind) else "strings")


def _taken(array: pa.ChunkedArray, indices: pa.Array) -> pa.ChunkedArray:
    return pc.call_function("take", [array, indices])


def _trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.call_function("ascii_trim_whitespace", [text])


def _cast(array: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return _CAST.call([array], pc.CastOptions.safe(kind))


def _doubles(array: pa.ChunkedArray) -> NDArray[np.float64]:
    return _to_numpy(_CAST.call([array], pc.CastOptions.unsafe(pa.float64())), np.float64, np.nan)


def _seconds(array: pa.ChunkedArray) -> NDArray[np.float64]:
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    ticks = _cast(array, pa.int32() if array.type.bit_width == 32 else pa.int64())
    return _doubles(ticks) / TICKS[array.type.unit]


def _to_numpy(array: Any, dtype: DTypeLike, if_null: float = 0) -> NDArray[Any]:
    if isinstance(array, pa.ChunkedArray):
        parts = [_to_numpy(chunk, dtype, if_null) for chunk in array.chunks]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])
    valid, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data or b"", dtype, span.stop)[span]
    if not array.null_count:
        return values
    present = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[span]
    return np.where(present, values, np.array(if_null, dtype))


@lru_cache(8)
def _spread(count: int) -> pa.Array:
    return _indices(np.arange(0, count, count // SAMPLE + 1))


def _indices(rows: NDArray[np.int64]) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, data])
