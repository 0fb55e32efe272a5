"""Writing predictions to a file or a stream. Nothing arrives until every row has been read."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from platformdirs import user_state_path

from nirtrain.data.paths import source_paths
from nirtrain.errors import InputError
from nirtrain.files import writing
from nirtrain.jobs.destination import Destination
from nirtrain.jobs.predict.csv import csv_text
from nirtrain.jobs.predict.fields import Rows
from nirtrain.runs.trained import TrainedModel

OTHER_FORMATS = {
    *(".xlsx", ".xlsm", ".xls", ".ods", ".npy", ".npz", ".json", ".gz", ".zip"),
    *(".yaml", ".yml", ".safetensors", ".onnx"),
}


@contextmanager
def spooled(pieces: Iterable[Rows]) -> Iterator[TextIO]:
    """Yield a temporary file with all of the CSV, since a stream cannot take output back."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as spool:
        spool.writelines(csv_text(pieces))
        spool.seek(0)
        yield spool


def save(pieces: Iterable[Rows], out: Path, force: bool, option: str = "--out") -> None:
    """Write the rows as Parquet if the file's name says so, and otherwise as CSV."""
    if out.is_char_device() or out.is_fifo():  # which cannot be replaced, only written
        with spooled(pieces) as spool, writing(out), _open_csv(out) as file:
            shutil.copyfileobj(spool, file)
        return
    destination = Destination(out, force, lambda path: _receipt(path).exists(), option)
    with destination.replacing() as partial:
        if out.suffix.lower() == ".parquet":
            from nirtrain.jobs.predict.parquet import write_parquet

            write_parquet(pieces, partial)
        else:
            with _open_csv(partial) as file:
                file.writelines(csv_text(pieces))
        with suppress(OSError):  # without a receipt, replacing this file will take --force
            receipt = _receipt(partial)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def check_destination(
    model: TrainedModel, paths: list[Path], out: Path, option: str = "--out"
) -> None:
    """Refuse to overwrite the data or the run, even under `--force`, and refuse other formats."""
    sources = [*paths, *(source for _, source in source_paths(model.config.data))]
    is_table = out.suffix in (".csv", ".parquet")
    in_run = out.resolve().parent == model.folder.path.resolve() and not is_table
    if out.exists() and (in_run or any(out.samefile(p) for p in sources if p.exists())):
        raise InputError(f"{option} {out} would overwrite the data or the run; name another file")
    if out.suffix.lower() in OTHER_FORMATS:
        raise InputError(
            f"{option} {out}: predictions are CSV or Parquet; "
            f"name {out.with_suffix('.csv')} or {out.with_suffix('.parquet')}"
        )


def _open_csv(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", newline="")


def _receipt(path: Path) -> Path:
    """Return the path of the empty file that shows that `predict` wrote a file with this content.

    CSV has no room for its maker's name, and the true labels have the header of the predictions.
    """
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return user_state_path("nirtrain") / "predictions" / digest[:32]
