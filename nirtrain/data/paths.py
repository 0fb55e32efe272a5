"""The files and folders that the `data` section of a config names."""

from collections.abc import Iterator
from pathlib import Path

from nirtrain.config.data import ArrayPair, DataConfig, Source
from nirtrain.data.read.listing import Split
from nirtrain.data.read.published import fetch_command
from nirtrain.data.read.sources import included_splits
from nirtrain.errors import Key, SettingError


def check_paths(config: DataConfig) -> None:
    for key, path in source_paths(config):
        if not path.exists():
            command = fetch_command(path)
            advice = f"download it with `{command}`" if command else "check the path"
            raise SettingError(key, f"{path} does not exist; {advice}")


def source_paths(config: DataConfig) -> Iterator[tuple[Key, Path]]:
    """Yield every file and folder that the config names, with its key."""
    for split in "train", "validation", "test":
        source = getattr(config, split)
        if isinstance(source, Path):
            yield ("data", split), source
        elif isinstance(source, ArrayPair | list):
            for name, path in source if isinstance(source, ArrayPair) else enumerate(source):
                yield ("data", split, name), path


def other_sources(config: DataConfig) -> dict[Split, Source]:
    """Return the validation and test sources: the config's, or else the training source's."""
    included = included_splits(config.train)
    sources: dict[Split, Source] = {}
    if not isinstance(config.validation, float | int):
        sources["validation"] = config.validation
    elif config.validation and "validation" in included:
        sources["validation"] = config.train
    if config.test or "test" in included:
        sources["test"] = config.test or config.train
    return sources
