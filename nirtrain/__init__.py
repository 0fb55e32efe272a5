"""Train neural networks from a YAML file: `nirtrain.train(config)` and `nirtrain.load(folder)`."""

from typing import TYPE_CHECKING, Any

from nirtrain.version import __version__

if TYPE_CHECKING:
    from nirtrain.api import Run, compare, init, load, train

__all__ = ["Run", "__version__", "compare", "init", "load", "train"]


def __getattr__(name: str) -> Any:
    # The API is imported on first use, so that printing the help does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from nirtrain import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
