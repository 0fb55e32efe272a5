"""Scoring several runs on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nirtrain.config.data import Source
from nirtrain.data.dataset import load_labelled
from nirtrain.errors import InputError
from nirtrain.jobs.evaluate import answer, as_earlier, copies_in, score_answers
from nirtrain.metrics.differences import differences, have_same_labels
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.scores import Comparison, Scores
from nirtrain.progress import Progress
from nirtrain.runs.trained import TrainedModel


@dataclass(frozen=True)
class _Answered:
    model: TrainedModel
    answers: list[Predictions]

    @property
    def head_names(self) -> list[str]:
        return [name for target in self.model.schema.targets for name in target.head_names]


def compare(models: Sequence[TrainedModel], source: Source, progress: Progress) -> Comparison:
    """Score each run on the samples that none trained on, with the first run's weights for them."""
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
    runs = []
    first = None
    for model, whole in zip(models, read, strict=True):
        samples = replace(whole, rows=rows, weights=read[0].weights)
        answered = _Answered(model, answer(model, "given", samples, progress))
        scores = score_answers(model, "given", samples, answered.answers)
        runs.append(scores if first is None else _with_differences(scores, answered, first))
        first = first or answered
    return Comparison(samples=len(rows), left_out=len(read[0]) - len(rows), runs=runs)


def _with_differences(scores: Scores, run: _Answered, first: _Answered) -> Scores:
    """Add the differences from the first run to each target that both runs have."""
    counterparts = _counterparts(run, first)
    if not counterparts:
        raise _other_labels(run.model, first.model)
    targets = []
    for target in scores.targets:
        shared = [at for at in run.model.schema.sources[target.name] if at in counterparts]
        if not shared:
            targets.append(target)
            continue
        pairs = [(run.answers[at], first.answers[counterparts[at]]) for at in shared]
        if not all(have_same_labels(*pair) for pair in pairs):
            raise _other_labels(run.model, first.model)
        first_metrics = first.model.scorers[counterparts[shared[0]]].metrics
        names = [name for name in target.totals.metrics if name in first_metrics]
        targets.append(replace(target, difference=differences(pairs, names)))
    return replace(scores, targets=targets)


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
