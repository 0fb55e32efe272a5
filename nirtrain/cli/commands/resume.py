from typing import Annotated

import typer

from nirtrain.cli.options import BackendName, JsonOption, RunArgument, ThreadsOption


def command(
    run: RunArgument = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="TOTAL", help="Extend the run to this many epochs in all.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="TOTAL", help="Extend the run to this many steps in all.")
    ] = None,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    backend: Annotated[
        BackendName | None, typer.Option(help="The compute back end; by default the run's.")
    ] = None,
) -> None:
    """Continue a run from its last checkpoint, or extend it."""
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.display.training import TrainingDisplay
    from nirtrain.jobs.launch import launched_ranks
    from nirtrain.jobs.resume import resume

    progress = TerminalProgress()
    display = TrainingDisplay(progress, as_json)
    training = resume(
        run,
        epochs=epochs,
        steps=steps,
        backend=backend,
        threads=threads,
        progress=progress,
        listeners=[display],
        ranks=launched_ranks(),
    )
    if training:
        display.finished(training)
