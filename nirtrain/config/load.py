"""Reading and writing a config."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from nirtrain.config.document import read_file
from nirtrain.config.expected import Expected, expand, read
from nirtrain.config.overrides import apply
from nirtrain.config.root import Config, runs_once
from nirtrain.config.tree import ConfigError, Node, Problem, from_python
from nirtrain.errors import SettingError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config
DISTORTING_LAYERS = (
    "relu",
    "leaky_relu",
    "sigmoid",
    "tanh",
    "gelu",
    "silu",
    "hardswish",
    "dropout",
)


@dataclass(frozen=True)
class LoadedConfig:
    """A valid config. `name` is its file's stem; `notes` are for the user."""

    config: Config
    name: str
    notes: list[str]
    tree: Node

    def holding(self, objects: Mapping[str, Any]) -> "LoadedConfig":
        data = self.config.data.holding(objects)
        return replace(self, config=self.config.model_copy(update={"data": data}))

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Add the file and line to a `SettingError`."""
        try:
            yield
        except SettingError as error:
            place = self.tree.nearest(error.key).place
            raise ConfigError([Problem(place, error.key, error.problem)]) from None


def load_config(
    source: ConfigSource, overrides: Sequence[str] = (), varied: Sequence[str] = ()
) -> LoadedConfig:
    """Read a YAML file or a dict and apply each `KEY=VALUE`; raise all its problems at once.

    `varied` are a sweep's overrides, which apply last.
    """
    problems: list[Problem] = []
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for a file named ~x)
        name = path.stem
        tree, problems = read_file(path)
    else:
        name = "run"
        tree = from_python(source)
    if not isinstance(tree.value, dict):
        found = "is empty" if tree.value is None else "is not a config"
        wanted = "a config has the keys epochs, data and model, and `nirtrain init` writes one"
        raise ConfigError([Problem(tree.place, (), f"{found}; {wanted}")])

    expected = Expected().add(Config)
    tree = expand(tree, expected)
    notes: list[str] = []
    for option, changes in ("--set", overrides), ("--vary", varied):
        for change in changes:
            try:
                tree = apply(tree, option, change, expected, notes)
            except ConfigError as error:
                problems += error.problems
    try:
        config = Config.model_validate(read(tree, expected))
    except ValidationError as failure:
        from nirtrain.config.explain import explain

        problems += explain(failure, tree, expected)
    if problems:
        raise ConfigError(problems)
    if config.folds and config.model.pretrained and not runs_once(config):
        notes.append(
            "folds has no effect when the backbone is fine-tuned or its pictures are augmented, "
            "so one model is trained"
        )
        config = config.model_copy(update={"folds": None})
    if config.precision == "int8" and not runs_once(config):
        notes.append(
            "precision: int8 has no effect when the backbone is fine-tuned or its pictures are "
            "augmented"
        )
    notes += _notes_on_last_layer(config)
    return LoadedConfig(config, name, notes, tree)


def _notes_on_last_layer(config: Config) -> list[str]:
    """Warn of an activation or dropout after the output layer, since cross-entropy needs logits.

    With another loss, a last activation may well be meant.
    """
    position = len(config.model.layers) - 1
    kind = config.model.layers[position].type
    is_cross_entropy = config.loss is None or config.loss.type == "cross_entropy"
    if kind not in DISTORTING_LAYERS or not is_cross_entropy:
        return []
    return [
        f"warning: model.layers.{position}: this {kind} comes after the output layer, where it "
        "distorts the model's outputs and usually costs accuracy. Remove it."
    ]


def dump_config(config: Config) -> str:
    """Return YAML that loads to the same config, from any folder."""
    return dump_values(config.model_dump(mode="json", exclude_none=True))


def dump_values(values: Mapping[str, Any]) -> str:
    return yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100
    )
