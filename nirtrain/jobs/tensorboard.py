"""A TensorBoard event file that mirrors metrics.jsonl."""

import io
import time
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

from nirtrain.errors import InputError
from nirtrain.extras import require_extra
from nirtrain.files import append_whole, write_whole, writing
from nirtrain.jobs.train import Listener, Training
from nirtrain.progress import Progress
from nirtrain.schedules.steps import Line

FOLDER = "tensorboard"
NAME = "events.out.tfevents.{}.nirtrain"


class EventLog(Listener):
    """A listener that writes a run's scores as TensorBoard events.

    Each start writes the whole history anew, so that a resume neither skips nor repeats a row. The
    library frames the records, but its file writer is not used: that starts a thread, delays writes
    for two minutes, and puts the host's name in the file's name.
    """

    def __init__(self) -> None:
        require_extra("tensorboard", "writing TensorBoard events", "tensorboard")
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._event = Event
        self._record_writer = RecordWriter

    def started(self, training: Training) -> None:
        folder = training.folder.path / FOLDER
        history = training.history
        self._clock = "step" if training.loaded.config.validate_every else "epoch"
        elapsed = list(accumulate((line["seconds"] for line in history), initial=0.0))
        began = time.time() - elapsed[-1]
        events = [self._event(wall_time=began, file_version="brain.Event:2")]
        events += map(self._scalars, history, (began + seconds for seconds in elapsed[1:]))
        # A new name, since a running TensorBoard would read on from its old place in the file.
        self._path = folder / NAME.format(f"{time.time():.6f}")
        with writing(folder):
            folder.mkdir(exist_ok=True)
            for old in folder.glob(NAME.format("*")):
                old.unlink()
        write_whole(self._path, self._records(events))

    def validated(self, line: Line) -> None:
        append_whole(self._path, self._records([self._scalars(line, time.time())]))

    def _scalars(self, line: Line, wall_time: float) -> Any:
        event = self._event(wall_time=wall_time, step=line[self._clock])
        for key, value in line.items():
            if key == "norms":
                for parameter, measures in value.items():
                    for measure, norm in measures.items():
                        tag = f"{measure}_norm/{parameter}"
                        event.summary.value.add(tag=tag, simple_value=norm)
            elif key != self._clock and value is not None:
                event.summary.value.add(tag=key, simple_value=value)
        return event

    def _records(self, events: Iterable[Any]) -> bytes:
        buffer = io.BytesIO()
        for event in events:
            self._record_writer(buffer).write(event.SerializeToString())
        return buffer.getvalue()


def continued_logs(run: Path, progress: Progress) -> list[Listener]:
    """Return a listener that continues the run's event file, if it has one and can write it."""
    try:
        return [EventLog()] if (run / FOLDER).is_dir() else []
    except InputError as missing:
        progress.say(f"Leaving {run / FOLDER} as it is: {missing}")
        return []
