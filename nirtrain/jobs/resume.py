"""Resuming a run from its last checkpoint."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from nirtrain.backends import open_backend
from nirtrain.config.load import LoadedConfig
from nirtrain.config.root import MOST_EPOCHS, Config
from nirtrain.config.section import LARGEST_COUNT
from nirtrain.errors import InputError, RunError
from nirtrain.jobs.backbone import frozen_backbone
from nirtrain.jobs.setup import new_fit, same_data
from nirtrain.jobs.tensorboard import continued_logs
from nirtrain.jobs.train import Listener, Training, carry_on
from nirtrain.model.weights import check_fit
from nirtrain.progress import SILENT, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs import latest
from nirtrain.runs.checkpoint import Checkpoint
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.names import CHECKPOINT
from nirtrain.runs.record import RunRecord
from nirtrain.runs.repair import repair_history, repair_model
from nirtrain.runs.settings import changes, deciding_settings
from nirtrain.runs.writer import Onlooker, RunWriter, locked
from nirtrain.schedules.annealing import SPENT
from nirtrain.schedules.notes import place
from nirtrain.schedules.steps import Line
from nirtrain.training.fit import Fit
from nirtrain.training.state import kept_line
from nirtrain.version import __version__


class _Opened(NamedTuple):
    folder: RunFolder
    record: RunRecord
    loaded: LoadedConfig
    checkpoint: Checkpoint | None
    ends_a_training: bool
    """Whether the checkpoint is the one that the run's finished model came from."""


def resume(
    path: Path | RunFolder | None,
    *,
    epochs: int | None = None,
    steps: int | None = None,
    backend: str | None = None,
    threads: int | None = None,
    progress: Progress = SILENT,
    listeners: Sequence[Listener] = (),
    remember: bool = True,
    ranks: Ranks = ALONE,
) -> Training | None:
    """Train a run on to `epochs` or `steps` in all, by default to the end that it was given.

    Return None if the run is finished and there is nothing more to train.
    """
    if epochs is not None and steps is not None:
        raise InputError("give --epochs or --steps, not both")
    with ExitStack() as held:
        found = ranks.from_first(lambda: _open(path, epochs, steps, held, progress))
        if not found:
            return None
        folder, record, loaded, checkpoint, ends_a_training = found
        writer_type = RunWriter if ranks.is_first else Onlooker
        writer = writer_type(folder, loaded.config, record)
        logs = continued_logs(folder.path, progress) if ranks.is_first else []
        budget = _total_steps(steps, record, loaded.config, checkpoint)
        total = _total_epochs(epochs, record, loaded.config, checkpoint)
        dataset = same_data(folder, loaded, record, progress)
        opened = open_backend(backend or record.backend, threads or ranks.threads, progress.say)
        frozen = frozen_backbone(loaded, dataset, opened, progress, ranks, folder)
        writer.backbone = frozen.weights if frozen else None
        fit = new_fit(
            loaded,
            dataset,
            opened,
            progress,
            from_start=not checkpoint,
            ranks=ranks,
            frozen=frozen,
            steps=budget,
        )
        total = fit.plan.epochs if steps else total
        fit.plan.extend(total)
        if checkpoint:
            _restore(fit, checkpoint)
        if record.state == "finished":
            _require_learning(fit, folder)
        began_with = record.versions.get("nirtrain")
        if began_with != __version__:
            progress.say(
                f"nirtrain {began_with} began this run; {__version__} may round differently."
            )
        if remember and ranks.is_first:
            latest.remember(folder.path)
        settings = deciding_settings(loaded.config)
        writer.update(
            state="unfinished", epochs=total, steps=budget, backend=opened.name, settings=settings
        )
        writer.rewind(checkpoint)
        if checkpoint and ends_a_training:
            writer.set_aside(checkpoint)
        del found, checkpoint  # a second copy of the weights and of the optimizer's state
        training = Training(loaded, dataset, fit, writer, frozen)
        carry_on(training, progress, [*listeners, *logs])
    return training


