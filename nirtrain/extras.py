"""The check that an optional group of libraries is installed."""

from importlib.util import find_spec

from nirtrain.errors import InputError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose`, with an install hint, unless these top-level modules can be imported."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}; "
            f'in the nirtrain checkout, run: pip install ".[{extra}]"'
        )
