"""Config keys from a function's keyword arguments."""

import inspect
from collections.abc import Callable
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import Field

from nirtrain.config.formulas import Formula

SCALARS = (bool, int, float, str)
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def fields_of(function: Callable[..., Any], base: type[Formula]) -> dict[str, tuple[Any, Any]]:
    """Return the annotation and the default of each key. A `TypeError` says what is unusable."""
    parameters = list(inspect.signature(function).parameters.values())
    count = len(base.arguments)
    if sum(parameter.kind in POSITIONAL for parameter in parameters[:count]) < count:
        raise TypeError(f"a {base.noun} takes ({', '.join(base.arguments)}), and then its keys")
    fields = {}
    for parameter in parameters[count:]:
        _check_name(parameter, base)
        annotation = _annotation(parameter, function)
        _check_annotation(parameter, annotation)
        # A description in the function's annotation comes later, and replaces this one.
        general = Field(description=f"An argument of {function.__name__}.", validate_default=True)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[parameter.name] = _with_first(general, annotation), default
    return fields


def _with_first(setting: object, annotation: Any) -> Any:
    parts = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    return Annotated[parts[0], setting, *parts[1:]]


def _check_name(parameter: inspect.Parameter, base: type[Formula]) -> None:
    name = parameter.name
    if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
        raise TypeError(f"`{parameter}` cannot be a config key; give each key a keyword argument")
    is_taken = name in base.model_fields or name in base.__class_vars__ or hasattr(base, name)
    if is_taken or name.startswith(("_", "model_")):
        raise TypeError(f"`{name}` cannot be the name of a config key; rename the argument")


def _annotation(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Return the argument's type. With no annotation, it follows from the default."""
    if parameter.annotation is not parameter.empty:
        # Only the keys' annotations are evaluated, as the others may exist for type checkers alone.
        holder = SimpleNamespace(__annotations__={"key": parameter.annotation})
        names = inspect.unwrap(function).__globals__
        try:
            return get_type_hints(holder, names, include_extras=True)["key"]
        except NameError as error:
            raise TypeError(f"in the annotation of `{parameter.name}`, {error}") from None
    default = parameter.default
    if default is None:
        return int | float | None
    if default is parameter.empty or type(default) is int:
        return int | float
    return type(default)


def _check_annotation(parameter: inspect.Parameter, annotation: Any) -> None:
    forms = _forms(annotation)
    if not forms <= {*SCALARS, NoneType}:
        raise TypeError(
            f"a config cannot give `{parameter.name}` a value of its type; annotate it as "
            "float, int, bool, str, a Literal of words, or a list such as list[float]"
        )
    # A run's config leaves out what is null, so null must mean the default.
    if NoneType in forms and parameter.default is not None:
        raise TypeError(f"`{parameter.name}` may be None, so its default must be None")


def _forms(annotation: Any) -> set[object]:
    """Return the types of the single values that an annotation is made of."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return _forms(arguments[0])
    if origin is Literal and all(isinstance(word, str) for word in arguments):
        return {str}
    if origin in (Union, UnionType, list) and arguments:
        return set().union(*map(_forms, arguments))
    return {annotation}
