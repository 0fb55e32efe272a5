"""A row of the ranking, from the folders of its trials."""

from statistics import fmean

from nirtrain.backends.base import Backend
from nirtrain.data.samples import Samples
from nirtrain.errors import InputError
from nirtrain.jobs.evaluate import answer, score
from nirtrain.jobs.sweep.ranking import Metric, SeedRun
from nirtrain.jobs.sweep.trial import Trial
from nirtrain.metrics.estimates import Score
from nirtrain.metrics.scores import Scores
from nirtrain.metrics.table import METRICS
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.trained import load_model
from nirtrain.training.state import kept_line


def seed_run(
    trial: Trial, metric: Metric, validation: Samples, test: Samples | None, backend: Backend
) -> SeedRun:
    """Return a trial's result: the score of the weights that it kept, before any extension."""
    folder = RunFolder(trial.path)
    config = trial.loaded.config
    record = folder.record()
    everything = folder.history()
    clock, length = ("step", config.steps) if config.steps else ("epoch", config.epochs)
    history = [line for line in everything if line[clock] <= length]
    run = SeedRun(
        seed=config.seed,
        folder=trial.path.name,
        score=None,
        steps=sum(line["steps"] for line in history),
        seconds=sum(line["seconds"] for line in history),
    )
    if record.state == "diverged" and not record.finished_epochs:
        return run
    kept = kept_line(history, config.keep, config.metric)
    named = METRICS.get(metric.removeprefix("val_"))
    if named and kept[metric] is None:
        raise InputError(
            f"the validation data lacks a class, so it has no {named.label} to rank by"
        )
    # An extended run no longer has the weights that were ranked.
    has_its_model = len(history) == len(everything)
    if has_its_model and (config.metric or test is not None):
        model = load_model(trial.path, backend.name, backend.threads)
        if model.cross_validated_outputs:
            # The best line is partly luck, and would favour the settings with the noisiest curves.
            kept = model.scorers.line(answer(model, "validation", validation))
        if test is not None:
            run.test_score = _test_score(score(model, "test", test), metric.removeprefix("val_"))
    run.score = float(kept[metric])
    run.score_se = kept.get(f"{metric}_se")
    return run


def _test_score(scores: Scores, name: str) -> float | None:
    """Return the loss, or a metric's mean over the targets that have it."""
    if name == "loss":
        return scores.loss.value
    found = (target.totals.metrics.get(name, Score()).value for target in scores.targets)
    values = [value for value in found if value is not None]
    return fmean(values) if values else None
