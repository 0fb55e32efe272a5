"""Writing a run folder. The order of the writes makes a kill between any two of them harmless."""

import json
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from nirtrain.config.load import dump_config
from nirtrain.config.root import Config
from nirtrain.data.copies import Membership
from nirtrain.data.summary.summary import Summary
from nirtrain.errors import InputError
from nirtrain.files import (
    append_whole,
    remove_partials,
    rename,
    sync_folder,
    write_whole,
    writing,
)
from nirtrain.model.weights import Weights, write_tensors
from nirtrain.runs import names
from nirtrain.runs.checkpoint import Checkpoint, write_checkpoint
from nirtrain.runs.finished import Finish, write_model
from nirtrain.runs.folder import STEP, RunFolder
from nirtrain.runs.record import RunRecord
from nirtrain.runs.summary import write_summary
from nirtrain.schedules.steps import Line, Steps
from nirtrain.scoring.calibration import Calibration
from nirtrain.training.state import Snapshot

WRITTEN = (
    names.CONFIG,
    names.RECORD,
    names.METRICS,
    names.MODEL,
    names.CHECKPOINT,
    names.SAMPLES,
    names.PREPROCESSING,
    names.SUMMARY,
)
DEFAULT_PARENT = Path("runs")


class RunWriter:
    """Writes the files of one run. Use it only inside `locked`."""

    backbone: Weights | None = None
    """The run's frozen backbone, if it is in memory."""

    def __init__(self, folder: RunFolder, config: Config, record: RunRecord) -> None:
        self.folder = folder
        self.config = config
        self.record = record

    def update(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)
        learnt: dict[str, Any] = {}
        content = self.record.encode(learnt)
        # The learnt arrays never change, so they are written once, before the record names them.
        if learnt and not (self.folder.path / names.PREPROCESSING).exists():
            write_tensors(self.folder.path / names.PREPROCESSING, {"": learnt})
        write_whole(self.folder.path / names.RECORD, content)

    def add_line(self, line: Line) -> None:
        append_whole(self.folder.path / names.METRICS, _encode_lines([line]))

    def add_steps(self, steps: Steps) -> None:
        """Write steps at their place in the file, so that a resume overwrites those it repeats."""
        rows = np.zeros(len(steps.sizes), STEP)
        rows["batch_size"] = steps.sizes
        rows["lr"] = steps.rates
        rows["momentum"] = np.nan if steps.momenta is None else steps.momenta
        path = self.folder.path / names.STEPS
        with writing(path), path.open("r+b" if path.exists() else "wb") as file:
            file.seek(steps.start * rows.itemsize)
            file.write(rows.tobytes())

    def write_history(self, history: list[Line]) -> None:
        write_whole(self.folder.path / names.METRICS, _encode_lines(history))

    def save_checkpoint(self, snapshot: Snapshot) -> None:
        path = self.folder.path / names.CHECKPOINT
        write_checkpoint(path, snapshot, self.config, path.with_name(names.PREVIOUS_CHECKPOINT))

    def rewind(self, checkpoint: Checkpoint | None) -> None:
        """Go back to `checkpoint`, the newest whole one, or to the start."""
        newest = self.folder.path / names.CHECKPOINT
        if newest.exists() and not (checkpoint and checkpoint.path == newest):
            # The next save would otherwise put it in the place of the good one.
            with writing(newest):
                rename(newest, newest.with_suffix(".damaged"))
        self.write_history(checkpoint.snapshot.state.history if checkpoint else [])

    def set_aside(self, checkpoint: Checkpoint) -> None:
        """Keep the finished model's checkpoint, which an extension would soon write over."""
        target = self.folder.path / names.FINISHED_CHECKPOINT
        with writing(target):
            rename(checkpoint.path, target)

    def finish(self, snapshot: Snapshot, calibrations: list[Calibration]) -> None:
        """Save the model of a snapshot that is already the newest checkpoint."""
        state = snapshot.state
        finish = Finish(
            steps=state.steps, kept_epoch=snapshot.kept_epoch, calibrations=calibrations
        )
        # Appended lines are not synced one by one: until now, the checkpoint was their record.
        self.write_history(state.history)
        self.write_model(snapshot, finish)  # from here on, the new model answers
        self._drop_older_checkpoints()
        decision = calibrations[0] if len(calibrations) == 1 else calibrations
        self.update(
            state="finished",
            decision=decision or None,
            finished_steps=finish.steps,
            finished_epochs=len(state.epochs),
            kept_epoch=finish.kept_epoch,
        )

    def write_model(self, snapshot: Snapshot, finish: Finish) -> None:
        weights = snapshot.kept_weights
        if self.record.lacks_backbone(weights):
            backbone = self.backbone or self.folder.frozen_backbone()
            weights = ChainMap(backbone, weights)  # type: ignore[arg-type]
        write_model(self.folder.path / names.MODEL, weights, finish)
        (self.folder.path / names.BACKBONE).unlink(missing_ok=True)

    def _drop_older_checkpoints(self) -> None:
        for name in names.PREVIOUS_CHECKPOINT, names.FINISHED_CHECKPOINT:
            (self.folder.path / name).unlink(missing_ok=True)


