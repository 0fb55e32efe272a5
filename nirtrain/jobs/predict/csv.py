"""CSV whose text stays text in a spreadsheet and on a terminal."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.tasks.base import Field
from nirtrain.jobs.predict.fields import Rows

_REORDERING = "\u2028-\u202e\u2066-\u2069"
_NEEDS_CARE = re.compile(rf'^[\s=+\-@]|[",;\x00-\x1f\x7f-\x9f{_REORDERING}]')
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%?\Z))|[\t\r]")
_CONTROL = re.compile(rf"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f{_REORDERING}]|\r(?!\n)")


def csv_text(pieces: Iterable[Rows]) -> Iterator[str]:
    for index, rows in enumerate(pieces):
        if index == 0:
            yield ",".join(map(cell, rows.names())) + "\n"
        fields = rows.fields
        cells = np.empty((len(fields[0].values), len(fields)), object)
        for at, field in enumerate(fields):
            cells[:, at] = _cells(field)
        line = ",".join(map(_format, fields)) + "\n"
        yield (line * len(cells)) % tuple(cells.ravel().tolist())


def cell(text: str) -> str:
    if not _NEEDS_CARE.search(text):
        return text
    text = _CONTROL.sub(lambda control: control[0].encode("unicode_escape").decode(), text)
    if _FORMULA.match(text):
        text = "'" + text
    # Semicolons and tabs too, since some spreadsheets split on them.
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\n]', text) else text


def _cells(field: Field) -> NDArray[Any]:
    if field.words is None:
        return field.values
    return np.array([cell(word.strip(" ")) for word in field.words], object).take(field.values)


def _format(field: Field) -> str:
    """Return a format by which a number reads back exactly. A float32 needs nine digits."""
    return "%.9g" if field.values.dtype == np.float32 else "%s"
