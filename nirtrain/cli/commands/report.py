from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli.options import BackendOption, ForceOption, ThreadsOption
from nirtrain.display.streams import print_message
from nirtrain.extras import require_extra


def command(
    runs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[RUN]...",
            help="Run folders, a folder of them, or a sweep's; by default, the run last trained "
            "from this directory.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="By default, report.html in the one folder named, or else in this directory.",
        ),
    ] = None,
    force: ForceOption = False,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Score one run on this data, not its own.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The labels for an IDX or .npy --data.")
    ] = None,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Write one HTML page about a run, or comparing several."""
    require_extra("report", "report", "matplotlib", "jinja2")

    from nirtrain.display.report.write import write_report
    from nirtrain.display.terminal import TerminalProgress

    written = write_report(
        runs or [], out, force, data, labels, backend, threads, TerminalProgress()
    )
    print_message(f"Wrote {written}")
