"""CSV whose text stays text in a spreadsheet and on a terminal, written whole or not at all."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.runs.files import writing

_NEEDS_CARE = re.compile(r'^[\s=+\-@]|[",;\x00-\x1f\x7f-\x9f]')
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%?\Z))|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


@dataclass(frozen=True)
class Field:
    name: str
    format: str
    values: NDArray[Any]


def text_field(name: str, words: Sequence[str], codes: NDArray[Any]) -> Field:
    return Field(name, "%s", np.array(list(map(cell, words)), object).take(codes))


def number_field(name: str, values: NDArray[Any], digits: int) -> Field:
    return Field(name, f"%.{digits}g", values)


def cell(text: str) -> str:
    if not _NEEDS_CARE.search(text):
        return text
    text = _CONTROL.sub(lambda control: control[0].encode("unicode_escape").decode(), text)
    if _FORMULA.match(text):
        text = "'" + text
    # Semicolons and tabs too, since some spreadsheets split on them.
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\n]', text) else text


def csv_text(given: Sequence[Field], predicted: Sequence[Field], with_header: bool) -> str:
    fields = [*given, *predicted]
    cells = np.empty((len(fields[0].values), len(fields)), object)
    for index, field in enumerate(fields):
        cells[:, index] = field.values
    line = ",".join(field.format for field in fields) + "\n"
    header = ",".join(map(cell, _names(given, predicted))) + "\n" if with_header else ""
    return header + (line * len(cells)) % tuple(cells.ravel().tolist())


def _names(given: Sequence[Field], predicted: Sequence[Field]) -> list[str]:
    """Distinct names, the prediction keeping the target's."""
    names: dict[str, None] = {}
    for fields, suffix in (predicted, " (class)"), (given, " (given)"):
        for field in fields:
            name = field.name
            while name in names:
                name += suffix
            names[name] = None
    ordered = list(names)
    return ordered[len(predicted) :] + ordered[: len(predicted)]


def deliver(pieces: Iterable[str], out: Path | None, show: Callable[[str], None]) -> None:
    """Nothing is written until the last row is known to be good."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool:
        spool.writelines(pieces)
        spool.seek(0)
        if out is None:
            while text := spool.read(2**20):
                show(text)
            return
        # A device or a pipe cannot be replaced, only written.
        direct = out.exists() and not out.is_file()
        final = out if direct else out.resolve()
        partial = final if direct else final.with_name(f".{final.name}.partial")
        with writing(out):
            final.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("w", encoding="utf-8", newline="") as file:
                    shutil.copyfileobj(spool, file)
                if not direct:
                    partial.replace(final)
            finally:
                if not direct:
                    partial.unlink(missing_ok=True)
