"""Scoring a run."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import ArrayPair, Source
from nirtrain.data.dataset import Earlier, check_paths, load_labelled
from nirtrain.data.read.names import listed
from nirtrain.data.read.sources import own_splits
from nirtrain.data.samples import Samples
from nirtrain.errors import InputError
from nirtrain.jobs.setup import same_data
from nirtrain.jobs.train import Training
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.trained import TrainedModel
from nirtrain.scoring import scores as figures
from nirtrain.scoring.calibration import Calibration
from nirtrain.scoring.metrics import METRICS, Scores
from nirtrain.scoring.predictions import Predictions
from nirtrain.scoring.scorer import Scorer, Scorers, joined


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
        return _held_out(dataset.validation)
    return "training", dataset.train


def _held_out(validation: Samples) -> tuple[str, Samples]:
    return "validation" if validation.fold is None else "out_of_fold", validation


def as_earlier(model: TrainedModel) -> Earlier:
    return Earlier(model.schema, model.folder.membership())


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


def answer(
    model: TrainedModel, split: str, samples: Samples, progress: Progress = SILENT
) -> list[Predictions]:
    """For each of the schema's targets."""
    scorers = model.scorers
    unchosen = {"threshold": None, "quantile_shifts": ()}
    plain = [each.calibration.model_copy(update=unchosen) for each in scorers]
    is_tuned = any(
        s.calibration.threshold is not None or any(s.calibration.quantile_shifts) for s in scorers
    )
    if chose := is_tuned and _were_held_out(model, split, samples):
        scorers = Scorers(model.predictor.model.problem, scorers.metric, plain)
        scorers = scorers.at_threshold(model.threshold)
    for line in samples.unfamiliar.lines() if samples.unfamiliar else ():
        progress.say(line)
    answers = joined(scorers.answers(samples, model.infer(samples, progress)))
    if not (is_finite := np.isfinite(sum(each.losses for each in answers))).all():
        raise InputError(
            f"the loss overflows on sample {np.argmin(is_finite) + 1:,} of "
            f"the {split} data; check that its values are like the training data's"
        )
    if not chose:
        return answers
    each, in_periods = zip(scorers, answers, strict=True), model.config.data.time is not None
    return [scorer.cross_shifted(scorer.unbiased(own), in_periods) for scorer, own in each]


def score(model: TrainedModel, split: str, samples: Samples, progress: Progress = SILENT) -> Scores:
    """All that `eval --json` prints."""
    return score_answers(model, split, samples, answer(model, split, samples, progress))


def score_answers(
    model: TrainedModel, split: str, samples: Samples, answers: list[Predictions]
) -> Scores:
    """Several targets have theirs under "targets", or are "unlabelled" in every sample."""
    common: Scores = {
        "run": str(model.folder.path),
        "finished": model.is_finished,
        "epoch": model.epoch,
        "split": split,
        "before_refit": samples.before_refit,
    }
    targets = {}
    for name, places in model.schema.sources.items():
        has_label = samples.has_label(places[0])
        if answers[places[0]].weights.any():
            own = [answers[at] if has_label.all() else answers[at].take(has_label) for at in places]
            labelled = replace(samples, rows=samples.rows[has_label])
            targets[name] = common | _target_scores(model, split, labelled, places, own)
    if len(answers) == 1:
        return next(iter(targets.values()))
    whole = {"samples": len(samples), "overlap": int(copies_in(samples).sum())}
    whole |= figures.metric_scores([each for each in answers if each.weights.any()], [])
    only = [*targets.values()] if len(model.schema.sources) == 1 else [common | whole]
    unlabelled = [name for name in model.schema.sources if name not in targets]
    return only[0] | {"targets": targets, "unlabelled": unlabelled}


def each_target(scores: Scores) -> dict[str, Scores]:
    """The only one has no name."""
    return {"": scores} if "task" in scores else dict(scores["targets"])


