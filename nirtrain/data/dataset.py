"""From the `data` section of a config to the samples of each split: read, split, fit, encode."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import ArrayPair, DataConfig, Source
from nirtrain.data.copies import Chance, Keys, sample_keys, were_seen
from nirtrain.data.examples import ArrayExamples, Examples
from nirtrain.data.preprocessing import Inputs, Preprocessing, Target
from nirtrain.data.published import fetch_command
from nirtrain.data.read.arrays import as_array, as_labels
from nirtrain.data.read.listing import Split
from nirtrain.data.read.sources import (
    from_arrays,
    label_frame,
    own_splits,
    paths_of,
    read_arrays,
    source_kind,
)
from nirtrain.data.samples import Membership, Samples
from nirtrain.data.scaling import check_augment
from nirtrain.data.split import hold_out
from nirtrain.data.statistics import fingerprint
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.errors import Key, SettingError
from nirtrain.progress import SILENT, Progress


@dataclass(frozen=True)
class Earlier:
    """What a run hands on: to itself when it is opened again, or to one that starts from it."""

    preprocessing: Preprocessing
    membership: Membership
    is_same_run: bool = True


@dataclass(frozen=True)
class Dataset:
    train: Samples
    validation: Samples | None
    test: Samples | None
    preprocessing: Preprocessing
    membership: Membership
    notes: list[str]
    """What was skipped, merged or left out, for the summary."""

    columns: list[tuple[str, str]] = field(default_factory=list)
    """For a table whose schema was just fitted: each column's name, and how it was read."""

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """For each split, a checksum of all that the engine reads of it."""
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        files = {id(samples.inputs): samples for samples in splits.values() if samples}
        sums = {
            key: fingerprint(samples.inputs, np.asarray(samples.targets))
            for key, samples in files.items()
        }
        return {
            name: sums[id(samples.inputs)] + fingerprint(samples.rows)
            for name, samples in splits.items()
            if samples
        }


def load_dataset(
    config: DataConfig,
    earlier: Earlier | None = None,
    progress: Progress = SILENT,
    *,
    keep_frames: bool = False,
) -> Dataset:
    """A run that starts from another keeps its schema for the inputs, but has a target of its own.

    The samples have their `frame` only with `keep_frames`, as cells take more room than features.
    """
    notes: list[str] = []
    return prepare(
        read_training(config, earlier, progress, notes),
        config,
        earlier,
        progress,
        notes,
        keep_frames,
    )


def read_training(
    config: DataConfig, earlier: Earlier | None, progress: Progress, notes: list[str]
) -> Examples:
    check_paths(config)
    known, new_target = (
        (earlier.preprocessing, not earlier.is_same_run) if earlier else (None, True)
    )
    return _read(config.train, "train", config, known, new_target, progress, notes)


def prepare(
    examples: Examples,
    config: DataConfig,
    earlier: Earlier | None,
    progress: Progress,
    notes: list[str],
    keep_frames: bool = False,
) -> Dataset:
    sources = _other_sources(config)
    share = 0.0 if "validation" in sources else config.validation
    assert isinstance(share, float | int)
    keys, labels = examples.keys(), examples.labels
    chance = Chance.of(keys, examples.features(), labels.values)
    held = _split(examples, chance.groups(keys, labels.values), share, config, earlier, notes)
    rows = np.flatnonzero(~held)

    if not earlier or not _is_same_quantity(labels.target, earlier.preprocessing):
        labels = labels.standardized_on(rows)
    else:
        labels = replace(labels, target=earlier.preprocessing)
    encoded = examples.encode(rows)
    check_augment(config, encoded.schema)
    fitted = Preprocessing(
        **{name: getattr(encoded.schema, name) for name in Inputs.model_fields},
        **{name: getattr(labels.target, name) for name in Target.model_fields},
    )
    train = Samples(encoded.inputs, labels.encoded(), rows, encoded.frame)
    seen = chance.seen(sample_keys(train.inputs) if fitted.table else keys, labels.encoded(), ~held)
    if earlier:
        seen = np.union1d(earlier.membership.seen, seen)

    others = {
        split: _later(_read(source, split, config, fitted, False, progress, notes), fitted, seen)
        for split, source in sources.items()
    }
    validation = replace(train, rows=np.flatnonzero(held))
    if given := others.get("validation"):
        validation = replace(given, rows=_unseen_rows(given, earlier, notes), overlap=None)
    elif share and not held.any():
        notes.append("no validation data: there are too few different samples to hold any out")
    membership = Membership(validation.rows, seen)
    splits = [train, validation or None, others.get("test")]
    if not keep_frames:
        splits = [samples and replace(samples, frame=None) for samples in splits]
    return Dataset(
        splits[0] or train, splits[1], splits[2], fitted, membership, notes, encoded.columns
    )


