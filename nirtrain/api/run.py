"""`Run`, through which Python uses a trained model."""

import os
from collections.abc import Mapping
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nirtrain.api.arguments import AnyPath, Data, as_path, progress_for, source_or_own
from nirtrain.config.root import Config, Precision
from nirtrain.errors import InputError
from nirtrain.jobs import resume as resuming
from nirtrain.jobs.evaluate import choose_samples, evaluate
from nirtrain.jobs.launch import launched_ranks
from nirtrain.jobs.predict.forecasts import next_rows, with_history
from nirtrain.jobs.predict.predictions import (
    as_source,
    predict_contributions,
    predict_unfamiliar,
    predict_values,
)
from nirtrain.metrics.to_json import Json, scores_json
from nirtrain.progress import LOGGED
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.trained import TrainedModel, load_model
from nirtrain.schedules.steps import Line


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
            return scores_json(evaluate(model, source_or_own(model, data, labels), by, LOGGED))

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
            chosen = choose_samples(model, source_or_own(model, data, labels), LOGGED)
            return explain(model, *chosen, LOGGED)

    def predict(
        self,
        data: Data,
        probabilities: bool = False,
        *,
        quantiles: bool = False,
        threshold: float | None = None,
        history: Data | None = None,
    ) -> Any:
        """Predict a class, a value or a list of tags for each sample.

        Args:
            data: A path, a data frame, an array, or a list of dicts with a key for each column.
                Give raw values, in the form that the training data had.
            probabilities: Return a probability for each class, in the order of `classes`.
            quantiles: Return a value for each quantile, in the order of `levels`.
            threshold: Predict the positive class from this probability up.
            history: For a forecast, a table of newer actual values to forecast from.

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
            model = self._with_history(history).at_threshold(threshold)
            return predict_values(model, data, probabilities, LOGGED, quantiles)

    def next_rows(self, *, history: Data | None = None) -> dict[str, NDArray[Any]]:
        """Return the series and the date of each row in a forecast's horizon, by column.

        Args:
            history: A table of newer actual values. The horizon begins after them.

        Examples:
            >>> keys = ["data.time=date", "data.horizon=7"]
            >>> config = nirtrain.init("data/fixtures/births.csv", target="births", overrides=keys)
            >>> run = nirtrain.train(config, overrides=["epochs=1"])
            >>> rows = run.next_rows()
            >>> str(rows["date"][0]), run.predict(rows).shape
            ('1989-01-01T00:00:00', (7,))
        """
        with self._lock:
            known = self._with_history(history).schema.history
        if not known:
            raise InputError(f"{self.folder}: only a model trained with data.horizon has next rows")
        return next_rows(known)

    def _with_history(self, history: Data | None) -> TrainedModel:
        return with_history(self._model, None if history is None else as_source(history), LOGGED)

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

        path = None if out is None else as_path(out)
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
                progress=progress_for(ranks),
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
