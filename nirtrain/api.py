"""The Python API."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from numbers import Integral, Real
from pathlib import Path
from threading import RLock
from typing import Any, Literal

import yaml
from numpy.typing import ArrayLike

from nirtrain.backends import open_backend
from nirtrain.config.data import DataConfig, InMemory, Source
from nirtrain.config.load import ConfigSource, load_config
from nirtrain.config.root import Config, Precision
from nirtrain.data.samples import Samples
from nirtrain.errors import InputError
from nirtrain.jobs import compare as comparing
from nirtrain.jobs import resume as resuming
from nirtrain.jobs import train as training
from nirtrain.jobs.evaluate import choose_samples, score, source_of
from nirtrain.jobs.launch import MOST_THREADS, launched_ranks
from nirtrain.jobs.predict.predictions import predict_values
from nirtrain.jobs.tensorboard import EventLog
from nirtrain.metrics.to_json import Json, comparison_json, scores_json
from nirtrain.progress import LOGGED, SILENT, Progress
from nirtrain.ranks import Ranks
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.trained import TrainedModel, load_model
from nirtrain.schedules.steps import Line

SPLITS = ("train", "validation", "test")
AnyPath = str | os.PathLike[str]
Data = AnyPath | ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class _Remarks(training.Listener):
    def started(self, training: training.Training) -> None:
        for remark in training.dataset.remarks():
            LOGGED.say(remark)


class Run:
    """A run folder, finished or not. Its model is loaded when it is first used.

    Threads may share a run, and take turns. A pickle holds the folder's path, not the weights
    or the data.
    """

    def __init__(
        self,
        folder: Path,
        backend: str,
        threads: int | None,
        objects: Mapping[str, Any] | None = None,
        precision: Precision | None = None,
    ) -> None:
        self.folder = folder.absolute()
        self._files = RunFolder(self.folder, objects or {})
        self._backend = backend
        self._threads = threads
        self._precision = precision
        self._loaded: TrainedModel | None = None
        self._locks: dict[int, RLock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.folder, self._backend, self._threads, None, self._precision)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def config(self) -> Config:
        return self._files.config().config

    @property
    def classes(self) -> list[str] | None:
        return self._files.record().schema.classes

    @property
    def levels(self) -> list[float]:
        """Of the quantiles that it predicts, if any."""
        with self._lock:
            return list(max(scorer.head.levels for scorer in self._model.scorers))

    @property
    def finished(self) -> bool:
        return self._files.record().state == "finished"

    @property
    def history(self) -> list[Line]:
        """The lines of metrics.jsonl."""
        return self._files.history()

    def evaluate(
        self,
        data: Data | None = None,
        labels: AnyPath | ArrayLike | None = None,
        *,
        threshold: float | None = None,
    ) -> Json:
        """What `nirtrain eval --json` prints: on the run's own data, on files, or on two arrays."""
        with self._lock:
            model = self._model.at_threshold(threshold)
            return scores_json(score(model, *_samples_to_score(model, data, labels), LOGGED))

    def explain(self, data: Data | None = None, labels: AnyPath | ArrayLike | None = None) -> Json:
        """What `nirtrain explain --json` prints, for any data that `evaluate` takes."""
        from nirtrain.jobs.explain import explain, require_columns

        with self._lock:
            model = self._model
            require_columns(model)
            return explain(model, *_samples_to_score(model, data, labels), LOGGED)

    def predict(
        self,
        data: Data,
        probabilities: bool = False,
        *,
        quantiles: bool = False,
        threshold: float | None = None,
    ) -> Any:
        """An array of a class, a value or a list of tags for each sample; for several targets, a
        dict of them.

        Or a row of probabilities, ordered as `classes`; or of quantiles, ordered as `levels`.
        """
        with self._lock:
            model = self._model.at_threshold(threshold)
            return predict_values(model, data, probabilities, LOGGED, quantiles)

    def export(self, out: AnyPath | None = None, *, force: bool = False) -> Path:
        """Write the model as ONNX, by default into the run's folder, and give the file's path."""
        from nirtrain.jobs.export.model import export

        path = None if out is None else _path(out)
        return export(self.folder, path, LOGGED, force).path

    def resume(self, epochs: int | None = None, *, steps: int | None = None) -> "Run":
        """Finish the run, or extend it to `epochs` or `steps` in all."""
        ranks = launched_ranks()
        with self._lock, ranks.together():
            self._loaded = None
            resuming.resume(
                self._files,
                epochs=epochs,
                steps=steps,
                threads=self._threads,
                progress=_progress(ranks),
                ranks=ranks,
            )
        return self

    @property
    def _lock(self) -> "RLock":
        """One for each process: a fork may copy a lock that another thread holds."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, RLock())

    @property
    def _model(self) -> TrainedModel:
        """For the thread that holds the lock, since the engine computes in buffers of its own."""
        if self._loaded is None:
            self._loaded = load_model(
                self._files, self._backend, self._threads, LOGGED, precision=self._precision
            )
        return self._loaded


def init(
    source: Any,
    *,
    target: str | int | Sequence[str | int] | None = None,
    overrides: str | Sequence[str] = (),
) -> dict[str, Any]:
    """The config that `nirtrain init` would write for a path, a data frame or a pair of arrays."""
    from nirtrain.jobs.init.config import Request, draft_config, sources_at

    if isinstance(source, str | os.PathLike):
        data = sources_at(_path(source), None, None, None)
    else:
        data = DataConfig(train=InMemory.of(source))
    targets = [] if target is None else [str(name) for name in _listed(target)]
    draft = draft_config(data, Request(targets, _listed(overrides)), Path("config.yaml"), LOGGED)
    for remark in draft.dataset.remarks():
        LOGGED.say(remark)
    config: dict[str, Any] = yaml.safe_load(draft.text)
    config["data"] |= data.objects
    return config


def train(
    config: ConfigSource,
    *,
    overrides: str | Sequence[str] = (),
    out: AnyPath | None = None,
    tensorboard: bool = False,
    backend: str = "compiled",
    threads: int | None = None,
) -> Run:
    """Train from a YAML file or a dict of the same keys. `overrides` are as for `--set`.

    Under an MPI launcher every rank must call this, and they train one model.
    """
    _check_threads(threads)
    ranks = launched_ranks()
    with ranks.together():
        config, objects = _without_objects(config)
        loaded = load_config(config, _listed(overrides)).holding(objects)
        progress = _progress(ranks)
        for note in loaded.notes:
            progress.say(note)
        opened = open_backend(backend, threads or ranks.threads, progress.say)
        folder = None if out is None else _path(out)
        logs = [EventLog()] if tensorboard else []
        done = training.train(
            loaded,
            opened,
            out=folder,
            progress=progress,
            listeners=[_Remarks(), *logs],
            ranks=ranks,
        )
    return Run(done.folder.path, backend, threads, objects)


def load(
    folder: AnyPath,
    *,
    data: Any = None,
    backend: str = "compiled",
    threads: int | None = None,
    precision: Literal["float32", "int8"] | None = None,
) -> Run:
    """Open a run folder.

    If the run was trained from memory, `data` is what it was trained on: the training data, or a
    dict of `train`, `validation` and `test`. `precision="int8"` runs a pretrained backbone about
    twice as fast, and less exactly.
    """
    _check_threads(threads)
    if precision not in (None, "float32", "int8"):
        raise InputError(f'precision is "float32" or "int8", not {precision!r}')
    found = RunFolder.find(_path(folder))
    found.record()  # a newer format is refused now, not at first use
    is_split = isinstance(data, Mapping) and "train" in data and set(data) <= set(SPLITS)
    objects = data if is_split or data is None else {"train": data}
    return Run(found.path, backend, threads, objects, precision)


def compare(
    runs: Sequence[Run | AnyPath],
    data: Data,
    labels: AnyPath | ArrayLike | None = None,
    *,
    threshold: float | None = None,
) -> Json:
    """What `nirtrain eval RUN RUN... --json` prints, for any data that `Run.evaluate` takes."""
    if isinstance(runs, Run | str | os.PathLike) or len(runs) < 2:
        raise InputError("compare takes a list of two runs or more")
    # Copies, since waiting for the locks of several runs could deadlock.
    own = [copy(run) if isinstance(run, Run) else load(run) for run in runs]
    models = [run._model.at_threshold(threshold) for run in own]
    return comparison_json(comparing.compare(models, _source(models[0], data, labels), LOGGED))


def _without_objects(config: ConfigSource) -> tuple[ConfigSource, dict[str, Any]]:
    """A dict's data frames and pairs of arrays, and the dict with stand-ins for them."""
    if not (isinstance(config, Mapping) and isinstance(data := config.get("data"), Mapping)):
        return config, {}
    objects = {key: data[key] for key in SPLITS if _is_object(data.get(key))}
    return {**config, "data": {**data, **{key: {"in_memory": True} for key in objects}}}, objects


