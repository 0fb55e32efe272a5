"""Carrying a run on from its last checkpoint."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from nirtrain.backends import open_backend
from nirtrain.config.load import LoadedConfig
from nirtrain.config.root import MOST_EPOCHS, Config
from nirtrain.config.section import LARGEST_COUNT
from nirtrain.errors import InputError, RunError
from nirtrain.jobs.backbone import frozen_backbone
from nirtrain.jobs.setup import new_fit, same_data
from nirtrain.jobs.tensorboard import continued_logs
from nirtrain.jobs.train import Listener, Training, carry_on
from nirtrain.model.weights import check_fit, read_tensors
from nirtrain.progress import SILENT, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs import latest
from nirtrain.runs.checkpoint import Checkpoint
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.names import CHECKPOINT, CONFIG, MODEL
from nirtrain.runs.record import RunRecord
from nirtrain.runs.settings import changes, deciding_settings
from nirtrain.runs.writer import Onlooker, RunWriter, locked
from nirtrain.schedules.annealing import SPENT
from nirtrain.schedules.notes import place
from nirtrain.schedules.steps import Line
from nirtrain.training.fit import Fit
from nirtrain.training.state import kept_line
from nirtrain.version import __version__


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
    """Train on to `epochs` or `steps` in all, by default the run's own. None if none are left."""
    if epochs is not None and steps is not None:
        raise InputError("give --epochs or --steps, not both")
    with ExitStack() as held:
        if not (found := ranks.from_first(lambda: _open(path, epochs, steps, held, progress))):
            return None
        folder, record, loaded, checkpoint = found
        writer = (RunWriter if ranks.is_first else Onlooker)(folder, loaded.config, record)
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
        if (then := record.versions.get("nirtrain")) != __version__:
            progress.say(f"nirtrain {then} began this run; {__version__} may round differently.")
        if remember and ranks.is_first:
            latest.remember(folder.path)
        settings = deciding_settings(loaded.config)
        writer.update(
            state="unfinished", epochs=total, steps=budget, backend=opened.name, settings=settings
        )
        writer.rewind(checkpoint)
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
) -> tuple[RunFolder, RunRecord, LoadedConfig, Checkpoint | None] | None:
    """Lock the run for as long as `held` lasts, and read it. None if nothing is left to do."""
    folder = RunFolder.find(path, progress)
    held.enter_context(locked(folder))
    record, loaded = folder.record(), folder.config()
    writer = RunWriter(folder, loaded.config, record)
    if record.state == "diverged":
        raise RunError(f"{folder.path}: resuming would end the same way: {record.failure}")
    if record.state == "finished" and _stays_finished(writer, epochs, steps, progress):
        return None
    return folder, record, loaded, _last_checkpoint(writer, progress)


def _stays_finished(
    writer: RunWriter, epochs: int | None, steps: int | None, progress: Progress
) -> bool:
    """Say so if there is nothing to train, and mend any damage to the results."""
    folder, record, config = writer.folder, writer.record, writer.config

    def are_all(lines: list[Line]) -> bool:
        is_whole = lines and lines[-1]["epoch"] == record.finished_epochs
        return bool(is_whole) and record.finished_steps in (None, lines[-1]["step"])

    try:
        history = folder.history()
        read_tensors(folder.path / MODEL)
    except InputError:
        history = []
    if not are_all(history):
        checkpoint = folder.checkpoint(progress)
        if checkpoint is None or not are_all(history := checkpoint.snapshot.state.history):
            raise InputError(
                f"{folder.path}: its results and its checkpoint are both damaged; "
                f"train it again from {folder.path / CONFIG}"
            )
        writer.write_results(checkpoint.snapshot)
        progress.say(f"Rewrote the damaged results of {folder.path} from its checkpoint.")
    last, stopping = history[-1], config.early_stopping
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
    elif edits := changes(checkpoint.settings, writer.config):
        raise folder.edited(edits)
    return checkpoint


def _total_epochs(
    asked: int | None, record: RunRecord, config: Config, checkpoint: Checkpoint | None
) -> int:
    own = config.epochs or record.epochs
    least = max(own, len(checkpoint.snapshot.state.epochs) if checkpoint else 0)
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
            f"--{option} is the total, with the run's own {least:,}: "
            f"give from {least:,} to {most:,}, not {asked:,}"
        )
    return asked


def _require_learning(fit: Fit, folder: RunFolder) -> None:
    """Of a run that has used up its schedule, and is made longer."""
    coming, base = fit.coming_epoch(), fit.plan.config.lr.base
    rate = coming.rates[fit.state.counted - coming.start :].max()
    if rate < SPENT * base:
        advice = "extend it further, or " * fit.plan.stretches + "start a new run"
        raise InputError(
            f"{folder.path}: the added steps would learn next to nothing, at a rate of {rate:.2g} "
            f"where lr.base is {base:.2g}; {advice} with model.weights naming this one"
        )


def _restore(fit: Fit, checkpoint: Checkpoint) -> None:
    snapshot = checkpoint.snapshot
    fresh = fit.snapshot()
    for group in "weights", "optimizer", "average":
        if wanted := getattr(fresh, group):
            check_fit(getattr(snapshot, group), wanted.shapes, checkpoint.path)
    fit.restore(snapshot)
