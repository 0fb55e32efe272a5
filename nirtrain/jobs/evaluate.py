"""Scoring a run."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import ArrayPair, Source
from nirtrain.config.loss import CrossEntropyConfig
from nirtrain.data.dataset import Earlier, check_paths, load_labelled
from nirtrain.data.read.sources import own_splits
from nirtrain.data.samples import Samples
from nirtrain.errors import InputError, RunError
from nirtrain.jobs.setup import membership_of, same_data
from nirtrain.jobs.train import Training
from nirtrain.jobs.trained import TrainedModel
from nirtrain.progress import SILENT, Progress
from nirtrain.training.metrics import Scores, classification_scores, loss_scores, regression_scores

MOST_OVERLAP = 0.01
"""Even published test sets repeat a few training samples."""


def source_of(data: Path | None, labels: Path | None) -> Source | None:
    for path in data, labels:
        if path is not None and not path.exists():
            raise InputError(f"{path} does not exist; check the path")
    if labels is None:
        return data
    if data is None:
        raise InputError("--labels goes with --data; give both, or neither")
    return ArrayPair(inputs=data, labels=labels)


def choose_samples(
    model: TrainedModel, source: Source | None = None, progress: Progress = SILENT
) -> tuple[str, Samples]:
    """`source`; else the run's test, validation or training data, with the name of which."""
    if source is not None:
        return "given", load_labelled(source, model.config.data, as_earlier(model), progress)
    try:
        with model.loaded.locating():
            if (test := _test_samples(model, progress)) is not None:
                return "test", test
        # Changed data would split otherwise, and put training samples among the held-out ones.
        dataset = same_data(model.folder, model.loaded, model.record, progress, keep_frames=True)
    except InputError as error:
        raise InputError(f"{error}\nTo score other data, name it with --data.") from None
    if dataset.validation is not None:
        return "validation", dataset.validation
    return "training", dataset.train


def as_earlier(model: TrainedModel) -> Earlier:
    return Earlier(model.preprocessing, membership_of(model.folder))


def _test_samples(model: TrainedModel, progress: Progress) -> Samples | None:
    """Test data of its own is read without the training files, which may be gone."""
    config = model.config.data
    try:
        if not config.test and "test" not in own_splits(config.train):
            return None
        return load_labelled(config.test or config.train, config, as_earlier(model), progress)
    except InputError:
        check_paths(config)  # its message for a missing file has the key, and how to fetch it
        raise


@dataclass(frozen=True)
class Answers:
    """What scores and reports need of a model's outputs: a few numbers for each sample."""

    losses: NDArray[Any]
    predicted: NDArray[Any]
    """A class index, or a standardized value."""

    highest: NDArray[Any]
    of_target: NDArray[Any]
    """The output for the true class."""

    margins: NDArray[Any]
    """How far the last class is ahead of the first."""


def answer(model: TrainedModel, samples: Samples, progress: Progress = SILENT) -> Answers:
    assert samples.targets is not None
    are_probabilities = isinstance(model.loss, CrossEntropyConfig)
    pieces, done = [], 0
    for piece in model.infer(samples, progress):
        outputs, count = piece.outputs, len(piece.outputs)
        predicted = highest = of_target = outputs.max(axis=1)
        if model.preprocessing.classes is not None:
            predicted = piece.predictions
            targets = samples.targets[samples.rows[done : done + count]]
            of_target = outputs[np.arange(count), targets]
        margins = _margins(outputs, are_probabilities)
        pieces.append((piece.losses, predicted, highest, of_target, margins))
        done += count
    return Answers(*map(np.concatenate, zip(*pieces, strict=True)))


def score(model: TrainedModel, split: str, samples: Samples, progress: Progress = SILENT) -> Scores:
    """All that `eval --json` prints."""
    for line in samples.unfamiliar.lines() if samples.unfamiliar else ():
        progress.say(line)
    return score_answers(model, split, samples, answer(model, samples, progress))


