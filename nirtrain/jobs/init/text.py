"""Writing a first config as YAML, with comments that give the reasons for its settings."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from nirtrain.config.data import ArrayPair, DataConfig
from nirtrain.data.dataset import Dataset
from nirtrain.data.read.sources import included_splits
from nirtrain.data.schema import Schema
from nirtrain.jobs.init.recipe import Recipe


def config_text(
    data: DataConfig,
    reasons: dict[str, list[str]],
    dataset: Dataset,
    recipe: Recipe,
    folds: int | None,
    out: Path,
) -> str:
    """Return the YAML for a file at `out`. `reasons` says why each guessed key is there."""
    schema = dataset.schema
    lines = [f"epochs: {recipe.epochs}", "data:"]
    if folds:
        why = f"train {folds} networks, each leaving out some rows, and average them"
        if dataset.is_refitted:
            why = f"train {folds} networks and average them"
        lines.insert(1, _remark(f"folds: {folds}", why))
    stated = {
        key: value
        for key, value in data
        if value != DataConfig.model_fields[key].get_default(call_default_factory=True)
    }
    for key, value in stated.items():
        if key != "task" and not isinstance(value, float):
            lines += _entry(key, value, out.resolve().parent)
            lines[-1] = _remark(lines[-1], "; ".join(reasons.get(key, ())))
    if (len(schema.heads) == 1 or data.task) and not schema.history:
        task = data.task or schema.targets[0].task
        lines.append(_remark(f"  task: {task}", _task_remark(data, schema)))
    if not dataset.test:
        lines.append(_remark("  # test: PATH", "data to score once training ends"))
    is_share = isinstance(data.validation, float) and "validation" not in included_splits(
        data.train
    )
    is_backtest = (
        schema.history and data.validation == DataConfig.model_fields["validation"].default
    )
    if is_share and not is_backtest and not (folds and data.time is None):
        lines.append(
            _remark(f"  validation: {data.validation}", "the share of samples to validate on")
        )
    lines += [
        _remark(f"  {line}", why)
        for line, why in recipe.data
        if line.partition(":")[0] not in stated
    ]
    lines += ["model:", *(_remark(f"  {line}", why) for line, why in recipe.model)]
    lines += ["  layers:", *(f"    - {layer}" for layer in recipe.layers)]
    lines.append(_remark("    - dense", "the output layer; its size comes from the data"))
    lines += [_remark(line, why) for line, why in recipe.training]
    if dataset.validation and not schema.history:
        lines.append(_remark("keep: best", "the epoch with the lowest validation loss"))
    title = "# Written by `nirtrain init`. `nirtrain plan` shows what it will do."
    return "\n".join([title, *lines, ""])


def _task_remark(data: DataConfig, schema: Schema) -> str:
    """Return the comment beside `task`: the other task if it could apply, or the class count."""
    if len(schema.heads) > 1 or not (schema.classes or schema.columns):
        return ""
    if not schema.classes:
        return "or classification"
    is_numeric = all(re.fullmatch(r"-?[\d.]+", name) for name in schema.classes)
    if is_numeric and (schema.columns or data.pictures):
        return "or regression"
    return f"{len(schema.classes)} classes"


def _entry(key: str, value: Any, folder: Path) -> list[str]:
    if isinstance(value, ArrayPair):
        return [f"  {key}:", *(f"    {name}: {_path(path, folder)}" for name, path in value)]
    if isinstance(value, list) and isinstance(value[0], Path):
        return [f"  {key}:", *(f"    - {_path(path, folder)}" for path in value)]
    return [f"  {key}: {_path(value, folder) if isinstance(value, Path) else _yaml(value)}"]


def _path(path: Path, folder: Path) -> str:
    """Return a path as YAML. It is relative if the data is near, so that both can move."""
    path = path.parent.resolve() / path.name
    near = path.is_relative_to(folder) or (
        path.is_relative_to(folder.parent) and len(folder.parents) > 2
    )
    text = Path(os.path.relpath(path, folder) if near else path).as_posix()
    return _yaml(f"./{text}" if text.startswith("~") else text)


def _yaml(value: Any) -> str:
    if isinstance(value, str) and not (value.isprintable() and re.match(r"[^\W\d]|[./]\D", value)):
        return json.dumps(value, ensure_ascii=not value.isprintable())
    plain = value.model_dump(exclude_defaults=True) if hasattr(value, "model_dump") else value
    return yaml.safe_dump([plain], default_flow_style=True, allow_unicode=True, width=10**6)[1:-2]


def _remark(line: str, remark: str) -> str:
    return f"{line:<30}  # {remark}" if remark else line
