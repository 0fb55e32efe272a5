"""Counts of steps. Formats 1 and 2 had them neither in their lines of scores nor in run.json."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.errors import InputError
from nirtrain.files import read_limited
from nirtrain.model.weights import read_tensors
from nirtrain.runs.names import CHECKPOINT, METRICS, MOST_METRICS_BYTES
from nirtrain.schedules.steps import Line


def numbered(lines: Iterable[Line]) -> Iterator[Line]:
    """Yield each line with its `step`. A line was a whole epoch, so stop at one out of turn."""
    step = 0
    for epoch, line in enumerate(lines, 1):
        if line["epoch"] != epoch:
            return
        step += line["steps"]
        yield {"epoch": epoch, "step": step} | line


def upgrade(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Add the step at which the run finished.

    Format 3 lacks it too, in an older run whose extension it began and did not finish.
    """
    epochs = record.get("finished_epochs")
    if not epochs or record.get("finished_steps"):
        return record
    for read in _lines_of_metrics, _lines_of_checkpoint:
        with suppress(InputError, KeyError, TypeError, ValueError, RecursionError):
            for line in numbered(read(folder)):
                if line["epoch"] == epochs:
                    return record | {"finished_steps": line["step"]}
    # A pickled estimator has neither file. Any count will do, as nothing is left to match it.
    return record | {"finished_steps": epochs}


def _lines_of_metrics(folder: Path) -> Iterable[Line]:
    return map(json.loads, read_limited(folder / METRICS, MOST_METRICS_BYTES).splitlines())


def _lines_of_checkpoint(folder: Path) -> Iterable[Line]:
    tensors = read_tensors(folder / CHECKPOINT, only=["state"])
    return list(json.loads(tensors["state"].tobytes())["history"])


def fill_in_steps(steps: NDArray[np.void], history: Sequence[Line]) -> None:
    """Estimate, from their lines, the steps that were taken before there was a steps.bin."""
    for line in history:
        of_line = steps[line["step"] - line["steps"] : line["step"]]
        if not of_line["batch_size"].all():
            of_line["batch_size"] = line["batch_size"]
            of_line["momentum"] = line.get("momentum", np.nan)
            of_line["lr"] = np.linspace(line["lr"], line["lr_end"], len(of_line))
