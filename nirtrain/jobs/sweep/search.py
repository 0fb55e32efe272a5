"""Training every point of a grid, with several seeds, and ranking the results."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nirtrain.backends import open_backend
from nirtrain.backends.base import Backend
from nirtrain.data.dataset import Dataset
from nirtrain.errors import InputError, SettingError
from nirtrain.jobs.setup import load_data, new_fit
from nirtrain.jobs.sweep.grid import Candidate
from nirtrain.jobs.sweep.ranking import Metric, Ranking, Row, SeedRun, rank
from nirtrain.jobs.sweep.ranks import run_on_ranks
from nirtrain.jobs.sweep.trial import Trial, name_trial, starting_point
from nirtrain.jobs.sweep.workers import run_in_workers
from nirtrain.progress import SILENT, Advance, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs.folder import RECORD

# Starting workers takes over a second, and a second worker gains little over a second thread.
WORTH_WORKERS_SECONDS = 20.0
MOST_IDLE_SHARE = 0.1
MOST_COPIED_BYTES = 2**31


def sweep(
    grid: Sequence[Candidate],
    seeds: int,
    folder: Path,
    backend: str = "compiled",
    threads: int | None = None,
    progress: Progress = SILENT,
    ranks: Ranks = ALONE,
) -> Ranking:
    """Trials that `folder` already holds are not trained again."""
    if (folder / RECORD).exists():
        raise InputError(f"{folder}: holds a run; give the sweep a folder of its own with --out")
    opened = open_backend(backend, threads or ranks.threads, progress.say)
    several = len({candidate.name for candidate in grid}) > 1
    rows: dict[tuple[Path, ...], Row] = {}
    metric: Metric | None = None
    for candidates in _by_data(grid):
        dataset = load_data(candidates[0].loaded, progress)
        metric = _metric(candidates[0], dataset, metric)
        trials = _trials(candidates, seeds, dataset, folder)
        distinct = {trial.path: trial for seeded in trials for trial in seeded}
        ranks.require_same({"read different configs or data; give them the same": [*distinct]})
        pending = [distinct[path] for path in ranks.from_first(partial(_unfinished, distinct))]
        if done := len(distinct) - len(pending):
            progress.say(f"Skipping {done:,} of {len(distinct):,} trials, finished in {folder}.")
        with progress.task("sweeping", len(pending), "trials") as advance:
            try:
                if ranks.size > 1:
                    run_on_ranks(pending, dataset, opened, ranks, progress)
                else:
                    _run(pending, dataset, opened, advance)
            except (KeyboardInterrupt, SystemExit):
                progress.say(f"Stopped and saved in {folder}; run the same command again to go on.")
                raise
        for candidate, seeded in zip(candidates, trials, strict=True):
            row = ranks.from_first(partial(_row, candidate, several, seeded, dataset, metric))
            first = rows.setdefault(tuple(trial.path for trial in seeded), row)
            if first is not row:
                progress.say(f"{row.label} is the same as {first.label}, so it has no row.")
    assert metric
    ranking = rank(list(rows.values()), metric)
    if ranks.is_first:
        ranking.save(folder)
    return ranking


def _by_data(grid: Sequence[Candidate]) -> list[list[Candidate]]:
    """Each group's data is loaded once, and only one group's is in memory at a time."""
    groups = defaultdict(list)
    for candidate in grid:
        config = candidate.loaded.config
        groups[config.data.model_dump_json(), config.model.weights].append(candidate)
    return list(groups.values())


def _metric(candidate: Candidate, dataset: Dataset, earlier: Metric | None) -> Metric:
    if dataset.validation is None:
        with candidate.loaded.locating():
            problem = "a sweep ranks on validation data, never on test data; hold out a share"
            raise SettingError(("data", "validation"), f"{problem}, such as 0.1")
    metric: Metric = "val_accuracy" if dataset.preprocessing.classes else "val_rmse"
    if earlier not in (None, metric):
        raise InputError("classification and regression cannot be ranked together; sweep each")
    return metric


def _trials(
    candidates: list[Candidate], seeds: int, dataset: Dataset, folder: Path
) -> list[list[Trial]]:
    fingerprints, trials = dataset.fingerprints, []
    for candidate in candidates:
        # A model that does not suit the data is refused here, before anything trains.
        fit = new_fit(candidate.loaded, dataset, open_backend("numpy"))
        start = starting_point(fit, candidate.loaded, fingerprints)
        trials.append([name_trial(loaded, start, folder) for loaded in candidate.seeded(seeds)])
    return trials


def _unfinished(trials: dict[Path, Trial]) -> list[Path]:
    return [path for path, trial in trials.items() if not trial.has_ended]


def _run(trials: list[Trial], dataset: Dataset, backend: Backend, advance: Advance) -> None:
    """Train in this process, until the pace so far shows that workers would pay."""
    threads = backend.threads
    splits = filter(None, (dataset.train, dataset.validation, dataset.test))
    size = sum({id(split.inputs): split.inputs.nbytes for split in splits}.values())
    started = time.monotonic()
    for done, trial in enumerate(trials):
        left = len(trials) - done
        workers = min(threads, left, MOST_COPIED_BYTES // size)
        expected = (time.monotonic() - started) / done * left if done else 0
        pays = workers > 1 and expected * (workers - 1) > WORTH_WORKERS_SECONDS
        if pays and -left % workers <= MOST_IDLE_SHARE * left:  # idle places in the last round
            each = threads // workers
            run_in_workers(trials[done:], dataset, backend.name, workers, each, advance)
            return
        trial.run(dataset, backend, threads)
        advance(1)


def _row(
    candidate: Candidate, named: bool, trials: list[Trial], dataset: Dataset, metric: Metric
) -> Row:
    words = [f"{key}={value}" for key, value in candidate.settings.items()]
    return Row(
        label=" ".join([candidate.name, *words] if named or not words else words),
        config=candidate.name,
        settings=candidate.settings,
        validation_samples=len(dataset.validation or ()),
        runs=[
            SeedRun(
                seed=trial.loaded.config.seed, folder=trial.path.name, score=trial.score(metric)
            )
            for trial in trials
        ],
    )
