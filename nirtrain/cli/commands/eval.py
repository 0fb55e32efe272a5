from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli.options import BackendOption, JsonOption, RunArgument, ThreadsOption
from nirtrain.display.streams import print_json


def command(
    run: RunArgument = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Score this data instead of the run's own.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The labels for an IDX or .npy --data.")
    ] = None,
    min_accuracy: Annotated[
        float | None, typer.Option(metavar="0..1", help="Exit with status 1 below this accuracy.")
    ] = None,
    max_rmse: Annotated[
        float | None, typer.Option(metavar="X", help="Exit with status 1 above this RMSE.")
    ] = None,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Score a run on its test data, or on other data.

    A run with no test data is scored on its validation data, or else on its training data.
    """
    from nirtrain.display.scores import show_scores
    from nirtrain.display.terminal import TerminalProgress
    from nirtrain.jobs.evaluate import Gate, choose_samples, score, source_of
    from nirtrain.jobs.launch import launched_ranks
    from nirtrain.jobs.trained import load_model

    progress = TerminalProgress()
    gate, source = Gate(min_accuracy, max_rmse), source_of(data, labels)
    model = load_model(run, backend, threads, progress, launched_ranks())
    split, samples = choose_samples(model, source, progress)
    gate.check_applies(model, split)
    scores = score(model, split, samples, progress)
    (print_json if as_json else show_scores)(scores)
    gate.check(scores)