def _open(
    path: Path | RunFolder | None,
    epochs: int | None,
    steps: int | None,
    held: ExitStack,
    progress: Progress,
) -> _Opened | None:
    """Lock the run until `held` closes, and read it. Return None if nothing is left to train."""
    folder = RunFolder.find(path, progress)
    held.enter_context(locked(folder))
    record = folder.record()
    loaded = folder.config()
    writer = RunWriter(folder, loaded.config, record)
    finish = repair_model(writer, progress)
    if record.state == "diverged":
        raise RunError(f"{folder.path}: resuming would end the same way: {record.failure}")
    if record.state == "finished":
        history = repair_history(writer, progress)
        if _stays_finished(writer, history, epochs, steps, progress):
            return None
    checkpoint = _last_checkpoint(writer, progress)
    ends_a_training = record.state == "finished" or bool(
        finish and checkpoint and checkpoint.is_at(finish.steps)
    )
    return _Opened(folder, record, loaded, checkpoint, ends_a_training)


def _stays_finished(
    writer: RunWriter,
    history: list[Line],
    epochs: int | None,
    steps: int | None,
    progress: Progress,
) -> bool:
    """Return whether a finished run has nothing more to train, and if so say why."""
    folder = writer.folder
    config = writer.config
    stopping = config.early_stopping
    last = history[-1]
    if stopping and kept_line(history, "best", config.metric) in history[: -stopping.patience]:
        progress.say(f"{folder.path} is finished: it stopped early, after {place(last, config)}.")
    elif epochs in (None, last["epoch"]) and steps in (None, last["step"]):
        unit, most = ("step", LARGEST_COUNT) if config.steps else ("epoch", MOST_EPOCHS)
        more = f"{folder.command('resume')} --{unit}s {min(2 * last[unit], most)}"
        progress.say(f"{folder.path} is finished, after {unit} {last[unit]}. To extend it: {more}")
    else:
        return False
    return True


def _last_checkpoint(writer: RunWriter, progress: Progress) -> Checkpoint | None:
    folder = writer.folder
    checkpoint = folder.checkpoint(progress)
    if checkpoint is None and writer.record.kept_epoch:
        raise InputError(
            f"{folder.path / CHECKPOINT}: missing or damaged, so the run cannot be extended; "
            "start a new run, with model.weights naming this one"
        )
    if checkpoint is None:
        progress.say(f"{folder.path} has no checkpoint to use, so it starts from the beginning.")
        return None
    edits = changes(checkpoint.settings, writer.config)
    if edits:
        raise folder.edited(edits)
    return checkpoint


def _total_epochs(
    asked: int | None, record: RunRecord, config: Config, checkpoint: Checkpoint | None
) -> int:
    begun = len(checkpoint.snapshot.state.epochs) if checkpoint else 0
    least = max(config.epochs or record.epochs, begun)
    if asked is None:
        return max(record.epochs, least)
    return _within("epochs", asked, least, MOST_EPOCHS)


def _total_steps(
    asked: int | None, record: RunRecord, config: Config, checkpoint: Checkpoint | None
) -> int | None:
    if asked is None:
        return record.steps
    if not config.steps:
        raise InputError("this run counts epochs, not steps; extend it with --epochs")
    taken = [member.steps for member in checkpoint.snapshot.state.members] if checkpoint else []
    return _within("steps", asked, max([record.steps or config.steps, *taken]), LARGEST_COUNT)


def _within(option: str, asked: int, least: int, most: int) -> int:
    if not least <= asked <= most:
        raise InputError(
            f"--{option} is the total, which includes the {least:,} that the run has already: "
            f"give from {least:,} to {most:,}, not {asked:,}"
        )
    return asked


def _require_learning(fit: Fit, folder: RunFolder) -> None:
    """Refuse an extension if the schedule has brought the rate down to almost nothing."""
    coming = fit.coming_epoch()
    base = fit.plan.config.lr.base
    rate = coming.rates[fit.state.counted - coming.start :].max()
    if rate < SPENT * base:
        advice = (
            "extend it further, or start a new run" if fit.plan.stretches else "start a new run"
        )
        raise InputError(
            f"{folder.path}: the added steps would learn almost nothing, at a rate of {rate:.2g} "
            f"where lr.base is {base:.2g}; {advice} with model.weights naming this one"
        )


def _restore(fit: Fit, checkpoint: Checkpoint) -> None:
    snapshot = checkpoint.snapshot
    fresh = fit.snapshot()
    for group in "weights", "optimizer", "average":
        wanted = getattr(fresh, group)
        if wanted:
            check_fit(getattr(snapshot, group), wanted.shapes, checkpoint.path)
    fit.restore(snapshot)
