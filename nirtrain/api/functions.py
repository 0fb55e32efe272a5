"""The functions of the Python API, which configure, train, load and compare runs."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Literal

import yaml
from numpy.typing import ArrayLike

from nirtrain.api.arguments import (
    SPLITS,
    AnyPath,
    Data,
    as_list,
    as_path,
    check_threads,
    labelled_source,
    progress_for,
    without_objects,
)
from nirtrain.api.run import Run
from nirtrain.backends import open_backend
from nirtrain.config.data import DataConfig, InMemory
from nirtrain.config.load import ConfigSource, load_config
from nirtrain.errors import InputError
from nirtrain.jobs import compare as comparing
from nirtrain.jobs import train as training
from nirtrain.jobs.launch import launched_ranks
from nirtrain.jobs.tensorboard import EventLog
from nirtrain.metrics.to_json import Json, comparison_json
from nirtrain.progress import LOGGED
from nirtrain.runs.folder import RunFolder


class _Remarks(training.Listener):
    def started(self, training: training.Training) -> None:
        for remark in training.dataset.remarks():
            LOGGED.say(remark)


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
        data = sources_at(as_path(source), None, None, None)
    else:
        data = DataConfig(train=InMemory.of(source))
    targets = [] if target is None else [str(name) for name in as_list(target)]
    draft = draft_config(data, Request(targets, as_list(overrides)), Path("config.yaml"), LOGGED)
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
    check_threads(threads)
    ranks = launched_ranks()
    with ranks.together():
        config, objects = without_objects(config)
        loaded = load_config(config, as_list(overrides)).holding(objects)
        progress = progress_for(ranks)
        for note in loaded.notes:
            progress.say(note)
        opened = open_backend(backend, threads or ranks.threads, progress.say)
        folder = None if out is None else as_path(out)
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
    check_threads(threads)
    if precision not in (None, "float32", "int8"):
        raise InputError(f'precision is "float32" or "int8", not {precision!r}')
    found = RunFolder.find(as_path(folder))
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
    source = labelled_source(models[0], data, labels)
    return comparison_json(comparing.compare(models, source, LOGGED, by))
