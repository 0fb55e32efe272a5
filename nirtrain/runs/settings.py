"""The settings that decide a run, kept apart from config.yaml so that an edit to it shows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nirtrain.config.root import Config
from nirtrain.errors import Key

Settings = dict[str, Any]

SPENT_IN_TRAINING = {
    *("seed", "epochs", "steps", "optimizer", "lr", "minibatch"),
    *("average", "early_stopping", "keep", "validate_every", "measure_norms"),
}
"""Sections that play no part in what given weights predict."""


@dataclass(frozen=True)
class Change:
    key: Key
    was: Any

    @property
    def alters_predictions(self) -> bool:
        return self.key[0] not in SPENT_IN_TRAINING

    def __str__(self) -> str:
        was = "its default" if self.was is None else json.dumps(self.was, ensure_ascii=False)
        return f"{'.'.join(map(str, self.key))} changed from {was}"


def deciding_settings(config: Config, without_defaults: bool = False) -> Settings:
    """Return the config without what may change: where the files are, and how often to save."""
    sources = {"train", "test", "picture_folder"}
    if not isinstance(config.data.validation, int | float):
        sources.add("validation")
    return config.model_dump(
        mode="json",
        exclude={"data": sources, "model": {"weights"}, "checkpoint_seconds": True},
        exclude_defaults=without_defaults,
    )


def changes(settings: Settings, config: Config) -> list[Change]:
    """Return the keys at which `config` would lead to another run than `settings` did."""
    stated = deciding_settings(config, without_defaults=True)
    return list(_changes(settings, deciding_settings(config), stated, ()))


def _changes(old: Any, new: Any, stated: Any, key: Key) -> Iterator[Change]:
    """Yield the differences between two nested settings.

    `stated` is `new` without its defaults. A key that `old` lacks is no change if it is at its
    default, so adding a config key does not lock earlier runs out.
    """
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new, stated = (dict(enumerate(items or ())) for items in (old, new, stated))
    if isinstance(old, dict) and isinstance(new, dict):
        stated = stated or {}
        retyped = old.get("type") != new.get("type")
        for part in ["type"] if retyped else old | stated:
            yield from _changes(old.get(part), new.get(part), stated.get(part), (*key, part))
    elif old != new:
        yield Change(key, old)
