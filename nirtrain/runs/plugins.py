"""The plug-ins that a run needs. The run keeps their names and checksums, and never their code."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from nirtrain.config.formulas import Formula, LayerFormula, LossFormula, RateFormula, SizeFormula
from nirtrain.config.root import Config
from nirtrain.data.samples import Problem
from nirtrain.errors import InputError, Key
from nirtrain.graph.digest import digest
from nirtrain.graph.value import field_of
from nirtrain.nn.blocks import every_layer, outputs_alone
from nirtrain.nn.loss import choose_loss, formula_losses
from nirtrain.nn.network import Network
from nirtrain.plugins.blame import file_of, place_of
from nirtrain.plugins.registry import KINDS
from nirtrain.schedules import formulas as schedules
from nirtrain.shell import quoted


@dataclass(frozen=True, config=ConfigDict(defer_build=True))
class Plugin:
    kind: str
    name: str
    file: str
    """The name of the file that defined it. It is only ever shown."""

    checksum: str
    """A checksum of what the function computes, which a comment or a move does not change."""


def used_plugins(config: Config, problem: Problem) -> tuple[Plugin, ...]:
    """Return the plug-ins that a config names, as they are defined now."""
    plugins = []
    for formula, checksum in _checksums(config, problem):
        file = Path(file_of(type(formula).function)).name
        plugins.append(Plugin(formula.noun, formula.type, file, checksum))
    return tuple(plugins)


def require_repeatable(config: Config, problem: Problem) -> None:
    """Refuse a plug-in that computes something else each time that it is called."""
    both = zip(_checksums(config, problem), _checksums(config, problem), strict=True)
    for (formula, first), (_, second) in both:
        if first != second:
            raise InputError(
                f'{place_of(type(formula).function)}: the {formula.noun} "{formula.type}" '
                "computes something else each time that it is called, so its run could not be "
                "used again; keep no state in it, and give any random generator a fixed seed"
            )


def require_defined(plugins: Sequence[Plugin], run: Path) -> None:
    """Refuse a run whose plug-ins are not all loaded."""
    missing = [plugin for plugin in plugins if _section(plugin) is None]
    if not missing:
        return
    names = ", ".join(f'the {plugin.kind} "{plugin.name}"' for plugin in missing)
    files = dict.fromkeys(Path(plugin.file).name for plugin in missing)
    options = " ".join(f"--plugin {quoted(Path(file))}" for file in files)
    raise InputError(
        f"{run}: needs plug-ins that are not loaded: {names}; "
        f"add {options}, or in Python import that first"
    )


def require_unchanged(
    plugins: Sequence[Plugin], config: Config, problem: Problem, run: Path
) -> None:
    """Refuse a run whose plug-ins now compute something else than they did in training."""
    now = {(each.kind, each.name): each.checksum for each in used_plugins(config, problem)}
    for plugin in plugins:
        section = _section(plugin)
        # A plug-in that an edited config no longer names is reported as that edit.
        if section and now.get((plugin.kind, plugin.name), plugin.checksum) != plugin.checksum:
            raise InputError(
                f'{run}: the formula of the {plugin.kind} "{plugin.name}" '
                f"({place_of(section.function)}) has changed since this run was trained; "
                "restore it and give the new formula another name, or train again"
            )


def _section(plugin: Plugin) -> type[Formula] | None:
    kinds = {base.noun: base.defined for base in KINDS}
    return kinds.get(plugin.kind, {}).get(plugin.name)


def _checksums(config: Config, problem: Problem) -> Iterator[tuple[Formula, str]]:
    yield from _layer_checksums(config, problem)
    if isinstance(config.loss, LossFormula):
        heads = choose_loss(config.loss, problem).heads
        sizes = sorted({head.outputs for head in heads if head.loss == config.loss})
        losses = []
        for size in sizes:
            outputs = field_of("outputs", (1, 1, size))
            target = field_of("target", (1, 1, size))
            losses.append(formula_losses(config.loss, outputs, target))
        yield config.loss, digest(losses)
    for schedule in config.lr.schedule, config.minibatch.schedule:
        if isinstance(schedule, RateFormula | SizeFormula):
            yield schedule, schedules.digest(schedule)


def _layer_checksums(config: Config, problem: Problem) -> Iterator[tuple[Formula, str]]:
    """Yield one checksum for each name, over all the layers that have it."""
    by_name: dict[str, dict[Key, LayerFormula]] = {}
    for key, layer in every_layer(config.model.layers):
        if isinstance(layer, LayerFormula) and not layer.is_built_in:
            by_name.setdefault(layer.type, {})[key] = layer
    if not by_name:
        return
    network = Network(config.model, choose_loss(config.loss, problem))
    traced = {layer.key: layer for layer in network.layers}
    for formulas in by_name.values():
        outputs = []
        for key, formula in formulas.items():
            outputs += outputs_alone(traced[key], formula)
        yield formula, digest(outputs)
