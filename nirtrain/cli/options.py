"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nirtrain.display.streams import print_message
from nirtrain.jobs.launch import MOST_THREADS

if TYPE_CHECKING:
    from nirtrain.config.load import LoadedConfig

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
ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite the output file if it exists.")
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(metavar="0..1", help="Predict the positive class at this probability or above."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
ThreadsOption = Annotated[
    int | None,
    typer.Option(
        "--threads",
        metavar="N",
        min=1,
        max=MOST_THREADS,
        help="Threads; by default, one for each core.",
    ),
]
BackendOption = Annotated[BackendName, typer.Option("--backend", help="The compute back end.")]


def read_config(path: Path, overrides: list[str] | None) -> "LoadedConfig":
    """Load a config. Call this before importing a job, so that a mistake is reported at once."""
    from nirtrain.config.load import load_config

    loaded = load_config(path, overrides or ())
    for note in loaded.notes:
        print_message(note)
    return loaded
