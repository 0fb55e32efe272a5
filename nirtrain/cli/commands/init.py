from pathlib import Path
from typing import Annotated, Literal

import typer

from nirtrain.cli.options import ForceOption
from nirtrain.display.streams import print_message
from nirtrain.shell import quoted


def command(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PATH]",
            help="A table, an array file, or a folder of pictures or of arrays.",
            show_default=False,
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A table's column to predict: a name or a position."),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        typer.Option(help="By default, inferred from the target."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The labels for an IDX or .npy PATH.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Data to score once training has ended.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set a data key, as in data.header=false."),
    ] = None,
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Use no pretrained backbone for photographs.")
    ] = False,
    example: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Unpack a bundled example, such as tiny-mnist, instead."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The config; by default named after PATH.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Write a config that suits your data, or unpack an example."""
    from nirtrain.errors import InputError
    from nirtrain.jobs.destination import Destination
    from nirtrain.jobs.init.example import example_names, unpack_example

    fetch = None
    if example and not (path or target or task or labels or test or overrides):
        out = out or Path(f"{example}.yaml")
        fetch = unpack_example(example, Destination(out, force))
    elif path and not example:
        from nirtrain.display.progress import TerminalProgress
        from nirtrain.display.summary import summary
        from nirtrain.display.terminal import show_message
        from nirtrain.jobs.init.config import Request, default_config_path, sources_at, write_config

        out = out or default_config_path(path)
        data = sources_at(path, labels, test, task)
        request = Request(target or (), overrides or (), from_scratch)
        dataset = write_config(data, request, Destination(out, force), TerminalProgress())
        show_message(summary(dataset))
    else:
        raise InputError(
            "give either the PATH of your data, or --example with one of these: "
            + ", ".join(example_names())
        )
    print_message(f"Wrote {out}")
    train = f"nirtrain train {quoted(out)}"
    # Two lines, since Windows PowerShell has no `&&`.
    print_message(f"Next: {fetch}\nThen: {train}" if fetch else f"Next: {train}")
