from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli.options import BackendOption, JsonOption, SetOption, ThreadsOption
from nirtrain.display.streams import print_json, print_message


def command(
    configs: Annotated[
        list[Path], typer.Argument(metavar="CONFIG...", help="YAML configs.", show_default=False)
    ],
    varied: Annotated[
        list[str] | None,
        typer.Option(
            "--vary", metavar="KEY=A,B,C", help="Values to try, read as a YAML list; repeatable."
        ),
    ] = None,
    overrides: SetOption = None,
    seeds: Annotated[
        int, typer.Option(metavar="N", min=1, help="Train each setting with this many seeds.")
    ] = 1,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The sweep's folder; by default sweeps/<config name>."),
    ] = None,
    test: Annotated[
        bool, typer.Option("--test", help="Also score each setting on the test data.")
    ] = False,
    as_json: JsonOption = False,
    threads: ThreadsOption = None,
    backend: BackendOption = "compiled",
) -> None:
    """Train each config over a grid of settings, and rank the results."""
    from nirtrain.jobs.sweep.grid import Candidate, build_grid

    grid = build_grid(configs, varied or [], overrides or [], seeds)
    notes = (note for point in grid if isinstance(point, Candidate) for note in point.loaded.notes)
    for note in dict.fromkeys(notes):
        print_message(note)

    from nirtrain.display.progress import TerminalProgress
    from nirtrain.display.sweep import show_ranking
    from nirtrain.jobs.launch import launched_ranks
    from nirtrain.jobs.sweep.search import sweep

    folder = out or Path("sweeps", configs[0].stem)
    progress = TerminalProgress()
    ranks = launched_ranks()
    ranking = sweep(grid, seeds, folder, backend, threads, progress, ranks, test)
    if as_json:
        print_json({"folder": str(folder), **ranking.model_dump()})
    else:
        show_ranking(ranking, folder)
    if ranking.rows[0].mean is None:
        raise typer.Exit(1)
