"""The output of `train` and `resume`. Only the epochs and the final score go to standard output."""

from collections.abc import Iterator

from nirtrain.display.epochs import training_table
from nirtrain.display.figures import counted, duration
from nirtrain.display.progress import TerminalProgress
from nirtrain.display.score_text import headline, target_prefix, threshold_rule
from nirtrain.display.streams import print_json, print_message, print_result
from nirtrain.display.summary import model_size, summary
from nirtrain.display.terminal import show_message
from nirtrain.jobs.evaluate import final_score
from nirtrain.jobs.train import Listener, Training
from nirtrain.metrics.table import METRICS
from nirtrain.schedules.notes import place
from nirtrain.schedules.steps import Line


class TrainingDisplay(Listener):
    def __init__(self, progress: TerminalProgress, as_json: bool) -> None:
        self._progress = progress
        self._as_json = as_json

    def started(self, training: Training) -> None:
        config = training.loaded.config
        dataset = training.dataset
        state = training.fit.state
        epochs = training.record.epochs
        backend = training.fit.model.backend
        self._table = training_table(training.fit.plan, epochs)
        losses = {head.loss.type: 0 for head in training.fit.model.problem.heads if head.loss}
        method = f"{' and '.join(losses)}, {config.optimizer.type}"
        if config.average:
            method += ", averaged weights"
        length = counted(epochs, "epoch")
        if config.steps and epochs == training.fit.plan.epochs:
            length = counted(training.fit.plan.budget, "step")
        run = f"{training.folder.path}, {length}, {backend.name} back end"
        ranks = training.fit.model.ranks
        if ranks.size > 1:
            run += f", {ranks.size} ranks of {counted(backend.threads, 'thread')}"
        if state.steps:
            run += f", resumed after step {state.steps:,}"
        model = f"{model_size(training.fit.model.network, config.folds)}; {method}"
        show_message(summary(dataset, ("Model", model), ("Run", run), every_column=False))
        print_message("")

    def validated(self, line: Line) -> None:
        self._progress.clear()
        if self._as_json:
            print_json(line)
        else:
            self._table.add_row(line)

    def finished(self, training: Training) -> None:
        config = training.loaded.config
        history = training.history
        state = training.fit.state
        kept = history[state.best - 1 if config.keep == "best" else -1]
        if training.fit.model.ranks.is_first:  # only the first rank has a table
            self._table.finish(kept)
        took = duration(sum(line["seconds"] for line in history))
        unit, check = ("step", "validation") if config.validate_every else ("epoch", "epoch")
        print_message(f"\nTrained {counted(history[-1][unit], unit)} in {took}.")
        judged_by = f"validation {METRICS[config.metric].label if config.metric else 'loss'}"
        if state.finished_epochs < training.record.epochs or state.steps < training.fit.plan.budget:
            since = counted(len(history) - state.best, check)
            print_message(f"Stopped early: no better {judged_by} for {since}.")
        if config.keep == "best":
            print_message(f"Kept {place(kept, config)}, which had the best {judged_by}.")
        for line in _forecast(training):
            print_message(line)
        scores = final_score(training, self._progress)
        if scores:
            for target in scores.targets:
                if target.details.threshold is not None:
                    rule = threshold_rule(target.details)
                    print_message(f"{target_prefix(scores, target)}The model predicts {rule}.")
            (print_message if self._as_json else print_result)(headline(scores))
        print_message(f"Next: {training.folder.command('eval')}")


def _forecast(training: Training) -> Iterator[str]:
    """Yield notes on whether the saved model was refitted, and what it makes of later dates."""
    schema = training.dataset.schema
    if training.dataset.is_refitted:
        yield (
            "The saved model was trained on all rows. The validation scores are from a copy that "
            "was trained without the validation rows."
        )
    if not any(column.type == "date" and column.is_time for column in schema.columns):
        return
    if any(calibration.trend for calibration in training.model.calibrations):
        yield "Past the last date, the model continues one trend for all rows."
    else:
        yield "Past the last date, the model keeps the level that it had then."
    if not schema.problem().classifies:
        yield "If the rows are series, set data.horizon to forecast each from its own history."