class Onlooker(RunWriter):
    """The writer of every MPI rank but the first. It updates its record, and touches no file."""

    def update(self, **fields: Any) -> None:
        self.record = replace(self.record, **fields)

    def _leave_to_the_first(self, *arguments: Any, **named: Any) -> None:
        pass

    add_line = add_steps = write_history = save_checkpoint = _leave_to_the_first
    rewind = set_aside = write_model = _drop_older_checkpoints = _leave_to_the_first


def check_vacant(path: Path) -> None:
    """Refuse a folder in which a new run would overwrite something."""
    if (path / names.RECORD).exists():
        raise InputError(
            f"{path}: already holds a run, which is never overwritten; choose another --out, "
            f"or carry on with: {RunFolder(path).command('resume')}"
        )
    for part in path, *path.parents:
        if part.exists() and not part.is_dir():
            raise InputError(f"{part}: is a file, not a folder; choose another --out")
    # Beside a lock file, these are from a run that was killed before it began.
    first = (
        names.CONFIG,
        names.METRICS,
        names.SAMPLES,
        names.PREPROCESSING,
        names.SUMMARY,
        names.BACKBONE,
    )
    leftovers = () if (path / names.LOCK).exists() else first
    checkpoints = names.CHECKPOINT, names.PREVIOUS_CHECKPOINT, names.FINISHED_CHECKPOINT
    for name in (*leftovers, names.STEPS, names.MODEL, *checkpoints):
        if (path / name).exists():
            raise InputError(f"{path / name}: would be overwritten; choose another --out")


@contextmanager
def create_run(
    path: Path | None,
    name: str,
    config: Config,
    record: RunRecord,
    membership: Membership,
    summary: Summary,
    backbone: Weights | None = None,
) -> Iterator[RunWriter]:
    """Make and lock a run in `path`, or by default in a new folder ./runs/<name>-<n>."""
    if path is None:
        path = _new_default_folder(name)
    check_vacant(path)
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    sync_folder(path.parent)
    with locked(RunFolder(path)):
        check_vacant(path)
        writer = RunWriter(RunFolder(path), config, record)
        write_whole(path / names.CONFIG, dump_config(config).encode())
        write_tensors(path / names.SAMPLES, {"": vars(membership)})
        writer.backbone = backbone
        remove_partials(path / names.BACKBONE)
        for leftover in names.BACKBONE, names.PREPROCESSING:  # of a run that never began
            (path / leftover).unlink(missing_ok=True)
        if backbone:
            write_tensors(path / names.BACKBONE, {"": backbone})
        writer.write_history([])
        checksum = write_summary(path / names.SUMMARY, summary)
        writer.update(summary_sha256=checksum)  # run.json comes last: with it, the folder is a run
        yield writer


@contextmanager
def locked(folder: RunFolder) -> Iterator[None]:
    """Lock a run against other writers. The system drops the lock however its process ends."""
    lock = FileLock(folder.path / names.LOCK, blocking=False)
    with writing(folder.path):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{folder.path}: another process is training this run; wait for it, or stop it"
            ) from None
    try:
        for name in WRITTEN:
            remove_partials(folder.path / name)
        yield
    finally:
        lock.release()


def _new_default_folder(name: str) -> Path:
    with writing(DEFAULT_PARENT):
        DEFAULT_PARENT.mkdir(exist_ok=True)
        pattern = re.compile(re.escape(name) + "-([0-9]+)")
        matches = (pattern.fullmatch(path.name) for path in DEFAULT_PARENT.iterdir())
        highest = max((int(match[1]) for match in matches if match), default=0)
        numbers = count(highest + 1)
        while True:
            path = DEFAULT_PARENT / f"{name}-{next(numbers)}"
            try:
                path.mkdir()  # of two trainings that start at once, only one succeeds here
            except FileExistsError:
                continue
            return path


def _encode_lines(lines: list[Line]) -> bytes:
    return "".join(json.dumps(line) + "\n" for line in lines).encode()
