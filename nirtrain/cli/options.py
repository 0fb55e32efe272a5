"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

BackendName = Literal["compiled", "numpy", "cuda"]

ConfigArgument = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="A YAML config.", show_default=False)
]
RunArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[RUN]",
        help="A run folder; by default, the one last trained from this directory.",
        show_default=False,
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a config key, as in lr.base=0.1; repeatable."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
ThreadsOption = Annotated[
    int | None,
    typer.Option(
        "--threads", metavar="N", min=1, max=1024, help="Threads; by default, one for each core."
    ),
]
BackendOption = Annotated[BackendName, typer.Option("--backend", help="The engine to compute on.")]
