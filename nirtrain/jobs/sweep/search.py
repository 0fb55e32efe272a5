"""Training every point of a grid, with several seeds, and ranking the results."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from nirtrain.backends import open_backend
from nirtrain.backends.base import Backend
from nirtrain.config.load import LoadedConfig
from nirtrain.config.tree import ConfigError
from nirtrain.data.dataset import Dataset
from nirtrain.errors import InputError, SettingError
from nirtrain.jobs.setup import checked_fit, load_data
from nirtrain.jobs.sweep.grid import Candidate, Invalid, Point, require_valid
from nirtrain.jobs.sweep.ranking import Metric, Ranking, Row, SeedRun, rank
from nirtrain.jobs.sweep.ranks import run_on_ranks
from nirtrain.jobs.sweep.results import seed_run
from nirtrain.jobs.sweep.trial import Trial, name_trial, starting_point
from nirtrain.jobs.sweep.workers import run_in_workers
from nirtrain.progress import SILENT, Advance, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs.names import RECORD

# Starting workers takes over a second, and a second worker gains little over a second thread.
WORTH_WORKERS_SECONDS = 20.0
MOST_IDLE_SHARE = 0.1
MOST_COPIED_BYTES = 2**31


def sweep(
    grid: Sequence[Point],
    seeds: int,
    folder: Path,
    backend: str = "compiled",
    threads: int | None = None,
    progress: Progress = SILENT,
    ranks: Ranks = ALONE,
    test: bool = False,
) -> Ranking:
    """Train and rank the grid. Trials that `folder` already holds are not trained again.

    With `test`, the ranking also has the test scores.
    """
    if (folder / RECORD).exists():
        raise InputError(f"{folder}: holds a run; give the sweep a folder of its own with --out")
    opened = open_backend(backend, threads or ranks.threads, progress.say)
    named = len({point.name for point in grid}) > 1
    rows: dict[tuple[Path, ...], Row] = {}
    invalid = [point for point in grid if isinstance(point, Invalid)]
    metric = None
    told = 0
    for candidates in _by_data([point for point in grid if isinstance(point, Candidate)]):
        dataset, planned = _plan(candidates, seeds, folder, test, invalid, progress)
        require_valid(invalid, len(grid))
        for point in invalid[told:]:
            progress.say(f"Leaving out {point.label(named)}: {point.error}")
        told = len(invalid)
        if not dataset:
            continue
        for candidate, _ in planned:
            metric = _metric(candidate, dataset, metric)
        assert metric
        trials = [trial for _, seeded in planned for trial in seeded]
        _train(trials, dataset, opened, ranks, progress)
        for candidate, seeded in planned:
            row = _row(candidate, named, len(dataset.validation or ()))
            scored = partial(_runs, seeded, metric, dataset, opened, test=test)
            row.runs = ranks.from_first(scored)
            first = rows.setdefault(tuple(trial.path for trial in seeded), row)
            if first is not row:
                progress.say(
                    f"{row.label} is the same as {first.label}, so only that one is listed."
                )
    assert metric
    ranking = rank([*rows.values(), *(_row(point, named) for point in invalid)], metric)
    if ranks.is_first:
        ranking.save(folder)
    return ranking


def _by_data(grid: Sequence[Candidate]) -> list[list[Candidate]]:
    """Group the candidates by their data, so that each data set is loaded once, in its turn."""
    groups = defaultdict(list)
    for candidate in grid:
        config = candidate.loaded.config
        starts_from = config.model.weights, config.model.pretrained
        groups[config.data.model_dump_json(), starts_from, config.folds, config.refit].append(
            candidate
        )
    return list(groups.values())


def _plan(
    candidates: list[Candidate],
    seeds: int,
    folder: Path,
    test: bool,
    invalid: list[Invalid],
    progress: Progress,
) -> tuple[Dataset | None, list[tuple[Candidate, list[Trial]]]]:
    """Return the candidates' data, and each candidate's trials.

    Candidates that do not suit the data are added to `invalid`.
    """
    try:
        dataset = _held_out_data(candidates[0].loaded, test, progress)
    except ConfigError as error:
        invalid += [Invalid(each.name, each.settings, error) for each in candidates]
        return None, []
    planned = []
    for each in candidates:
        try:
            fit = checked_fit(each.loaded, dataset)
            start = starting_point(fit, each.loaded, dataset)
        except ConfigError as error:
            invalid.append(Invalid(each.name, each.settings, error))
            continue
        planned.append((each, [name_trial(loaded, start, folder) for loaded in each.seeded(seeds)]))
    return (dataset if planned else None), planned


def _held_out_data(loaded: LoadedConfig, test: bool, progress: Progress) -> Dataset:
    dataset = load_data(loaded, progress)
    with loaded.locating():
        if dataset.validation is None:
            problem = "a sweep ranks on validation data, never on test data; hold out a share"
            raise SettingError(("data", "validation"), f"{problem}, such as 0.1")
        if test and dataset.test is None:
            raise SettingError(("data", "test"), "--test needs test data; name some here")
    return dataset


def _metric(candidate: Candidate, dataset: Dataset, earlier: Metric | None) -> Metric:
    usual = "accuracy" if dataset.schema.classes else dataset.schema.targets[0].usual_metric
    usual = "loss" if len(dataset.schema.heads) > 1 else usual
    metric = f"val_{candidate.loaded.config.metric or usual}"
    if earlier not in (None, metric):
        raise InputError(
            f"{earlier} and {metric} cannot be ranked together; sweep each task or metric alone"
        )
    return metric


def _train(
    trials: list[Trial], dataset: Dataset, backend: Backend, ranks: Ranks, progress: Progress
) -> None:
    folder = trials[0].path.parent
    distinct = {trial.path: trial for trial in trials}
    ranks.require_same({"read different configs or data; give them the same": [*distinct]})
    pending = [distinct[path] for path in ranks.from_first(partial(_unfinished, distinct))]
    done = len(distinct) - len(pending)
    if done:
        progress.say(f"Skipping {done:,} of {len(distinct):,} trials, finished in {folder}.")
    with progress.task("sweeping", len(pending), "trials") as advance:
        try:
            if ranks.size > 1:
                run_on_ranks(pending, dataset, backend, ranks, progress)
            else:
                _run(pending, dataset, backend, advance)
        except (KeyboardInterrupt, SystemExit):
            progress.say(f"Stopped and saved in {folder}; run the same command to resume.")
            raise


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


def _row(point: Point, named: bool, validation_samples: int = 0) -> Row:
    return Row(
        label=point.label(named),
        config=point.name,
        settings=point.settings,
        validation_samples=validation_samples,
        invalid=str(point.error) if isinstance(point, Invalid) else None,
    )


def _runs(
    trials: list[Trial], metric: Metric, dataset: Dataset, backend: Backend, *, test: bool
) -> list[SeedRun]:
    assert dataset.validation
    test_samples = dataset.test if test else None
    return [seed_run(each, metric, dataset.validation, test_samples, backend) for each in trials]
