"""Fitting a schema to the training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import DataConfig
from nirtrain.data.examples import Examples, Input
from nirtrain.data.kinds.base import LEFT_OUT, Fitting, Supervision
from nirtrain.data.kinds.protocol import ColumnKind
from nirtrain.data.kinds.tensor import Tensor, no_pictures
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.base import Target, by_target
from nirtrain.data.threads import each
from nirtrain.errors import InputError, SettingError


def fit_schema(
    examples: Examples, fitting: Fitting, earlier: Schema | None, not_held_out: NDArray[np.int64]
) -> tuple[Schema, Examples, list[tuple[str, str]]]:
    """Return the schema, the examples with only the inputs that it reads, and the columns' summary.

    If an `earlier` run's schema is given, its inputs are kept, and only the targets are fitted. A
    kind of column that learns from labels sees only the rows in `not_held_out`, even under `refit`.
    """
    config = fitting.config
    table = examples.table
    earlier_targets = {target.name: target for target in earlier.targets} if earlier else {}
    targets = [
        target.fit(labels, examples.weights, fitting, earlier_targets.get(target.name))
        for target, labels in by_target(examples.targets, examples.labels)
    ]
    _check_positive(targets, config)
    if earlier:
        names = list(dict.fromkeys([*earlier.names, *(target.name for target in targets)]))
        schema = earlier.model_copy(update={"targets": targets, "names": names})
        if examples.forecasts:
            schema = schema.with_history(examples.forecasts.history)
        return _checked(schema, config), examples, []
    if fitting.backbone and not examples.tensor:
        raise no_pictures("no images")
    fitting = replace(fitting, time=_time_column(examples))
    if any(_learns_from_labels(parsed) for parsed in examples.inputs):
        fitting = replace(fitting, supervision=_supervision(examples, targets, not_held_out))

    def fit(parsed: Input) -> Input:
        return parsed.kind.fit(parsed.values, fitting) if parsed.kind else parsed

    fitted = each(fit, examples.inputs, len(fitting.rows))
    has_columns = table.has_cells and len(fitted) > bool(examples.tensor)
    columns = _summary(examples, fitted) if has_columns else []
    used = [at for at, parsed in enumerate(fitted) if parsed.kind]
    if not used:
        reasons = "; ".join(f'"{name}" is {text}' for name, text in columns[:8])
        raise InputError(
            f"{table.origin}: no column is left to learn from ({reasons}); add columns, "
            "or list some under data.text or data.categorical"
        )
    kinds = [parsed.kind for parsed in fitted if parsed.kind]
    schema = Schema(
        tensor=kinds[0] if isinstance(kinds[0], Tensor) else None,
        columns=[kind for kind in kinds if not isinstance(kind, Tensor)],
        targets=targets,
        names=table.names,
        named=table.named,
        encoding=None if table.encoding.lower().startswith("utf") else table.encoding,
    )
    frame = replace(examples.frame, columns=[examples.frame.columns[at] for at in used])
    return (
        _checked(schema, config),
        replace(examples, frame=frame, inputs=[fitted[at] for at in used]),
        columns,
    )


def _check_positive(targets: Sequence[Target], config: DataConfig) -> None:
    """Refuse a `data.positive` that names no class of a target with two classes."""
    heads = [(target, head) for target in targets for head in target.heads if not head.is_tag]
    if config.positive is None or any(head.stated_positive is not None for _, head in heads):
        return
    pairs = [target.classes or [] for target, head in heads if head.classes == 2]
    if not pairs:
        raise SettingError(("data", "positive"), "needs a target of two classes; remove it")
    choices = " or ".join(f'"{name}"' for name in pairs[0])
    raise SettingError(("data", "positive"), f"is not a class of the target; write {choices}")


def _time_column(examples: Examples) -> str | None:
    at = examples.roles.others.get("time")
    return None if at is None or examples.tensor else examples.table.names[at]


def _learns_from_labels(parsed: Input) -> bool:
    return isinstance(parsed.kind, ColumnKind) and parsed.kind.learns_from_labels


def _supervision(
    examples: Examples, targets: Sequence[Target], rows: NDArray[np.int64]
) -> Supervision:
    pairs = by_target(targets, [labels[rows] for labels in examples.labels])
    return Supervision(
        rows=rows,
        labels=[encoded for target, labels in pairs for encoded in target.encode(labels)],
        classes=[head.classes for target in targets for head in target.heads],
        weights=np.ones(len(rows)) if examples.weights is None else examples.weights[rows],
        groups=examples.copies.groups[rows],
    )


def _summary(examples: Examples, fitted: list[Input]) -> list[tuple[str, str]]:
    roles = examples.roles
    texts = {
        at: LEFT_OUT + ("in data.ignore" if key == "ignore" else f"it is data.{key}")
        for at, key in roles.listed.items()
    }
    texts |= dict.fromkeys(roles.targets, "a target" if len(roles.targets) > 1 else "the target")
    texts |= {at: parsed.summary for at, parsed in zip(roles.inputs, fitted, strict=True)}
    return [(examples.table.names[at], texts[at]) for at in sorted(texts)]


def _checked(schema: Schema, config: DataConfig) -> Schema:
    """Return the schema, or refuse a `data.augment` that does not suit its inputs."""
    side = min(schema.shape[:2])
    for key, amount in config.augment:
        if amount and not schema.is_image:
            raise SettingError(("data", "augment", key), "applies only to images; remove it")
        if amount and key != "flip" and amount >= side:
            raise SettingError(
                ("data", "augment", key),
                f"{amount} pixels would blank an image whose side is {side}; use fewer",
            )
    return schema
