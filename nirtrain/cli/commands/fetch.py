from pathlib import Path
from typing import Annotated, Literal

import typer

from nirtrain.display.streams import print_message
from nirtrain.shell import quoted


def command(
    name: Annotated[
        Literal["mnist", "fashion-mnist", "cifar10"],
        typer.Argument(metavar="NAME", help="mnist, fashion-mnist or cifar10.", show_default=False),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to fill; by default data/NAME.")
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Download the same files from this address.")
    ] = None,
) -> None:
    """Download a published data set and check it."""
    from nirtrain.display.progress import TerminalProgress
    from nirtrain.jobs.fetch import fetch

    folder = out or Path("data", name)
    fetched = fetch(name, folder, mirror, TerminalProgress())
    print_message(
        f"Downloaded {name} into {folder}" if fetched else f"{name} is already in {folder}"
    )
    print_message(f"For a config that suits it: nirtrain init {quoted(folder)}")
