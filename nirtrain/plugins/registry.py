"""Turns a function into a config section, and makes the config accept it."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import create_model

from nirtrain.config.formulas import (
    BUILT_IN_LAYERS,
    Formula,
    LayerFormula,
    LossFormula,
    RateFormula,
    SizeFormula,
)
from nirtrain.errors import InputError
from nirtrain.plugins.blame import place_of
from nirtrain.plugins.keys import fields_of

NAME = re.compile(r"[a-z][a-z0-9_]*")
TASKS = "classification", "regression"
KINDS: tuple[type[Formula], ...] = LayerFormula, LossFormula, RateFormula, SizeFormula


def define(
    base: type[Formula], name: str, function: Callable[..., Any], settings: Mapping[str, str]
) -> None:
    """Add a section of the kind `base`. A later function replaces an earlier one of its name."""
    if not inspect.isfunction(inspect.unwrap(function)):
        raise InputError(f'the {base.noun} "{name}" must be a function, written with `def`')
    is_built_in = function.__module__ == BUILT_IN_LAYERS
    if not is_built_in:
        _check_name(base, name, function)
    if settings.get("task", TASKS[0]) not in TASKS:
        raise refusal(function, 'task must be "classification" or "regression"')
    try:
        fields: dict[str, Any] = fields_of(function, base)
    except TypeError as error:
        raise refusal(function, str(error)) from None
    title = f"{name} {base.noun}".title().replace("_", "").replace(" ", "")
    summary = inspect.getdoc(function) or f"The {base.noun} {name}."
    type_key: dict[str, Any] = {"type": (Literal[name], name)}
    section = create_model(title, __base__=base, __doc__=summary, **type_key, **fields)
    section.function = function
    section.keywords = tuple(fields)
    section.is_built_in = is_built_in
    for setting, value in settings.items():
        setattr(section, setting, value)
    base.defined[name] = section
    if not is_built_in:
        refresh_config()


def refusal(function: Callable[..., Any], problem: str) -> InputError:
    """Return the error for a function that cannot be a plug-in."""
    return InputError(f"{place_of(function)}: {problem}")


def refresh_config() -> None:
    """Make the config's models follow the sections that are defined now."""
    # The built-in layers are defined while the config's modules are in use, and need none of this.
    from nirtrain.config import expected, lr, minibatch, model, root

    expected.keys_of.cache_clear()
    inner_first = model.ResidualConfig, model.ModelConfig, lr.LrConfig, minibatch.MinibatchConfig
    for section in *inner_first, root.Config:
        if section.__pydantic_complete__:
            section.model_rebuild(force=True)


def _check_name(base: type[Formula], name: str, function: Callable[..., Any]) -> None:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        problem = f"{name!r} cannot be a name; use small letters, digits and underscores"
        raise refusal(function, problem)
    if name in _built_in_names(base):
        raise refusal(function, f'"{name}" is a built-in {base.noun}; choose another name')


def _built_in_names(base: type[Formula]) -> set[str]:
    from nirtrain.config import expected, loss, lr, minibatch, model

    unions = model.LayerConfig, loss.LossConfig, lr.AnnealingConfig, minibatch.SizeScheduleConfig
    types = expected.Expected().add(unions[KINDS.index(base)]).types
    from_plugins = {name for name, section in base.defined.items() if not section.is_built_in}
    return types.keys() - from_plugins