def _split(
    examples: Examples,
    groups: Keys,
    share: float,
    config: DataConfig,
    earlier: Earlier | None,
    notes: list[str],
) -> NDArray[np.bool_]:
    labels = examples.labels
    strata = labels.values if labels.target.classes else np.zeros(len(groups), np.int32)
    if earlier is None or not share:
        return hold_out(strata, share, config.split_seed, groups)
    if earlier.is_same_run:
        if (rows := earlier.membership.validation) is None:
            return hold_out(strata, share, config.split_seed)
        return np.isin(np.arange(len(groups)), rows)
    keys = sample_keys(examples.encode(labels.rows).inputs, earlier.preprocessing.dtype)
    targets = (
        labels.values
        if labels.target.classes
        else replace(labels, target=earlier.preprocessing).encoded()
    )
    seen = were_seen(keys, targets, earlier.membership.seen, or_all=False)
    if seen.any():
        notes.append(
            f"held out none of the {seen.sum():,} samples that model.weights was trained on"
        )
    return hold_out(strata, share, config.split_seed, groups, ~seen)


def _unseen_rows(
    validation: Samples, earlier: Earlier | None, notes: list[str]
) -> NDArray[np.int64]:
    assert validation.overlap is not None
    if earlier and earlier.is_same_run:
        rows = earlier.membership.validation
        return validation.rows if rows is None else np.intersect1d(validation.rows, rows)
    if copies := np.count_nonzero(validation.overlap):
        notes.append(f"left out {copies:,} validation samples that are in the training data too")
    return np.flatnonzero(~validation.overlap)


def load_labelled(
    source: Source, config: DataConfig, run: Earlier, progress: Progress = SILENT
) -> Samples:
    """Other data to score, held to the run's schema."""
    notes: list[str] = []
    examples = _read(source, "test", config, run.preprocessing, False, progress, notes)
    for note in notes:
        progress.say(note)
    return _later(examples, run.preprocessing, run.membership.seen)


def labelled_objects(inputs: Any, labels: Any, config: DataConfig, run: Earlier) -> Samples:
    """As `load_labelled`, for data in memory. With no `labels`, a table has them in a column."""
    known = run.preprocessing
    examples: Examples
    if known.table:
        from nirtrain.data.columns.matching import model_columns
        from nirtrain.data.read.objects import memory_table
        from nirtrain.data.table_examples import HeldTable, model_frame

        table = memory_table(inputs, "inputs")
        if labels is None:
            frame = model_frame([table], config, known, False, [])
        else:
            frame = table.frame(model_columns(table, known)[0])
            column, _ = as_labels(as_array(labels, "labels"), "labels")
            frame.columns.append(label_frame(column, len(frame), "inputs", "labels").columns[0])
        examples = HeldTable(frame, config, known, False, False, [])
    else:
        arrays = as_array(inputs, "inputs"), as_array(labels, "labels")
        read = from_arrays(*arrays, "inputs", "labels", config, known)
        examples = ArrayExamples(read, config, known, False, [])
    return _later(examples, known, run.membership.seen)


def _read(
    source: Source,
    split: Split,
    config: DataConfig,
    known: Preprocessing | None,
    new_target: bool,
    progress: Progress,
    notes: list[str],
) -> Examples:
    if source_kind(source, known) != "table":
        return ArrayExamples(
            read_arrays(source, split, config, known, progress), config, known, new_target, notes
        )
    from nirtrain.data.table_examples import HeldTable, NewTable, model_frame, open_tables

    training = split == "train"
    tables = list(open_tables(paths_of(source), config, known, training))
    if known is None:
        return NewTable(tables, config, notes)
    frame = model_frame(tables, config, known, training, notes)
    return HeldTable(frame, config, known, training, new_target, notes)


def _later(examples: Examples, known: Preprocessing, seen: Keys) -> Samples:
    targets, unfamiliar = examples.labels.encoded(), Unfamiliar()
    rows = np.arange(len(targets))
    encoded = examples.encode(rows, unfamiliar)
    overlap = were_seen(sample_keys(encoded.inputs, known.dtype), targets, seen)
    return Samples(encoded.inputs, targets, rows, encoded.frame, unfamiliar, overlap)


def _is_same_quantity(new: Target, old: Target) -> bool:
    """The trained last layer then still gives values in the old standardized units."""
    return new.task == old.task == "regression" and new.target == old.target


def check_paths(config: DataConfig) -> None:
    for key, path in source_paths(config):
        if not path.exists():
            command = fetch_command(path)
            advice = f"download it with `{command}`" if command else "check the path"
            raise SettingError(key, f"{path} does not exist; {advice}")


def source_paths(config: DataConfig) -> Iterator[tuple[Key, Path]]:
    """Every file and folder that the config names, with its key."""
    for split in "train", "validation", "test":
        source = getattr(config, split)
        if isinstance(source, Path):
            yield ("data", split), source
        elif isinstance(source, ArrayPair | list):
            for name, path in source if isinstance(source, ArrayPair) else enumerate(source):
                yield ("data", split, name), path


def _other_sources(config: DataConfig) -> dict[Split, Source]:
    """Validation and test data: what the config names, else what the training source holds."""
    held = own_splits(config.train)
    sources: dict[Split, Source] = {}
    if not isinstance(config.validation, float | int):
        sources["validation"] = config.validation
    elif config.validation and "validation" in held:
        sources["validation"] = config.train
    if config.test or "test" in held:
        sources["test"] = config.test or config.train
    return sources