def _is_object(source: Any) -> bool:
    """Whatever is not a path, a share, or a list or a dict of paths."""
    parts = source.values() if isinstance(source, Mapping) else source
    if not isinstance(source, Mapping | list | tuple):
        parts = [source]
    return not all(isinstance(part, str | os.PathLike | Real | None) for part in parts)


def _samples_to_score(
    model: TrainedModel, data: Data | None, labels: AnyPath | ArrayLike | None
) -> tuple[str, Samples]:
    is_given = data is not None or labels is not None
    return choose_samples(model, _source(model, data, labels) if is_given else None, LOGGED)


def _source(model: TrainedModel, data: Data | None, labels: AnyPath | ArrayLike | None) -> Source:
    if isinstance(data, str | os.PathLike) and isinstance(labels, str | os.PathLike | None):
        source = source_of(_path(data), None if labels is None else _path(labels))
        assert source
        return source
    lacks_labels = labels is None and not model.schema.columns
    if (
        data is None
        or lacks_labels
        or any(isinstance(p, str | os.PathLike) for p in (data, labels))
    ):
        raise InputError(
            "evaluate takes one path, two paths, a table that holds the target, or two arrays: "
            "inputs and labels"
        )
    return InMemory.of(data if labels is None else (data, labels))


def _check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MOST_THREADS):
        raise InputError(
            f"threads is a whole number from 1 to {MOST_THREADS}, or None for every core, "
            f"not {threads!r}"
        )


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | Integral) else list(items)


def _progress(ranks: Ranks) -> Progress:
    return LOGGED if ranks.is_first else SILENT


def _path(path: AnyPath) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for a file named ~x)
