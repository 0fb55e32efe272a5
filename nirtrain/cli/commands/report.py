from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli.options import BackendOption, ForceOption, JsonOption, ThreadsOption
from nirtrain.display.streams import print_json, print_message, print_result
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
    figures: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also write each chart as an SVG, and as a CSV."),
    ] = None,
    target_score: Annotated[
        float | None,
        typer.Option(metavar="X", help="The validation score at which to compare batch sizes."),
    ] = None,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Write one HTML page about a run, or comparing several."""
    require_extra("report", "report", "matplotlib", "jinja2")

    from nirtrain.display.progress import TerminalProgress
    from nirtrain.display.report.page import SIGNATURE
    from nirtrain.display.report.write import build_report, write_figures
    from nirtrain.jobs.destination import Destination, marked
    from nirtrain.jobs.evaluate import source_of
    from nirtrain.jobs.report.facts import find_subject

    progress = TerminalProgress()
    subject = find_subject(runs or [], progress)
    page = Destination(out or subject.default_out, force, marked(SIGNATURE, 4096))
    report = build_report(
        subject, source_of(data, labels), target_score, backend, threads, progress
    )
    files = write_figures(report.charts, figures, force) if figures else []
    page.write(report.page)
    if as_json:
        print_json({"report": str(page.path), "figures": [*map(str, files)], **report.figures})
    elif report.finding:
        print_result(report.finding)
    also = f", and {len(files)} figures in {figures}" if files else ""
    print_message(f"Wrote {page.path}{also}")
