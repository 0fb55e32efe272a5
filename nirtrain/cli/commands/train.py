from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli.options import (
    BackendOption,
    ConfigArgument,
    JsonOption,
    SetOption,
    ThreadsOption,
    read_config,
)


def command(
    config: ConfigArgument,
    overrides: SetOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="The run folder; by default runs/<config name>-<n>."),
    ] = None,
    as_json: JsonOption = False,
    tensorboard: Annotated[
        bool, typer.Option("--tensorboard", help="Also write TensorBoard events into the run.")
    ] = False,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Train the model that a config describes."""
    loaded = read_config(config, overrides)

    from nirtrain.backends import open_backend
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.display.training import TrainingDisplay
    from nirtrain.jobs.launch import launched_ranks
    from nirtrain.jobs.tensorboard import EventLog
    from nirtrain.jobs.train import train

    progress = TerminalProgress()
    ranks = launched_ranks()
    display = TrainingDisplay(progress, as_json)
    listeners = [display, EventLog()] if tensorboard else [display]
    opened = open_backend(backend, threads or ranks.threads, progress.say)
    training = train(loaded, opened, out=out, progress=progress, listeners=listeners, ranks=ranks)
    display.finished(training)
