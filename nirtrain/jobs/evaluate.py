"""Scoring a run."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import ArrayPair, Source
from nirtrain.data.dataset import Earlier, load_labelled
from nirtrain.data.paths import check_paths
from nirtrain.data.read.names import listed
from nirtrain.data.read.sources import included_splits
from nirtrain.data.samples import Samples
from nirtrain.data.statistics import fingerprint
from nirtrain.data.tasks.base import Target
from nirtrain.errors import InputError
from nirtrain.jobs.slices import partition, with_slices
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.scores import Scores, TargetScores, Totals
from nirtrain.metrics.table import LOSS
from nirtrain.model.predictor import Outputs
from nirtrain.progress import SILENT, Progress
from nirtrain.runs.trained import TrainedModel
from nirtrain.scoring.scorer import Scorer, Scorers, joined

if TYPE_CHECKING:
    from nirtrain.jobs.train import Training

MOST_NAMED_COPIES = 3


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
    """Return the name of a split and its samples.

    They are those of `source`, or else the run's test, validation or training data.
    """
    if source is not None:
        return "given", load_labelled(source, model.config.data, as_earlier(model), progress)
    try:
        with model.loaded.locating():
            test = _test_samples(model, progress)
        if test is not None:
            return "test", test

        from nirtrain.jobs.setup import same_data

        # Changed data would be split differently, with training samples among the held-out ones.
        dataset = same_data(model.folder, model.loaded, model.record, progress, keep_frames=True)
    except InputError as error:
        raise InputError(f"{error}\nTo score other data, name it with --data.") from None
    if dataset.validation is not None:
        return _held_out(dataset.validation)
    return "training", dataset.train


def _held_out(validation: Samples) -> tuple[str, Samples]:
    split = "validation" if validation.fold is None else "out_of_fold"
    return split, validation


def as_earlier(model: TrainedModel) -> Earlier:
    return Earlier(model.schema, model.folder.membership())


def _test_samples(model: TrainedModel, progress: Progress) -> Samples | None:
    """Read the run's test data, if it has any, without the training files, which may be gone."""
    config = model.config.data
    try:
        if not config.test and "test" not in included_splits(config.train):
            return None
        return load_labelled(config.test or config.train, config, as_earlier(model), progress)
    except InputError:
        check_paths(config)  # its message for a missing file has the key, and how to fetch it
        raise


def answer(
    model: TrainedModel, split: str, samples: Samples, progress: Progress = SILENT
) -> list[Predictions]:
    """Return each head's predictions for the samples.

    If these samples chose the epoch by a metric, the thresholds or the intervals, those choices
    are cross-validated.
    """
    is_tuned = any(
        scorer.threshold is not None or scorer.calibration.adjusts_quantiles
        for scorer in model.scorers
    )
    cross_validates = is_tuned and _were_held_out(model, split, samples)
    scorers = _untuned_scorers(model) if cross_validates else model.scorers
    if samples.unfamiliar:
        for line in samples.unfamiliar.lines():
            progress.say(line)
    chosen = _outputs_of_chosen_epochs(model, samples)
    pieces = [chosen] if chosen else model.infer(samples, progress)
    answers = joined(scorers.answers(samples, pieces))
    is_finite = np.isfinite(sum(head.losses for head in answers))
    if not is_finite.all():
        raise InputError(
            f"the loss overflows on sample {np.argmin(is_finite) + 1:,} of "
            f"the {split} data; check that its values are like the training data's"
        )
    if not cross_validates:
        return answers
    in_periods = model.config.data.time is not None
    return [
        scorer.cross_shifted(scorer.unbiased(head), in_periods)
        for scorer, head in zip(scorers, answers, strict=True)
    ]


def _outputs_of_chosen_epochs(model: TrainedModel, samples: Samples) -> Outputs | None:
    """Return the outputs that cross-validate the epoch, if these very samples chose it."""
    if not model.config.metric:
        return None
    found = samples.checksum() + fingerprint(samples.rows)
    is_validation = found == model.record.fingerprints.get("validation")
    return model.cross_validated_outputs if is_validation else None


def _untuned_scorers(model: TrainedModel) -> Scorers:
    """Return the model's scorers without the thresholds and shifts that validation chose."""
    unchosen = {"threshold": None, "quantile_shifts": (), "stretch": 1.0}
    calibrations = [scorer.calibration.model_copy(update=unchosen) for scorer in model.scorers]
    scorers = Scorers(model.predictor.model.problem, model.config, calibrations)
    return scorers.at_threshold(model.threshold)


def score(model: TrainedModel, split: str, samples: Samples, progress: Progress = SILENT) -> Scores:
    return score_answers(model, split, samples, answer(model, split, samples, progress))


def evaluate(
    model: TrainedModel, source: Source | None, by: str | None, progress: Progress = SILENT
) -> Scores:
    """Score the samples that `choose_samples` gives, and each value of the column `by`."""
    split, samples = choose_samples(model, source, progress)
    parts = None if by is None else partition(model, source, split, samples, by)
    answers = answer(model, split, samples, progress)
    return with_slices(score_answers(model, split, samples, answers), model, answers, parts)


