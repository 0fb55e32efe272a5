"""Add your own layer, loss or schedule by decorating one function.

    @plugins.lr_schedule("inverse_sqrt")
    def inverse_sqrt(progress, *, speed: float = 100):
        return (1 + speed * progress) ** -0.5

A config can then say `{type: inverse_sqrt, speed: 50}`. The function's keyword arguments are its
config keys. Import the file that defines it, or pass that file to a command with `--plugin`.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from nirtrain.config.formulas import Formula, LayerFormula, LossFormula, RateFormula, SizeFormula
from nirtrain.plugins.registry import define, refusal

__all__ = ["layer", "loss", "lr_schedule", "minibatch_schedule"]

Function = TypeVar("Function", bound=Callable[..., Any])


def layer(name: str) -> Callable[[Function], Function]:
    """Define a layer. The function takes `(layer, x)`, and returns the layer's output.

    @plugins.layer("scale")
    def scale(layer, x, *, start: float = 1):
        return x * layer.parameter("weight", (x.channels,), start=start)
    """
    return _decorator(LayerFormula, name)


def loss(
    name: str, *, task: Literal["classification", "regression"] = "classification"
) -> Callable[[Function], Function]:
    """Define a loss. The function takes `(outputs, target)`, and returns each sample's loss.

    For classification, `outputs` are logits and `target` is one-hot. For regression, both are
    standardized numbers.

    @plugins.loss("cauchy", task="regression")
    def cauchy(outputs, target):
        return (1 + (outputs - target) ** 2).log()
    """
    return _decorator(LossFormula, name, task=task)


def lr_schedule(name: str) -> Callable[[Function], Function]:
    """Define a rate schedule. The function takes `progress`, and returns a factor on the rate.

    `progress` is the share of the run that is done before a step, from 0 to just under 1.

    @plugins.lr_schedule("quadratic")
    def quadratic(progress):
        return (1 - progress) ** 2
    """
    return _decorator(RateFormula, name)


def minibatch_schedule(name: str) -> Callable[[Function], Function]:
    """Define a minibatch schedule. The function takes `progress`, and returns a factor on the size.

    `progress` is the share of the run that is done before an epoch.

    @plugins.minibatch_schedule("linear")
    def linear(progress, *, final_factor: float):
        return 1 + (final_factor - 1) * progress
    """
    return _decorator(SizeFormula, name)


def _decorator(base: type[Formula], name: str, **settings: str) -> Callable[[Function], Function]:
    if callable(name):
        raise refusal(name, 'the decorator needs a name, as in @plugins.layer("mine")')

    def decorate(function: Function) -> Function:
        define(base, name, function, settings)
        return function

    return decorate
