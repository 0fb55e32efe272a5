"""`--plugin`, which every command that reads a config or a run takes."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

PluginOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin",
        metavar="FILE",
        help="A Python file that defines your own layers, losses or schedules; repeatable.",
    ),
]


def with_plugin_option(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command with a `--plugin` option, whose files are run before it."""

    @wraps(command)
    def extended(*, plugins: list[Path] | None = None, **arguments: Any) -> None:
        from nirtrain.plugins.files import load_files

        load_files(plugins or [])
        command(**arguments)

    signature = inspect.signature(command)
    option = inspect.Parameter(
        "plugins", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=PluginOption
    )
    parameters = [*signature.parameters.values(), option]
    extended.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    extended.__annotations__ = command.__annotations__ | {"plugins": PluginOption}
    return extended
