from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli.options import BackendOption, JsonOption, RunArgument, ThreadsOption
from nirtrain.display.streams import print_json


def command(
    run: RunArgument = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Shuffle this data instead of the run's own."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The labels for an IDX or .npy --data.")
    ] = None,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Show which columns a run relies on.

    Each is shuffled in turn, in the data that eval would score, to see how far the loss rises.
    For the reasons behind one row's prediction, use predict --reasons.
    """
    from nirtrain.display.importance import show_importance
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.jobs.evaluate import choose_samples, source_of
    from nirtrain.jobs.explain import explain, require_columns
    from nirtrain.runs.trained import load_model

    progress = TerminalProgress()
    source = source_of(data, labels)
    model = load_model(run, backend, threads, progress)
    require_columns(model)
    explained = explain(model, *choose_samples(model, source, progress), progress)
    (print_json if as_json else show_importance)(explained)
