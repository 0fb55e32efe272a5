"""The commands as one application; errors become messages and exit statuses."""

import io
import os
import pkgutil
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from nirtrain.cli import commands
from nirtrain.cli.plugin_option import with_plugin_option
from nirtrain.display.streams import print_message, print_result
from nirtrain.errors import InputError
from nirtrain.failures import explained
from nirtrain.jobs.launch import is_first_on_host, launched_ranks
from nirtrain.ranks import INDEPENDENT, Ranks
from nirtrain.version import __version__

SHARED_COMMANDS = {"train", "resume", "eval", "sweep"}
"""The commands that all MPI ranks take part in. The first rank runs any other alone."""


def run_app(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        ranks = launched_ranks()
    except InputError as error:
        if is_first_on_host():
            print_message(f"error: {error}")
        else:
            time.sleep(1)  # or the launcher might end the first before it has said why
        return error.exit_status
    if ranks.is_first:
        return _run_on(ranks, arguments)
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        return _run_on(ranks, arguments)


def _run_on(ranks: Ranks, arguments: Sequence[str]) -> int:
    wanted = arguments[0] if arguments else None
    try:
        with ranks.together():
            ranks.require_same({f"were given different commands; {INDEPENDENT}": list(arguments)})
            if ranks.is_first or wanted in SHARED_COMMANDS:
                _invoke(build_app(wanted), arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        known = explained(error)
        if not known:
            raise
        print_message(f"error: {known}")
        return known.exit_status
    return 0


def _invoke(app: typer.Typer, arguments: Sequence[str]) -> None:
    """Run the app, and print its usage errors safely.

    By default, Typer would echo control characters that were typed, and exit even on success.
    """
    try:
        status = app(list(arguments), prog_name="nirtrain", standalone_mode=False)
    except Exception as error:
        if not (hasattr(error, "show") and hasattr(error, "exit_code")):  # its class is private
            raise
        usage = io.StringIO()
        error.show(usage)
        print_message(usage.getvalue().rstrip())
        status = error.exit_code
    if status:
        raise SystemExit(status)


def build_app(wanted: str | None) -> typer.Typer:
    """Build the app with only the `wanted` command, or with all if there is no such command."""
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
        command = import_module(f"{commands.__name__}.{name}").command
        app.command(name)(command if name == "fetch" else with_plugin_option(command))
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