def score_answers(model: TrainedModel, split: str, samples: Samples, answers: Answers) -> Scores:
    assert samples.targets is not None
    targets, preprocessing = samples.targets[samples.rows], model.preprocessing
    if not np.isfinite(answers.losses).all():
        raise InputError(
            f"the loss overflows on sample {np.argmin(np.isfinite(answers.losses)) + 1:,} of "
            f"the {split} data; check that its values are like the training data's"
        )
    if (classes := preprocessing.classes) is not None:
        scores = classification_scores(targets, answers.predicted, answers.margins, classes)
    else:
        errors = answers.predicted - targets.astype(answers.predicted.dtype)
        scores = regression_scores(targets, errors, preprocessing.target_std)
    return {
        "run": str(model.folder.path),
        "finished": model.record.state == "finished",
        "epoch": model.epoch,
        "split": split,
        "task": preprocessing.task,
        **loss_scores(answers.losses),
        **scores,
        "overlap": 0 if samples.overlap is None else int(samples.overlap.sum()),
        "unfamiliar": samples.unfamiliar.by_column() if samples.unfamiliar else {},
    }


def final_score(training: Training, progress: Progress = SILENT) -> Scores | None:
    """The kept weights on the test data, else on the validation data."""
    for split in "test", "validation":
        if samples := getattr(training.dataset, split):
            return score(training.model, split, samples, progress)
    return None


class Gate:
    """A bar that a finished run must clear on held-out data."""

    def __init__(self, min_accuracy: float | None, max_rmse: float | None) -> None:
        self._min_accuracy, self._max_rmse = min_accuracy, max_rmse
        if min_accuracy is not None and not 0 <= min_accuracy <= 1:
            raise InputError(f"--min-accuracy is from 0 to 1, as in 0.95, not {min_accuracy:g}")
        if max_rmse is not None and not 0 <= max_rmse < math.inf:
            raise InputError(f"--max-rmse is a number from 0 up, not {max_rmse:g}")

    def check_applies(self, model: TrainedModel, split: str) -> None:
        if self._min_accuracy is None and self._max_rmse is None:
            return
        if self._min_accuracy is not None and model.preprocessing.classes is None:
            problem = "a regression has no accuracy; use --max-rmse"
        elif self._max_rmse is not None and model.preprocessing.classes is not None:
            problem = "a classifier has no RMSE; use --min-accuracy"
        elif model.record.state != "finished":
            advice = model.record.failure or f"finish it with: {model.folder.command('resume')}"
            problem = f"a gate needs a finished run; {advice}"
        elif split == "training":
            problem = "a gate needs held-out data, and the run has none; name some with --data"
        else:
            return
        raise InputError(f"{model.folder.path}: {problem}")

    def check(self, scores: Scores) -> None:
        """The few copies of training samples that may be there count as if none was wrong."""
        if self._min_accuracy is None and self._max_rmse is None:
            return
        samples, copies = scores["samples"], scores["overlap"]
        if copies > MOST_OVERLAP * samples:
            raise InputError(
                f"{scores['run']}: a gate needs held-out data, and {copies:,} of these {samples:,} "
                "samples are identical to training samples; remove the overlap"
            )
        without = f", without {copies:,} copies of training samples," if copies else ""
        if (least := self._min_accuracy) is not None:
            if (accuracy := (scores["correct"] - copies) / (samples - copies)) < least:
                raise RunError(
                    f"accuracy {accuracy:.6g}{without} is below --min-accuracy {least:g}"
                )
        elif (most := self._max_rmse) is not None and (
            rmse := scores["rmse"] * math.sqrt(samples / (samples - copies))
        ) > most:
            raise RunError(f"RMSE {rmse:.6g}{without} is above --max-rmse {most:g}")


def _margins(outputs: NDArray[Any], are_probabilities: bool) -> NDArray[np.float64]:
    first, last = outputs[:, 0].astype(np.float64), outputs[:, -1].astype(np.float64)
    # As a ratio, since a float32 probability rounds to 1 long before the other one reaches 0.
    return np.asarray(last / np.maximum(first, 1e-200) if are_probabilities else last - first)