def _target_scores(
    model: TrainedModel, split: str, samples: Samples, places: list[int], heads: list[Predictions]
) -> Scores:
    """Of a column of labels, whose targets are at those `places`."""
    scorer, targets = model.scorers[places[0]], [model.schema.targets[at] for at in places]
    scores: Scores = {
        "task": "tags" if targets[0].tag else targets[0].task,
        "samples": len(samples),
        "weighted": samples.weights is not None,
        "metric": scorer.metric,
        "tuned_on": _tuned(model, split, samples, scorer.calibration),
        **figures.metric_scores(heads, scorer.metrics),
    }
    new = samples.new_classes[scorer.at] if samples.new_classes else []
    if targets[0].tag:
        scores["new_classes"] = new
        scores |= figures.tag_scores(heads, [target.tag or "" for target in targets])
    elif classes := targets[0].classes:
        scores |= {"auc": scores.get("auc")} | _class_scores(scorer, heads[0], classes, new)
    else:
        scores |= figures.regression_scores(heads[0])
    if levels := scorer.head.levels:
        scores |= figures.quantile_scores(heads[0], levels)
    scores["overlap"] = int((copies := copies_in(samples)).sum())
    if copies.any():
        rest = [answers.take(~copies) for answers in heads]
        scores["without_overlap"] = (
            figures.metric_scores(rest, scorer.metrics) if rest[0].weights.any() else {}
        )
    return scores | {"unfamiliar": samples.unfamiliar.by_column() if samples.unfamiliar else {}}


def _class_scores(
    scorer: Scorer, answers: Predictions, classes: list[str], new: list[str]
) -> Scores:
    scores: Scores = {"new_classes": new} | figures.class_scores(answers, classes + new)
    if new:  # they have no probability, so they count only where a class is right or wrong
        answers = answers.take(~answers.is_new)
        of_probabilities = [name for name in scorer.metrics if METRICS[name].needs != "classes"]
        scores |= figures.metric_scores([answers], of_probabilities)
    if answers.positive is not None:
        scores["positive_class"] = classes[answers.positive]
    if scorer.has_probabilities:
        scores["temperature"] = scorer.calibration.temperature
        scores["calibration"] = figures.calibration(answers)
        if answers.positive is not None:
            scores["threshold"] = scorer.calibration.threshold
            scores["thresholds"] = figures.along_threshold(answers, scores["threshold"])
    return scores


def copies_in(samples: Samples) -> NDArray[np.bool_]:
    return (
        np.zeros(len(samples), bool) if samples.overlap is None else samples.overlap[samples.rows]
    )


def of_target(scores: Scores, name: str) -> Scores:
    """As if the run had no other."""
    if name not in (targets := scores.get("targets", {})):
        has = f"those are {listed(list(targets))}" if targets else "the run has only one"
        raise InputError(f'--target: "{name}" is not among the targets that were scored; {has}')
    return dict(targets[name])


def _were_held_out(model: TrainedModel, split: str, samples: Samples) -> bool:
    """A validation file is not unseen data, though it be named again as test or other data."""
    if split not in ("test", "given"):
        return split != "training"
    own, known = samples.checksum(), model.record.fingerprints
    return known.get("validation", "").startswith(own) and not known["train"].startswith(own)


def _tuned(
    model: TrainedModel, split: str, samples: Samples, calibration: Calibration
) -> list[str]:
    chosen = {
        "epoch": model.config.keep == "best",
        "temperature": calibration.temperature != 1,
        "threshold": calibration.threshold is not None and model.threshold is None,
        "trend": bool(calibration.trend),
        "quantiles": any(calibration.quantile_shifts),
    }
    tuned = [name for name, was_chosen in chosen.items() if was_chosen]
    return tuned if tuned and _were_held_out(model, split, samples) else []


def final_score(training: Training, progress: Progress = SILENT) -> Scores | None:
    """The kept weights on the test data, else on the validation data."""
    if test := training.dataset.test:
        return score(training.model, "test", test, progress)
    if validation := training.dataset.validation:
        return score(training.model, *_held_out(validation), progress)
    return None
