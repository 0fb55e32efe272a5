"""Reading a run folder. Readers take no lock: every file is whole at every moment."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.backbone import PREFIX
from nirtrain.config.load import LoadedConfig, load_config
from nirtrain.config.section import LARGEST_COUNT
from nirtrain.data.schema import Schema
from nirtrain.errors import InputError
from nirtrain.files import read_limited
from nirtrain.model.weights import Weights, read_tensors
from nirtrain.plugins import files as plugin_files
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.latest import latest_run
from nirtrain.runs.names import (
    BACKBONE,
    CHECKPOINT,
    CONFIG,
    FINISHED_CHECKPOINT,
    METRICS,
    MODEL,
    MOST_METRICS_BYTES,
    PREVIOUS_CHECKPOINT,
    RECORD,
    SAMPLES,
    STEPS,
)
from nirtrain.runs.plugins import require_defined, require_unchanged
from nirtrain.runs.record import FORMAT_VERSION, RunRecord, read_record
from nirtrain.runs.settings import Change, changes
from nirtrain.shell import quoted

if TYPE_CHECKING:
    from nirtrain.data.copies import Membership
    from nirtrain.data.dataset import Earlier
    from nirtrain.runs.checkpoint import Checkpoint
    from nirtrain.schedules.steps import Line

STEP = np.dtype([("batch_size", "<u4"), ("momentum", "<f4"), ("lr", "<f8")])


@dataclass(frozen=True)
class RunFolder:
    path: Path
    objects: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The data that the run was given in memory, by the name of its split."""

    @classmethod
    def find(cls, path: "Path | RunFolder | None", progress: Progress = SILENT) -> "RunFolder":
        """Return the run at `path`, or else the one last trained from the working directory."""
        if isinstance(path, RunFolder):
            return path
        if path is None:
            path = latest_run()
            progress.say(f"Using {path}, the run last trained from this directory.")
        if not (path / RECORD).exists():
            inside = sorted(path.glob(f"*/{RECORD}"))
            if inside:
                example = quoted(inside[-1].parent)
                raise InputError(f"{path}: holds runs; name one, such as {example}")
            if path.is_file() and (path.parent / RECORD).exists():
                raise InputError(f"{path}: is a file; name the run's folder, {path.parent}")
            problem = f"not a run folder: it has no {RECORD}" if path.exists() else "no such run"
            raise InputError(f"{path}: {problem}; `nirtrain train CONFIG` makes one")
        return cls(path)

    def command(self, name: str) -> str:
        """Return what to type to use a command on this run."""
        options = "".join(f" --plugin {quoted(path)}" for path in plugin_files.loaded)
        return f"nirtrain {name} {quoted(self.path)}{options}"

    def record(self) -> RunRecord:
        return read_record(self.path / RECORD)

    def membership(self) -> "Membership":
        """Return which samples the run trained on, and which it held out."""
        from nirtrain.data.copies import Membership

        path = self.path / SAMPLES
        if not path.exists():
            from nirtrain.runs.migration.membership import unlisted_membership

            data = self.config().config.data
            record = self.record()
            return unlisted_membership(data, record.schema, record.fingerprints.get("train", ""))
        tensors = read_tensors(path, needs_checksum=True)
        if not tensors.keys() <= Membership.__dataclass_fields__.keys():
            from nirtrain.runs.migration.text import without_corrections

            tensors = without_corrections(tensors)
        try:
            return Membership(**tensors)
        except TypeError:
            raise InputError(f"{path}: not a list of samples; restore it from a copy") from None

    def earlier(self) -> "Earlier":
        """Return what it takes to read the run's own data again, just as training did."""
        from nirtrain.data.dataset import Earlier

        run = Earlier(self.training_schema(), self.membership())
        first_format = self.record().first_format
        if first_format == FORMAT_VERSION:
            return run
        from nirtrain.runs.migration.weightless import reading_as_then

        return reading_as_then(run, first_format)

    def training_schema(self) -> Schema:
        """Return the run's schema, with all that it takes to encode the training rows again."""
        record = self.record()
        if not record.schema.may_show_labels:
            return record.schema
        from nirtrain.runs.migration.text import with_corrections

        data = self.config().config.data
        fingerprint = record.fingerprints.get("train", "")
        return with_corrections(record.schema, self.path, data, fingerprint)

    def config(self) -> LoadedConfig:
        """Return the run's config, whose notes tell of any harmless edits to it.

        It is refused if an edit would alter predictions, or if a plug-in is missing or changed.
        """
        record = self.record()
        require_defined(record.plugins, self.path)
        loaded = load_config(self.path / CONFIG).holding(self.objects)
        edits = changes(record.settings, loaded.config)
        if any(edit.alters_predictions for edit in edits):
            raise self.edited(edits)
        if edits:
            loaded = replace(loaded, notes=[*loaded.notes, self._describe(edits) + "."])
        if record.plugins:
            with loaded.locating():
                require_unchanged(record.plugins, loaded.config, record.schema.problem(), self.path)
        return loaded

    def edited(self, edits: list[Change]) -> InputError:
        return InputError(
            f"{self._describe(edits)}; undo that. To train with other settings, edit a copy of "
            "the config. To train this run for longer, use `resume --epochs`"
        )

    def _describe(self, edits: list[Change]) -> str:
        return f"{self.path / CONFIG}: does not fit the run: {', '.join(map(str, edits))}"

    def history(self) -> "list[Line]":
        path = self.path / METRICS
        # What follows the last newline is a line that a live run is still writing.
        *lines, _ = read_limited(path, MOST_METRICS_BYTES).split(b"\n")
        history: list[Line] = []
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            parsed: Iterator[Line] = map(json.loads, lines)
            if lines and "step" not in json.loads(lines[0]):
                from nirtrain.runs.migration.history import numbered

                parsed = numbered(parsed)
            steps = 0
            for line in parsed:
                steps += line["steps"]
                # A missing or doubled line shows in the count of steps.
                if line["step"] != steps or "epoch" not in line:
                    break
                history.append(line)
        if len(history) < len(lines):
            advice = f"`{self.command('resume')}` rewrites it"
            raise InputError(f"{path}:{len(history) + 1}: damaged; {advice}")
        return history

    def steps(self, history: "list[Line]") -> NDArray[np.void]:
        """Return the `STEP` of each update that these lines describe."""
        steps = np.zeros(history[-1]["step"] if history else 0, STEP)
        path = self.path / STEPS
        if path.exists():
            content = read_limited(path, LARGEST_COUNT * STEP.itemsize)
            count = min(len(content) // STEP.itemsize, len(steps))
            steps[:count] = np.frombuffer(content, STEP, count)
        if not steps["batch_size"].all():
            from nirtrain.runs.migration.history import fill_in_steps

            fill_in_steps(steps, history)
        return steps

    def checkpoint(self, progress: Progress = SILENT) -> "Checkpoint | None":
        """Return the newest checkpoint that is whole."""
        newest_first = [CHECKPOINT, PREVIOUS_CHECKPOINT, FINISHED_CHECKPOINT]
        return next(self._checkpoints(newest_first, progress), None)

    def checkpoint_at(self, steps: int) -> "Checkpoint | None":
        """Return the checkpoint with which a training finished after so many steps."""
        for checkpoint in self._checkpoints([FINISHED_CHECKPOINT, CHECKPOINT], SILENT):
            if checkpoint.is_at(steps):
                return checkpoint
        return None

    def _checkpoints(self, names: list[str], progress: Progress) -> "Iterator[Checkpoint]":
        from nirtrain.runs.checkpoint import read_checkpoint

        for name in names:
            try:
                if (self.path / name).exists():
                    yield read_checkpoint(self.path / name)
            except InputError as damage:
                progress.say(f"Not using {damage}")

    def frozen_backbone(self) -> Weights:
        """Return the frozen backbone, which has a file of its own until the model is saved."""
        is_moved = (self.path / MODEL).exists() and not (self.path / BACKBONE).exists()
        try:
            weights = read_tensors(
                self.path / (MODEL if is_moved else BACKBONE), needs_checksum=True
            )
        except InputError as error:
            raise InputError(
                f"{error}; it holds the frozen backbone, so restore it from a copy, or train "
                f"again from {self.path / CONFIG}"
            ) from None
        return {name: array for name, array in weights.items() if name.startswith(PREFIX)}
