from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli.options import ForceOption, RunArgument


def command(
    run: RunArgument = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, model.onnx in the run folder.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Write a run's model as ONNX, with its preprocessing."""
    from nirtrain.display.export import show_export
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.jobs.export.model import export

    show_export(export(run, out, TerminalProgress(), force))
