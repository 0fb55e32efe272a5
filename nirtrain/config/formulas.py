"""Config sections that stand for a decorated function: a layer, a loss or a schedule.

`nirtrain.plugins` makes a section from each function. Its keys are the keyword arguments.
"""

import operator
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema

from nirtrain.config.section import BY_TYPE, Section

BUILT_IN_LAYERS = "nirtrain.nn.formulas"
"""The module in which the package defines layers just as a plug-in does."""


class Formula(Section):
    """The base of every section that is made from a function."""

    noun: ClassVar[str]
    """What messages call it, such as "rate schedule"."""

    arguments: ClassVar[tuple[str, ...]]
    """What the function is called with, before its keys."""

    defined: ClassVar[dict[str, type["Formula"]]]
    """The sections of this kind, by their `type`."""

    function: ClassVar[Callable[..., Any]]
    keywords: ClassVar[tuple[str, ...]]
    is_built_in: ClassVar[bool]

    type: str

    @classmethod
    def sections(cls) -> "list[type[Formula]]":  # type: ignore[valid-type]
        """Return the sections of this kind, the built-in ones first."""
        import_module(BUILT_IN_LAYERS)
        return list(cls.defined.values())

    @property
    def keyword_values(self) -> dict[str, Any]:
        """The function's keyword arguments."""
        return {name: getattr(self, name) for name in self.keywords}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the name, and never the code. The other process must define it itself."""
        [base] = self.__class__.__bases__
        return _unpickled, (base, self.model_fields_set, dict(self))


def _unpickled(base: type[Formula], stated: set[str], values: dict[str, Any]) -> Formula:
    base.sections()
    return base.defined[values["type"]].model_construct(stated, **values)


class LayerFormula(Formula):
    noun = "layer"
    arguments = ("layer", "x")
    defined = {}


class LossFormula(Formula):
    noun = "loss"
    arguments = ("outputs", "target")
    defined = {}
    task: ClassVar[str]


class RateFormula(Formula):
    noun = "rate schedule"
    arguments = ("progress",)
    defined = {}


class SizeFormula(Formula):
    noun = "minibatch schedule"
    arguments = ("progress",)
    defined = {}

    lr_scaling: Literal["linear", "sqrt", "none"] = Field(
        default="none", description="How the rate follows the batch size."
    )


class ByTypeWithFormulas:
    """An annotation of a union in which `type` picks the section.

    A kind of `Formula` in the union stands for all the sections of that kind.
    """

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        sections: list[type[Section]] = []
        for member in get_args(source):
            sections += member.sections() if issubclass(member, Formula) else [member]
        union = reduce(operator.or_, sections)
        return handler.generate_schema(Annotated[union, BY_TYPE])


BY_TYPE_WITH_FORMULAS = ByTypeWithFormulas()
