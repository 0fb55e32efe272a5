"""The Python API."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from numbers import Integral, Real
from pathlib import Path
from threading import RLock
from typing import Any, Literal

import numpy as np
import yaml
from numpy.typing import ArrayLike, NDArray

from nirtrain.backends import open_backend
from nirtrain.config.data import DataConfig, InMemory, Source
from nirtrain.config.load import ConfigSource, load_config
from nirtrain.config.root import Config, Precision
from nirtrain.errors import InputError
from nirtrain.jobs import compare as comparing
from nirtrain.jobs import resume as resuming
from nirtrain.jobs import train as training
from nirtrain.jobs.evaluate import choose_samples, evaluate, source_of
from nirtrain.jobs.launch import MOST_THREADS, launched_ranks
from nirtrain.jobs.predict.predictions import (
    predict_contributions,
    predict_unfamiliar,
    predict_values,
)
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
    """A trained or partly trained model, backed by its run folder.

    Get one from `nirtrain.train` or `nirtrain.load`. The weights are loaded when they are first
    needed. Threads may share a run, and their calls take turns. A pickled run holds only the
    folder's path.

    Attributes:
        folder: The absolute path of the run folder.

    Examples:
        >>> run = nirtrain.train("configs/tiny-mnist-step.yaml")
        >>> run.finished, run.config.epochs, len(run.history)
        (True, 10, 10)
        >>> run.classes[:3]
        ['0', '1', '2']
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
        """The run's config, with every default filled in."""
        return self._files.config().config

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes, in the order of the probabilities. None for regression."""
        return self._files.record().schema.classes

    @property
    def levels(self) -> list[float]:
        """The levels of the quantiles that the model predicts, such as 0.05, 0.5 and 0.95."""
        with self._lock:
            return list(max(scorer.head.levels for scorer in self._model.scorers))

    @property
    def finished(self) -> bool:
        """Whether training has reached its end."""
        return self._files.record().state == "finished"

    @property
    def history(self) -> list[Line]:
        """A dict of figures for each epoch, as `nirtrain train --json` prints them."""
        return self._files.history()

    def evaluate(
        self,
        data: Data | None = None,
        labels: AnyPath | ArrayLike | None = None,
        *,
        threshold: float | None = None,
        by: str | None = None,
    ) -> Json:
        """Score the model, and return the dict that `nirtrain eval --json` prints.

        Args:
            data: A path, a table that holds the target column, or an array of inputs. By
                default, the run's own test data, or else its validation data.
            labels: The labels of an array of inputs: an array, or a path if `data` is one.
            threshold: Predict the positive class from this probability up.
            by: The name of a table's column. The key `"by"` then has each value's scores.

        Examples:
            >>> run = nirtrain.train("configs/tiny-mnist-step.yaml")
            >>> scores = run.evaluate()
            >>> scores["split"], scores["samples"], scores["accuracy"] > 0.8
            ('test', 200, True)
        """
        with self._lock:
            model = self._model.at_threshold(threshold)
            return scores_json(evaluate(model, _given(model, data, labels), by, LOGGED))

    def explain(self, data: Data | None = None, labels: AnyPath | ArrayLike | None = None) -> Json:
        """Measure how much the model relies on each column of a table.

        It takes the same data as `evaluate`, and returns the dict that `nirtrain explain --json`
        prints.

        Examples:
            >>> config = nirtrain.init("data/fixtures/penguins.csv", target="species")
            >>> run = nirtrain.train(config, overrides=["folds=2"])
            >>> importance = run.explain()["importance"]
            >>> max(importance, key=importance.get)
            'bill_length_mm'
        """
        from nirtrain.jobs.explain import explain, require_columns

        with self._lock:
            model = self._model
            require_columns(model)
            return explain(
                model, *choose_samples(model, _given(model, data, labels), LOGGED), LOGGED
            )

    def predict(
        self,
        data: Data,
        probabilities: bool = False,
        *,
        quantiles: bool = False,
        threshold: float | None = None,
    ) -> Any:
        """Predict a class, a value or a list of tags for each sample.

        Args:
            data: A path, a data frame, an array, or a list of dicts with a key for each column.
                Give raw values, in the form that the training data had.
            probabilities: Return a probability for each class, in the order of `classes`.
            quantiles: Return a value for each quantile, in the order of `levels`.
            threshold: Predict the positive class from this probability up.

        Returns:
            An array with one item or one row for each sample. If the model has several targets,
            a dict with such an array for each.

        Examples:
            >>> run = nirtrain.train("configs/tiny-mnist-step.yaml")
            >>> images = "data/fixtures/tiny-mnist/t10k-images-idx3-ubyte.gz"
            >>> run.predict(images).shape
            (200,)
            >>> run.predict(images, probabilities=True).shape
            (200, 10)
        """
        with self._lock:
            model = self._model.at_threshold(threshold)
            return predict_values(model, data, probabilities, LOGGED, quantiles)

    def contributions(self, rows: Data) -> dict[str, Any]:
        """Find how far each column moved each row's prediction: its Shapley value.

        A row's base and values add up to its prediction. For two classes they add up to the
        probability of the positive class, for more to that of the predicted class, and for tags to
        that of the likeliest tag.

        Args:
            rows: A table or an array of features, in any form that `predict` takes.

        Returns:
            A dict. `columns` has the columns' names, and `values` a number for each row and
            column. `base` has, for each row, the mean prediction for rows that are spread like the
            training data. For classes and tags, `classes` names the one that each row's numbers
            explain. If the model has several targets, there is such a dict for each, by name.

        Examples:
            >>> config = nirtrain.init("data/fixtures/penguins.csv", target="body_mass_g")
            >>> run = nirtrain.train(config, overrides=["folds=2"])
            >>> found = run.contributions("data/fixtures/penguins.csv")
            >>> found["columns"][:2], found["values"].shape
            (['species', 'island'], (344, 7))
            >>> total = found["base"] + found["values"].sum(axis=1)
            >>> bool(abs(total - run.predict("data/fixtures/penguins.csv")).max() < 1e-6)
            True
        """
        with self._lock:
            return predict_contributions(self._model, rows, LOGGED)

    def unfamiliar(self, data: Data) -> NDArray[np.bool_]:
        """Return, for each row or picture, whether it is unlike the training data.

        It takes the same data as `predict`. Pictures need a run with a frozen backbone.

        Examples:
            >>> config = nirtrain.init("data/fixtures/penguins.csv", target="species")
            >>> run = nirtrain.train(config, overrides=["folds=2"])
            >>> adult = {
            ...     "island": "Biscoe", "sex": "male", "year": 2008, "body_mass_g": 5500,
            ...     "bill_length_mm": 49.5, "bill_depth_mm": 15.7, "flipper_length_mm": 221,
            ... }
            >>> chick = adult | {"body_mass_g": 400}
            >>> run.unfamiliar([adult, chick]).tolist()
            [False, True]
        """
        with self._lock:
            return predict_unfamiliar(self._model, data, LOGGED)

    def export(self, out: AnyPath | None = None, *, force: bool = False) -> Path:
        """Write the model and its preprocessing as an ONNX file, and return the file's path.

        Args:
            out: The file to write. By default, `model.onnx` in the run folder.
            force: Replace that file even if nirtrain did not write it.

        Examples:
            >>> run = nirtrain.train("configs/tiny-mnist-step.yaml")
            >>> run.export("digits.onnx").name
            'digits.onnx'
        """
        from nirtrain.jobs.export.model import export

        path = None if out is None else _path(out)
        return export(self.folder, path, LOGGED, force).path

    def resume(self, epochs: int | None = None, *, steps: int | None = None) -> "Run":
        """Finish an interrupted run, or train a finished one for longer. Return this run.

        Args:
            epochs: The new total of epochs, including those already trained.
            steps: The new total of updates, for a config that has `steps`.

        Examples:
            >>> run = nirtrain.train("configs/tiny-mnist-step.yaml", overrides=["epochs=2"])
            >>> len(run.resume(epochs=3).history)
            3
        """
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
        """This process's lock. A fork needs its own, as it may copy one that is held."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, RLock())

    @property
    def _model(self) -> TrainedModel:
        """The loaded model. Hold the lock to use it, since it computes in its own buffers."""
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
    """Return a config that suits the data, as a dict that `train` takes.

    It is the config that the command `nirtrain init` would write. No file is written.

    Args:
        source: A path, a data frame, or a pair of arrays: the inputs and the labels.
        target: The column to predict, or a list of them.
        overrides: Keys of `data` to set, as in `["data.group=shop"]`.

    Examples:
        >>> config = nirtrain.init("data/fixtures/penguins.csv", target="species")
        >>> config["data"]["target"], config["optimizer"]["type"]
        ('species', 'adamw')
    """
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
    """Train a model, save it in a run folder, and return the run.

    Under an MPI launcher every rank must call this, and together they train one model.

    Args:
        config: The path of a YAML config, or a dict with the same keys. In a dict, `data.train`
            may be a data frame or a pair of arrays.
        overrides: Changes to the config, written as for `--set`.
        out: The run folder. By default, a new one under `runs/`.
        tensorboard: Also write TensorBoard's event files into the run folder.
        backend: `"compiled"`, `"numpy"` or `"cuda"`.
        threads: How many threads to use. By default, one for each core.

    Raises:
        InputError: The config or the data is wrong.
        RunError: Training diverged, or a file could not be written.

    Examples:
        >>> run = nirtrain.train("configs/tiny-mnist-step.yaml", overrides=["epochs=4"])
        >>> [epoch["batch_size"] for epoch in run.history]
        [32, 32, 32, 64]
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
    """Open a run folder, whether or not its training has finished.

    Args:
        folder: The run folder.
        data: For a run that was trained on data in memory, that data again: the training data,
            or a dict of `train`, `validation` and `test`. It is needed only to resume the run,
            or to score it on its own data.
        backend: `"compiled"`, `"numpy"` or `"cuda"`.
        threads: How many threads to use. By default, one for each core.
        precision: `"int8"` runs a pretrained backbone faster, and less exactly.

    Examples:
        >>> trained = nirtrain.train("configs/tiny-mnist-step.yaml", out="digits")
        >>> nirtrain.load("digits").evaluate()["accuracy"] == trained.evaluate()["accuracy"]
        True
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
    by: str | None = None,
) -> Json:
    """Score several runs on the same data, and find how each differs from the first.

    Args:
        runs: Two or more runs, or their folders.
        data: Labelled data, in any form that `Run.evaluate` takes.
        labels: The labels of an array of inputs.
        threshold: Predict the positive class from this probability up, in every run.
        by: The name of a table's column. Each run's `"by"` then has each value's scores.

    Returns:
        The dict that `nirtrain eval RUN RUN... --json` prints. For each run after the first,
        `"no_worse"` says whether it would pass `--no-worse`.

    Examples:
        >>> short = nirtrain.train("configs/tiny-mnist-step.yaml", overrides=["epochs=1"])
        >>> long = nirtrain.train("configs/tiny-mnist-step.yaml")
        >>> images = "data/fixtures/tiny-mnist/t10k-images-idx3-ubyte.gz"
        >>> labels = "data/fixtures/tiny-mnist/t10k-labels-idx1-ubyte.gz"
        >>> comparison = nirtrain.compare([short, long], images, labels)
        >>> comparison["runs"][1]["difference"]["accuracy"] > 0
        True
    """
    if isinstance(runs, Run | str | os.PathLike) or len(runs) < 2:
        raise InputError("compare takes a list of two runs or more")
    # Copies, since waiting for the locks of several runs could deadlock.
    own = [copy(run) if isinstance(run, Run) else load(run) for run in runs]
    models = [run._model.at_threshold(threshold) for run in own]
    return comparison_json(comparing.compare(models, _source(models[0], data, labels), LOGGED, by))


def _without_objects(config: ConfigSource) -> tuple[ConfigSource, dict[str, Any]]:
    """Split a config into plain values, and the data frames or arrays that it holds."""
    if not (isinstance(config, Mapping) and isinstance(data := config.get("data"), Mapping)):
        return config, {}
    objects = {key: data[key] for key in SPLITS if _is_object(data.get(key))}
    return {**config, "data": {**data, **{key: {"in_memory": True} for key in objects}}}, objects


def _is_object(source: Any) -> bool:
    """Return whether this is data in memory, rather than paths or a share to hold out."""
    parts = source.values() if isinstance(source, Mapping) else source
    if not isinstance(source, Mapping | list | tuple):
        parts = [source]
    return not all(isinstance(part, str | os.PathLike | Real | None) for part in parts)


def _given(
    model: TrainedModel, data: Data | None, labels: AnyPath | ArrayLike | None
) -> Source | None:
    """Return the source to score, or None for the run's own data."""
    return None if data is None and labels is None else _source(model, data, labels)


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
