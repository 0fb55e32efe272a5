"""A sweep's grid: every config with every combination of values, checked before any training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path

from nirtrain.config.load import LoadedConfig, load_config
from nirtrain.config.overrides import split_key, split_values
from nirtrain.config.tree import ConfigError, Place, Problem, shortened
from nirtrain.errors import InputError

MOST_TRIALS = 10_000


@dataclass(frozen=True)
class Point:
    """A config with one value from each axis: a row of the ranking."""

    name: str
    settings: dict[str, str]

    def label(self, named: bool) -> str:
        words = [f"{key}={value}" for key, value in self.settings.items()]
        return " ".join([self.name, *words] if named or not words else words)


@dataclass(frozen=True)
class Invalid(Point):
    error: ConfigError


@dataclass(frozen=True)
class Candidate(Point):
    """A point whose config is valid."""

    loaded: LoadedConfig

    def seeded(self, seeds: int) -> list[LoadedConfig]:
        """Return the config with each of `seeds` consecutive seeds, starting from its own."""
        config = self.loaded.config
        return [
            replace(self.loaded, config=config.model_copy(update={"seed": seed % 2**64}))
            for seed in range(config.seed, config.seed + seeds)
        ]


def build_grid(
    paths: Sequence[Path], varied: Sequence[str], overrides: Sequence[str], seeds: int
) -> list[Point]:
    """Return every point of the grid, valid or not. Refuse the grid if no point is valid."""
    axes = _read_axes(varied)
    trials = len(paths) * prod(map(len, axes.values())) * seeds
    if trials > MOST_TRIALS:
        raise InputError(
            f"that is {trials:,} trials, and the limit is {MOST_TRIALS:,}; "
            "use fewer values or seeds"
        )
    stems_differ = len({path.stem for path in paths}) == len(paths)
    grid: list[Point] = []
    for path, values in product(paths, product(*axes.values())):
        settings = dict(zip(axes, values, strict=True))
        changes = [f"{key}={value}" for key, value in settings.items()]
        name = path.stem if stems_differ else str(path)
        try:
            grid.append(Candidate(name, settings, load_config(path, overrides, varied=changes)))
        except ConfigError as error:
            grid.append(Invalid(name, settings, error))
    require_valid([point for point in grid if isinstance(point, Invalid)], len(grid))
    return grid


def require_valid(invalid: list[Invalid], points: int) -> None:
    if len(invalid) == points:
        raise ConfigError([problem for point in invalid for problem in point.error.problems])


def _read_axes(varied: Sequence[str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for option in varied:
        name, _, text = option.partition("=")
        place = Place(f"--vary {shortened(option)}")
        key = split_key(name)
        values = [] if "" in key else split_values(text, place, key)
        if not values:
            problem = "write KEY=A,B,C, as in --vary lr.base=0.1,0.01"
        elif key == ("seed",):
            problem = "seeds are averaged, not ranked; use --seeds N"
        elif any(split_key(earlier)[: len(key)] == key for earlier in axes):
            problem = "would undo an earlier --vary; give each key once, and a section first"
        else:
            axes[name.strip()] = values
            continue
        raise ConfigError([Problem(place, (), problem)])
    return axes