def score_answers(
    model: TrainedModel, split: str, samples: Samples, answers: list[Predictions]
) -> Scores:
    """Return the scores of the predictions that `answer` gave."""
    targets = []
    unlabelled = []
    for target, scorers in model.decoders:
        heads = [answers[scorer.at] for scorer in scorers]
        if heads[0].weights.any():
            targets.append(_target_scores(model, split, samples, target, scorers, heads))
        else:
            unlabelled.append(target.name)
    return Scores(
        run=str(model.folder.path),
        finished=model.is_finished,
        epoch=model.epoch,
        split=split,
        before_refit=samples.before_refit,
        epoch_cross_validated=_outputs_of_chosen_epochs(model, samples) is not None,
        samples=len(samples),
        overlap=int(copies_in(samples).sum()),
        loss=LOSS.score(answers),
        targets=targets,
        unlabelled=unlabelled,
    )


def _target_scores(
    model: TrainedModel,
    split: str,
    samples: Samples,
    target: Target,
    scorers: list[Scorer],
    heads: list[Predictions],
) -> TargetScores:
    """Return the scores of one target, on the samples that have a label for it."""
    scorer = scorers[0]
    has_label = samples.has_label(scorer.at)
    if not has_label.all():
        heads = [head.take(has_label) for head in heads]
    copies = copies_in(samples)[has_label]
    without_overlap = None
    if copies.any() and heads[0].weights[~copies].any():
        without_overlap = Totals.of([head.take(~copies) for head in heads], scorer.metrics)
    new_classes = samples.new_classes.get(target.name, [])
    return TargetScores(
        name=target.name,
        task=target.task,
        samples=len(heads[0]),
        weighted=samples.weights is not None,
        metric=scorer.metric,
        main_metric=scorer.metric or target.usual_metric,
        tuned_on=_tuned_on(model, split, samples, scorers),
        totals=Totals.of(heads, scorer.metrics),
        baselines=target.baselines(heads, new_classes),
        details=target.details(scorers, heads, new_classes),
        overlap=int(copies.sum()),
        without_overlap=without_overlap,
        first_copies=_places(samples, samples.rows[has_label][copies][:MOST_NAMED_COPIES]),
        out_of_reach=0 if heads[0].out_of_reach is None else int(heads[0].out_of_reach.sum()),
        unfamiliar=samples.unfamiliar.by_column() if samples.unfamiliar else {},
    )


def _places(samples: Samples, rows: NDArray[np.int64]) -> list[str]:
    return [samples.frame.locate(row) for row in rows.tolist()] if samples.frame else []


def copies_in(samples: Samples) -> NDArray[np.bool_]:
    """Return whether each sample is a copy of a training sample."""
    if samples.overlap is None:
        return np.zeros(len(samples), bool)
    return samples.overlap[samples.rows]


def of_target(scores: Scores, name: str | None) -> Scores:
    """Return the scores of the named target alone, or all of them if none is named."""
    if name is None:
        return scores
    chosen = [target for target in scores.targets if target.name == name]
    if not chosen:
        names = listed([target.name for target in scores.targets])
        raise InputError(f'--target: "{name}" is not among the targets that were scored: {names}')
    return replace(scores, targets=chosen, unlabelled=[])


def _were_held_out(model: TrainedModel, split: str, samples: Samples) -> bool:
    """Return whether these are the validation samples, even if they were named as other data."""
    if split not in ("test", "given"):
        return split != "training"
    checksum = samples.checksum()
    known = model.record.fingerprints
    is_validation_file = known.get("validation", "").startswith(checksum)
    return is_validation_file and not known["train"].startswith(checksum)


def _tuned_on(
    model: TrainedModel, split: str, samples: Samples, scorers: list[Scorer]
) -> list[str]:
    """Return what these samples were used to choose for one target."""
    calibrations = [scorer.calibration for scorer in scorers]
    has_threshold = any(each.threshold is not None for each in calibrations)
    is_stated = model.threshold is not None or model.config.threshold is not None
    chosen = {
        "epoch": model.config.keep == "best",
        "temperature": any(each.temperature != 1 for each in calibrations),
        "threshold": has_threshold and not is_stated,
        "trend": any(each.trend for each in calibrations),
        "quantiles": any(each.adjusts_quantiles for each in calibrations),
    }
    tuned = [name for name, was_chosen in chosen.items() if was_chosen]
    return tuned if tuned and _were_held_out(model, split, samples) else []


def final_score(training: "Training", progress: Progress = SILENT) -> Scores | None:
    """Score the kept weights on the test data, or else on the validation data."""
    dataset = training.dataset
    if dataset.test:
        return score(training.model, "test", dataset.test, progress)
    if dataset.validation:
        return score(training.model, *_held_out(dataset.validation), progress)
    return None
