"""The commands as one application; errors become messages and exit statuses."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from nirtrain import __version__
from nirtrain.cli import commands
from nirtrain.display.streams import print_message, print_result
from nirtrain.errors import NirtrainError


def run_app(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        build_app(arguments[0] if arguments else None)(list(arguments), prog_name="nirtrain")
    except SystemExit as stop:
        return int(stop.code or 0)
    except NirtrainError as error:
        print_message(f"error: {error}")
        return error.exit_status
    except MemoryError:
        print_message("error: out of memory; try a smaller model, or set minibatch.micro")
        return 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print_message(f"error: {place}{error.strerror or error}")
        return 1
    return 0


def build_app(wanted: str | None) -> typer.Typer:
    """Only the wanted command's file is imported, or all of them if it has none."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        app.command(name)(import_module(f"{commands.__name__}.{name}").command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print_result(f"nirtrain {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train neural networks from a YAML file."""
