"""Rewriting a finished run's damaged files from its checkpoint."""

from contextlib import suppress

from nirtrain.errors import InputError
from nirtrain.progress import Progress
from nirtrain.runs.finished import Finish
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.kept import finished_model
from nirtrain.runs.names import CONFIG, METRICS
from nirtrain.runs.writer import RunWriter
from nirtrain.schedules.steps import Line


def repair_model(writer: RunWriter, progress: Progress) -> Finish | None:
    """Rewrite a damaged model.safetensors, and return its `Finish` if the run has one."""
    folder = writer.folder
    try:
        model = finished_model(folder, writer.record)
    except InputError:
        finish = writer.record.finish
        checkpoint = finish and folder.checkpoint_at(finish.steps)
        if finish and checkpoint:
            writer.write_model(checkpoint.snapshot, finish)
            progress.say(f"Rewrote the damaged model of {folder.path} from its checkpoint.")
        elif writer.record.state == "finished":
            raise _beyond_repair(folder, "model") from None
        return finish
    return model.finish if model else None


def repair_history(writer: RunWriter, progress: Progress) -> list[Line]:
    """Return all the lines of a finished run, and rewrite metrics.jsonl if it lacks any."""
    folder = writer.folder

    def is_complete(lines: list[Line]) -> bool:
        return bool(lines) and lines[-1]["step"] == writer.record.finished_steps

    with suppress(InputError):
        history = folder.history()
        if is_complete(history):
            return history
    checkpoint = folder.checkpoint(progress)
    history = checkpoint.snapshot.state.history if checkpoint else []
    if not is_complete(history):
        raise _beyond_repair(folder, METRICS)
    writer.write_history(history)
    progress.say(f"Rewrote the damaged {METRICS} of {folder.path} from its checkpoint.")
    return history


def _beyond_repair(folder: RunFolder, what: str) -> InputError:
    return InputError(
        f"{folder.path}: its {what} and its checkpoint are both damaged; "
        f"train it again from {folder.path / CONFIG}"
    )
