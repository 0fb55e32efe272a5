import io
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from nirtrain.cli.options import BackendOption, ForceOption, ThreadsOption, ThresholdOption
from nirtrain.display.streams import print_message, write


def command(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="[RUN] [PATH]...",
            help="A run folder, by default the one last trained from this directory; then "
            "tables, arrays, pictures or folders of pictures. With none, a forecast is of "
            "the whole horizon.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write to this file: Parquet by its suffix, or else CSV."
        ),
    ] = None,
    force: ForceOption = False,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy a table's column, such as an id; repeatable."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add the confidence and a column per class.")
    ] = False,
    threshold: ThresholdOption = None,
    reasons: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Add the N columns that moved each prediction most."),
    ] = None,
    unfamiliar: Annotated[
        bool, typer.Option("--unfamiliar", help="Flag samples that are unlike the training data.")
    ] = False,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Forecast from these newer actual values."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Say how to read a table, as in data.header=false.",
        ),
    ] = None,
    precision: Annotated[
        Literal["float32", "int8"] | None,
        typer.Option(help="int8 runs a pretrained backbone about twice as fast, less exactly."),
    ] = None,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Predict a class or a value for each row or picture."""
    first = paths[0]
    is_run = (
        any(first.glob("run.json"))
        or any(first.glob("*/run.json"))
        or (len(paths) > 1 and not first.exists())
    )
    run = first if is_run else None
    if is_run:
        paths = paths[1:]

    from nirtrain.display.progress import TerminalProgress
    from nirtrain.jobs.predict.output import check_destination, save, spooled
    from nirtrain.jobs.predict.predictions import predict_rows
    from nirtrain.runs.trained import load_model

    progress = TerminalProgress()
    model = load_model(run, backend, threads, progress, precision=precision)
    model = model.at_threshold(threshold)
    pieces = predict_rows(
        model,
        paths,
        keep or (),
        probabilities,
        overrides or (),
        progress,
        reasons=reasons,
        unfamiliar=unfamiliar,
        history=history,
    )
    if out:
        check_destination(model, [*paths, history] if history else paths, out)
        save(pieces, out, force)
        print_message(f"Wrote {out}")
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    with spooled(pieces) as spool:
        while text := spool.read(2**20):
            write(sys.stdout, text)
