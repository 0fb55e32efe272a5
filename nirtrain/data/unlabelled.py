"""Data to predict on, prepared as in training, a bounded piece at a time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data import binary
from nirtrain.data.arrays import as_array, as_samples, check_scale
from nirtrain.data.cells import Column
from nirtrain.data.listing import pictures
from nirtrain.data.preprocessing import Preprocessing
from nirtrain.data.samples import Samples
from nirtrain.data.sources import check_suits, kind_of
from nirtrain.errors import InputError
from nirtrain.progress import Progress

MOST_ROWS = 2**16
MOST_VALUES = 2**23


@dataclass(frozen=True)
class Piece:
    samples: Samples
    columns: list[Column] = field(default_factory=list)
    """What to print beside each prediction: file names, or cells to keep."""


@dataclass(frozen=True)
class Unlabelled:
    known: Preprocessing
    config: DataConfig
    progress: Progress
    keep: Sequence[str] = ()
    forced: bool = False
    """Whether the config's reading keys were given for this very file."""

    def from_path(self, path: Path) -> Iterator[Piece]:
        kind = kind_of(path)
        check_suits(kind, path, self.known)
        if kind == "table":
            return self._table(path)
        if self.keep:
            raise InputError(f"--keep copies a table's column, but {path} is not a table")
        if kind == "images":
            return self._pictures(path)
        if kind == "cifar":
            return self._array(binary.read_cifar(path)[0], str(path))
        array = _archived_inputs(path) if kind == "npz" else binary.read_array(path)
        return self._array(array, str(path))

    def from_memory(self, data: Any) -> Iterator[Piece]:
        """An array; or for a table's model, raw cells by row or by column."""
        if not self.known.table:
            yield from self._array(as_array(data, "inputs"), "inputs")
            return
        from nirtrain.data.tables.memory import as_file

        with as_file(data, self.config) as (path, config):
            yield from Unlabelled(self.known, config, self.progress, forced=True)._table(path)

    @property
    def _step(self) -> int:
        widest = max(int(np.prod(self.known.shape)), len(self.known.classes or ()))
        return max(1, min(MOST_ROWS, MOST_VALUES // widest))

    def _array(self, array: NDArray[Any], where: str) -> Iterator[Piece]:
        inputs, _ = as_samples(array, where, self.config, self.known)
        check_scale(inputs, where, self.known)
        with self.progress.task("predicting", len(inputs)) as advance:
            for start in range(0, len(inputs), self._step):
                rows = np.arange(start, min(start + self._step, len(inputs)))
                yield Piece(Samples(inputs, None, rows))
                advance(len(rows))

    def _pictures(self, path: Path) -> Iterator[Piece]:
        from nirtrain.data.images import read_for_model

        paths = pictures(path) if path.is_dir() else [str(path)]
        if not paths:
            raise InputError(f"{path}: found no pictures in this folder or below it")
        with self.progress.task("predicting", len(paths), "pictures") as advance:
            for start in range(0, len(paths), self._step):
                run = paths[start : start + self._step]
                inputs = read_for_model(run, self.known, advance)
                names = [os.fsencode(name).decode(errors="backslashreplace") for name in run]
                files = Column.of_words("file", np.arange(len(run), dtype=np.int32), names)
                yield Piece(Samples(inputs, None, np.arange(len(run))), [files])

    def _table(self, path: Path) -> Iterator[Piece]:
        from nirtrain.data.tables import matching
        from nirtrain.data.tables.encoding import encode_table
        from nirtrain.data.tables.reader import open_table

        encoding = self.known.table
        assert encoding
        expected = matching.expectation(self.config, encoding, self.forced)
        with open_table(path, self.config, expected) as table:
            indices, spelt, _ = matching.model_columns(table, self.known)
            kept = [matching.option_column(table, key, "--keep") for key in self.keep]
            table.limit_memory()
            table.load([*indices, *kept], spelt | set(kept), keep_blank=True)
            for note in table.notes:
                self.progress.say(note)
            stated = self.config.date_order if self.forced else None
            columns = [
                column.model_copy(update={"order": stated or table.date_order(at) or column.order})
                if column.type == "date"
                else column
                for column, at in zip(encoding.columns, indices, strict=True)
            ]
            encoding = encoding.model_copy(update={"columns": columns})
            with self.progress.task("predicting", table.rows, "rows") as advance:
                for start in range(0, table.rows, self._step):
                    frame = table.frame([*indices, *kept], start, self._step)
                    inputs = encode_table(frame, encoding, self.config.date_order)
                    samples = Samples(inputs, None, np.arange(len(frame)))
                    yield Piece(samples, frame.columns[len(indices) :])
                    advance(len(frame))


def _archived_inputs(path: Path) -> NDArray[Any]:
    names = binary.archive_names(path)
    by_lower = {name.lower(): name for name in names}
    usual = [by_lower[name] for name in ("x", "x_test", "x_train") if name in by_lower]
    if not usual and len(names) != 1:
        raise InputError(f"{path}: holds {', '.join(names) or 'no arrays'}; call the inputs x")
    return binary.read_archived(path, (usual or names)[0])
