"""The check that an optional group of libraries is installed."""

from importlib.util import find_spec

from nirtrain.errors import InputError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error that says how to install `extra`, unless these modules can be imported."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}; "
            f'in the nirtrain checkout, run: pip install ".[{extra}]"'
        )
