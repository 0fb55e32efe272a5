"""The facts that a report shows: of one run, of several, or of a sweep."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.load import LoadedConfig
from nirtrain.config.root import Config
from nirtrain.errors import InputError
from nirtrain.jobs.sweep.ranking import RANKING, Ranking, read_ranking
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.names import METRICS, RECORD
from nirtrain.runs.record import RunRecord
from nirtrain.schedules.steps import Line
from nirtrain.training.norms import MEASURES
from nirtrain.training.state import kept_line

DEFAULT_NAME = "report.html"


@dataclass(frozen=True)
class RunFacts:
    """A run's files. Each is read on first use, as a sweep's page shows little of most runs."""

    folder: RunFolder

    @cached_property
    def record(self) -> RunRecord:
        return self.folder.record()

    @cached_property
    def loaded(self) -> LoadedConfig:
        return self.folder.config()

    @property
    def config(self) -> Config:
        return self.loaded.config

    @cached_property
    def history(self) -> list[Line]:
        history = self.folder.history()
        for number, line in enumerate(history, 1):
            if not _is_whole(line):
                raise InputError(
                    f"{self.folder.path / METRICS}:{number}: damaged; restore it from a copy"
                )
        return history

    @cached_property
    def steps(self) -> NDArray[np.void]:
        """The batch size, momentum and rate of each update."""
        return self.folder.steps(self.history)

    def column(self, key: str) -> NDArray[np.float64]:
        """Return one figure from each row of scores, with NaN where a row lacks it."""
        return np.array([line.get(key) for line in self.history], np.float64)

    def check(self) -> None:
        """Raise now for any damaged file."""
        _ = self.record, self.loaded, self.history

    @property
    def kept_line(self) -> Line:
        """The row of scores of the finished model or, until there is one, the latest row."""
        steps = self.record.finished_steps
        if not steps:
            return self.history[-1] if self.history else {}
        finished = [line for line in self.history if line["step"] <= steps]
        return kept_line(finished, self.config.keep, self.config.metric) if finished else {}


@dataclass(frozen=True)
class Entry:
    """One row of a comparison: a run, or a sweep's runs that differ only in their seed."""

    name: str
    runs: list[RunFacts]


@dataclass(frozen=True)
class Subject:
    entries: list[Entry]
    folder: Path | None
    """The folder that the user named, or None if there were several."""

    ranking: Ranking | None = None
    """The ranking, if this is a sweep. It has a row for each of `entries`."""

    @property
    def only_run(self) -> RunFacts | None:
        return self.entries[0].runs[0] if len(self.entries) == 1 and not self.ranking else None

    @property
    def default_out(self) -> Path:
        return (self.folder or Path()) / DEFAULT_NAME


def find_subject(paths: Sequence[Path], progress: Progress = SILENT) -> Subject:
    """Find the runs at some paths, each a run, a sweep or a folder of runs.

    With no path, take the run that was trained last.
    """
    paths = paths or [RunFolder.find(None, progress).path]
    folder = paths[0] if len(paths) == 1 else None
    if folder and (folder / RANKING).exists():
        ranking = read_ranking(folder)
        return Subject(_sweep_entries(folder, ranking, progress), folder, ranking)
    found = {run.path.resolve(): run for path in paths for run in _runs_at(path, progress)}
    names = _distinct_names(list(found))
    runs = [[RunFacts(run)] for run in found.values()]
    return Subject(list(map(Entry, names, runs)), folder)


def differing_settings(configs: Sequence[Config]) -> dict[str, list[Any]]:
    """Return every config's value for each key that differs, named as in `--set`."""
    return dict(_differences("", [c.model_dump(mode="json", exclude_none=True) for c in configs]))


def _is_whole(line: Line) -> bool:
    """Return whether a line of scores has all that the charts need, as numbers."""
    figures = [value for key, value in line.items() if key != "norms" and value is not None]
    needed = "batch_size", "lr", "lr_end", "samples", "seconds"
    if not all(map(_is_number, figures)) or None in map(line.get, needed):
        return False
    has_steps = type(line["steps"]) is int and 0 < line["steps"] <= line["samples"]
    return has_steps and _are_norms(line.get("norms", {}))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _are_norms(norms: object) -> bool:
    return isinstance(norms, dict) and all(
        isinstance(measured, dict) and all(_is_number(measured.get(key)) for key in MEASURES)
        for measured in norms.values()
    )


def _differences(key: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    if all(value == values[0] for value in values):
        return
    if all(isinstance(value, list) for value in values) and _same_kinds(values):
        values = [dict(enumerate(value)) for value in values]
    if not all(isinstance(value, dict) for value in values):
        yield key, values
        return
    for part in dict.fromkeys(part for value in values for part in value):
        yield from _differences(f"{key}.{part}".lstrip("."), [v.get(part) for v in values])


def _same_kinds(lists: list[list[Any]]) -> bool:
    """Return whether lists have sections of the same types in order, and so compare by item."""
    kinds = [[item.get("type") for item in items if isinstance(item, dict)] for items in lists]
    return bool(kinds[0]) and all(found == kinds[0] for found in kinds)


def _runs_at(path: Path, progress: Progress) -> list[RunFolder]:
    if (path / RANKING).exists():
        entries = _sweep_entries(path, read_ranking(path), progress)
        return [run.folder for entry in entries for run in entry.runs]
    inside = [] if (path / RECORD).exists() else [file.parent for file in path.glob(f"*/{RECORD}")]
    # Shorter names first, so that run-2 comes before run-10.
    inside.sort(key=lambda run: (run.name.rstrip("0123456789"), len(run.name), run.name))
    return [RunFolder.find(run) for run in inside or [path]]


def _sweep_entries(folder: Path, ranking: Ranking, progress: Progress) -> list[Entry]:
    entries = []
    gone = 0
    for row in ranking.rows:
        paths = [folder / run.folder for run in row.runs if (folder / run.folder / RECORD).exists()]
        gone += len(row.runs) - len(paths)
        entries.append(Entry(row.label, [RunFacts(RunFolder(path)) for path in paths]))
    if not any(entry.runs for entry in entries):
        raise InputError(f"{folder}: none of the runs in {RANKING} is there; run the sweep again")
    if gone:
        progress.say(f"{folder} no longer holds {gone:,} of its runs, so they have no curves.")
    return entries


def _distinct_names(paths: list[Path]) -> list[str]:
    """Return the folders' names or, if some share one, their paths from a common parent."""
    if len({path.name for path in paths}) == len(paths):
        return [path.name for path in paths]
    parent = os.path.commonpath(paths)
    return [str(path.relative_to(parent)) for path in paths]
