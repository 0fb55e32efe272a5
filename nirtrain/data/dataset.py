"""From the `data` section of a config to the samples of each split."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import ArrayPair, DataConfig, Source
from nirtrain.data import target as targets
from nirtrain.data.arrays import as_array, as_labels, check_augment, fit_inputs
from nirtrain.data.listing import Split
from nirtrain.data.preprocessing import Inputs, Preprocessing, Target
from nirtrain.data.published import fetch_command
from nirtrain.data.samples import Samples
from nirtrain.data.sources import Labelled, from_arrays, own_splits, paired, read_source
from nirtrain.data.split import hold_out
from nirtrain.data.statistics import fingerprint
from nirtrain.data.unlabelled import Unlabelled
from nirtrain.errors import Key, SettingError
from nirtrain.progress import SILENT, Progress


@dataclass(frozen=True)
class Dataset:
    train: Samples
    validation: Samples | None
    test: Samples | None
    preprocessing: Preprocessing
    notes: list[str]
    """What was skipped, merged or left out, for the summary."""

    columns: list[tuple[str, str]] = field(default_factory=list)
    """For a table whose encoding was just fitted: each column's name, and how it was read."""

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
    preprocessing: Preprocessing | None = None,
    progress: Progress = SILENT,
    *,
    new_target: bool = False,
    keep_frames: bool = False,
) -> Dataset:
    """Read and split the data, fitting the preprocessing unless it is given.

    With `new_target`, the given preprocessing serves the inputs, but the task and the classes
    come from this data: a trained model is starting on another problem. The samples have
    their `frame` only with `keep_frames`, as a table's cells take more memory than its features.
    """
    check_paths(config)
    sources = _other_sources(config)
    share = 0.0 if "validation" in sources else config.validation
    assert isinstance(share, float | int)
    kept = None if new_target else preprocessing
    notes: list[str] = []

    read = read_source(config.train, "train", config, preprocessing, progress)
    read = _with_targets(read, kept, notes)
    target, encoded, rows, held = _split(read, config, share, kept, notes)
    if new_target and preprocessing and _is_same_quantity(target, preprocessing):
        target = preprocessing
        encoded = targets.encode_targets(read.frame, read.labels, target, notes)

    columns: list[tuple[str, str]] = []
    inputs: Inputs
    if preprocessing:
        inputs = preprocessing
    elif read.inputs is not None:
        inputs = fit_inputs(read.inputs, rows, config, read.channels_first)
    else:
        from nirtrain.data.tables.fitting import fit_table

        inputs, frame, columns = fit_table(read.frame, read.labels.name, rows, config)
        read = replace(read, frame=frame)
    check_augment(config, inputs)
    fitted = Preprocessing(
        **{name: getattr(inputs, name) for name in Inputs.model_fields},
        **{name: getattr(target, name) for name in Target.model_fields},
    )

    train = Samples(_features(read, config, fitted), encoded, rows, read.frame)
    others = {
        split: _prepare(read_source(source, split, config, fitted, progress), config, fitted, notes)
        for split, source in sources.items()
    }
    if not keep_frames:
        train = replace(train, frame=None)
        others = {split: replace(samples, frame=None) for split, samples in others.items()}
    if share and not len(held):
        notes.append("no validation data: there are too few samples to hold any out")
    validation = replace(train, rows=held) if len(held) else others.get("validation")
    return Dataset(train, validation, others.get("test"), fitted, notes, columns)


def load_labelled(
    source: Source, config: DataConfig, preprocessing: Preprocessing, progress: Progress = SILENT
) -> Samples:
    """Other data to score, prepared as the training data was."""
    notes: list[str] = []
    read = read_source(source, "test", config, preprocessing, progress)
    samples = _prepare(read, config, preprocessing, notes)
    for note in notes:
        progress.say(note)
    return samples


def labelled_arrays(
    inputs: Any, labels: Any, config: DataConfig, preprocessing: Preprocessing
) -> Samples:
    """As `load_labelled`, for data in memory; a table's model takes what `predict` takes."""
    labels = as_array(labels, "labels")
    if not preprocessing.table:
        inputs = as_array(inputs, "inputs")
        read = from_arrays(inputs, labels, "inputs", "labels", config, preprocessing)
    else:
        pieces = Unlabelled(preprocessing, config, SILENT).from_memory(inputs)
        features = np.concatenate([piece.samples.inputs for piece in pieces])
        read = paired(features, *as_labels(labels, "labels"), "inputs", "labels")
    return _prepare(read, config, preprocessing, [])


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


def _with_targets(read: Labelled, known: Target | None, notes: list[str]) -> Labelled:
    """Without the table rows that have no target."""
    notes += read.frame.notes
    if read.inputs is not None:
        return read
    rows = targets.labelled_rows(read.frame, read.labels, known)
    if not (missing := len(read.frame) - len(rows)):
        return read
    notes.append(
        f"{read.frame.short_name}: left out {missing:,} row{'s' * (missing > 1)} with no "
        f'"{read.labels.name}"'
    )
    return Labelled(read.frame.take(rows), read.labels.take(rows))


def _split(
    read: Labelled, config: DataConfig, share: float, known: Target | None, notes: list[str]
) -> tuple[Target, NDArray[Any], NDArray[np.int64], NDArray[np.int64]]:
    """The target, its value for every row, the training rows and the held-out rows."""
    frame, labels = read.frame, read.labels
    task = known.task if known else config.task
    task = task or ("classification" if read.are_classes else targets.infer_task(frame, labels))
    if task == "classification":
        exact = read.inputs is not None
        # Whole numbers that seldom recur are prices or counts, unless the config says otherwise.
        trusted = exact and (config.task is not None or not labels.has_numbers)
        target = known or targets.fit_classes(frame, labels, exact, must_recur=not trusted)
        encoded = targets.encode_targets(frame, labels, target, notes)
        return target, encoded, *hold_out(encoded, share, config.split_seed)
    targets.check_values(frame, labels)
    rows, held = hold_out(np.zeros(len(labels), np.int32), share, config.split_seed)
    target = known or targets.fit_values(labels, rows)
    return target, targets.encode_targets(frame, labels, target, notes), rows, held


def _is_same_quantity(new: Target, old: Target) -> bool:
    """The trained last layer then still gives values in the old standardized units."""
    return new.task == old.task == "regression" and new.target == old.target


def _features(read: Labelled, config: DataConfig, known: Preprocessing) -> NDArray[Any]:
    if read.inputs is not None:
        return read.inputs
    from nirtrain.data.tables.encoding import encode_table

    assert known.table
    return encode_table(read.frame, known.table, config.date_order)


def _prepare(read: Labelled, config: DataConfig, known: Preprocessing, notes: list[str]) -> Samples:
    read = _with_targets(read, known, notes)
    encoded = targets.encode_targets(read.frame, read.labels, known, notes)
    return Samples(_features(read, config, known), encoded, np.arange(len(encoded)), read.frame)
