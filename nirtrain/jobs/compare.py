"""Scoring several runs on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Source
from nirtrain.data.dataset import load_labelled
from nirtrain.errors import InputError
from nirtrain.jobs.evaluate import answer, as_earlier, copies_in, score_answers
from nirtrain.jobs.slices import Partition, partition, sliced, with_slices
from nirtrain.metrics.differences import Pair, differences, have_same_labels, have_same_positives
from nirtrain.metrics.estimates import Score
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.scores import Comparison, Scores, Slice, TargetScores
from nirtrain.metrics.table import METRICS
from nirtrain.metrics.thresholds import called
from nirtrain.progress import Progress
from nirtrain.runs.trained import TrainedModel
from nirtrain.scoring.scorer import Scorer


@dataclass(frozen=True)
class _Answered:
    model: TrainedModel
    answers: list[Predictions]

    @property
    def head_names(self) -> list[str]:
        return [name for target in self.model.schema.targets for name in target.head_names]


def compare(
    models: Sequence[TrainedModel], source: Source, progress: Progress, by: str | None = None
) -> Comparison:
    """Score each run on the samples that none of the runs trained on.

    All runs get the same weights, groups and costs, so that their scores are comparable.
    """
    models = _with_same_costs(models)
    read = [load_labelled(source, m.config.data, as_earlier(m), progress) for m in models]
    for model, samples in zip(models, read, strict=True):
        if len(samples) != len(read[0]):
            raise _other_labels(model, models[0])
    rows = np.flatnonzero(~np.any([copies_in(samples) for samples in read], axis=0))
    if not len(rows):
        raise InputError(
            f"each of these {len(read[0]):,} samples was trained on by one of the runs; "
            "name data that is new to all of them"
        )
    groups = next((each.groups for each in reversed(read) if each.groups is not None), None)
    shared = [replace(each, rows=rows, weights=read[0].weights, groups=groups) for each in read]
    parts = None if by is None else partition(models[0], source, "given", shared[0], by)
    runs = []
    first = None
    for model, samples in zip(models, shared, strict=True):
        run = _Answered(model, answer(model, "given", samples, progress))
        scores = score_answers(model, "given", samples, run.answers)
        scores = with_slices(scores, model, run.answers, parts)
        runs.append(scores if first is None else _with_differences(scores, run, first, parts))
        first = first or run
    return Comparison(samples=len(rows), left_out=len(read[0]) - len(rows), runs=runs)


def _with_same_costs(models: Sequence[TrainedModel]) -> list[TrainedModel]:
    """Give the costs of the last run that has any to each run that can be scored by them."""
    costs = next((model.config.costs for model in reversed(models) if model.config.costs), None)

    def with_costs(model: TrainedModel) -> TrainedModel:
        if costs is None or not any(head.classes == 2 for head in model.schema.heads):
            return model
        config = model.config.model_copy(update={"costs": costs})
        return replace(model, loaded=replace(model.loaded, config=config))

    return [with_costs(model) for model in models]


def _with_differences(
    scores: Scores, run: _Answered, first: _Answered, parts: Partition | None
) -> Scores:
    """Add the differences from the first run to each target that both runs have."""
    counterparts = _counterparts(run, first)
    if not counterparts:
        raise _other_labels(run.model, first.model)
    targets = []
    for target in scores.targets:
        indices = run.model.schema.sources[target.name]
        shared = {at: counterparts[at] for at in indices if at in counterparts}
        targets.append(_compared(target, run, first, shared, parts) if shared else target)
    return replace(scores, targets=targets)


def _compared(
    target: TargetScores,
    run: _Answered,
    first: _Answered,
    heads: dict[int, int],
    parts: Partition | None,
) -> TargetScores:
    """Add the differences to one target. `heads` has each head's index in the first run."""
    pairs = [(run.answers[at], first.answers[other]) for at, other in heads.items()]
    if not all(have_same_labels(*pair) for pair in pairs):
        raise _other_labels(run.model, first.model)
    scorers = [(run.model.scorers[at], first.model.scorers[other]) for at, other in heads.items()]
    names = [name for name in target.totals.metrics if name in scorers[0][1].metrics]
    by = target.by
    if by is not None and parts is not None:
        slices = [_slice_compared(each, parts.rows[each.value], pairs, names) for each in by.slices]
        by = replace(by, slices=slices)
    return replace(
        target,
        difference=differences(pairs, names),
        difference_at_same_threshold=_at_same_threshold(pairs, scorers, names),
        by=by,
    )


def _slice_compared(
    scores: Slice, rows: NDArray[np.int64], pairs: list[Pair], names: list[str]
) -> Slice:
    within = [(sliced(answers, rows), sliced(first, rows)) for answers, first in pairs]
    return replace(scores, difference=differences(within, names))


def _at_same_threshold(
    pairs: list[Pair], scorers: list[tuple[Scorer, Scorer]], names: list[str]
) -> dict[str, Score] | None:
    """Return the differences that remain if the first run uses the other run's thresholds.

    Return None if it does so already, or cannot.
    """
    if all(scorer.threshold == first.threshold for scorer, first in scorers):
        return None
    aligned = []
    for (answers, first_answers), (scorer, first) in zip(pairs, scorers, strict=True):
        both_take_one = scorer.takes_threshold and first.takes_threshold
        if not (both_take_one and have_same_positives(answers, first_answers)):
            return None
        threshold = 0.5 if scorer.threshold is None else scorer.threshold
        aligned.append((called(answers, threshold), called(first_answers, threshold)))
    return differences(aligned, [name for name in names if METRICS[name].at_thresholds])


def _counterparts(run: _Answered, first: _Answered) -> dict[int, int]:
    """Return the index of each head in the first run. Lone heads match whatever their names."""
    if len(run.answers) == len(first.answers) == 1:
        return {0: 0}
    places = {name: at for at, name in enumerate(first.head_names)}
    return {at: places[name] for at, name in enumerate(run.head_names) if name in places}


def _other_labels(model: TrainedModel, first: TrainedModel) -> InputError:
    return InputError(
        f"{model.folder.path} reads other rows or labels in this data than {first.folder.path} "
        "does; compare runs that have the same target and task"
    )
