"""Turning the `data` section of a config into the samples of each split.

Every kind of source takes the same steps: open, parse, split, fit the schema, and encode.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nirtrain.config.backbone import Backbone
from nirtrain.config.data import DataConfig, Source
from nirtrain.data.copies import Folds, Membership
from nirtrain.data.examples import Examples
from nirtrain.data.fitting import fit_schema
from nirtrain.data.kinds.base import AN_ID, LEFT_OUT, Fitting
from nirtrain.data.labelled import parse_examples
from nirtrain.data.paths import check_paths, other_sources
from nirtrain.data.read.listing import Split
from nirtrain.data.read.sources import open_source
from nirtrain.data.roles import later_roles, training_roles
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.series.own_columns import with_own_columns
from nirtrain.data.split import EVERY_MEMBER, UNUSED, VALIDATION, places_of
from nirtrain.data.statistics import fingerprint
from nirtrain.data.tasks.classification import Classification
from nirtrain.data.unfamiliar import Unfamiliar
from nirtrain.errors import SettingError
from nirtrain.progress import SILENT, Progress

FEWEST_EXPECTED = 5
"""If this many validation samples should be of other classes, having none is not chance."""


@dataclass(frozen=True)
class Earlier:
    """The schema and split of a run that is being reopened, or that a new run starts from."""

    schema: Schema
    membership: Membership
    is_same_run: bool = True
    parse: Callable[..., Examples] = parse_examples
    """The function by which the run parses a labelled table."""


@dataclass(frozen=True)
class Dataset:
    train: Samples
    validation: Samples | None
    test: Samples | None
    schema: Schema
    membership: Membership
    notes: list[str]
    """Notes for the summary on what was skipped, merged or left out."""
    columns: list[tuple[str, str]] = field(default_factory=list)
    """Each column's name and how it was read. It is empty unless a table was just fitted."""

    @property
    def is_refitted(self) -> bool:
        return bool(self.validation and self.validation.before_refit)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """A checksum of all that the engine reads of each split, by the split's name."""
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        files = {id(samples.inputs): samples for samples in splits.values() if samples}
        sums = {key: samples.checksum() for key, samples in files.items()}
        return {
            name: sums[id(samples.inputs)] + fingerprint(samples.rows)
            for name, samples in splits.items()
            if samples
        }

    def remarks(self) -> list[str]:
        """Return the notes, and the columns that were left out because they look like ids.

        This is for callers that show no summary.
        """
        ids = [(name, text) for name, text in self.columns if text.startswith(LEFT_OUT + AN_ID)]
        return [*self.notes, *(f'"{name}" is {text}' for name, text in ids)]


def load_dataset(
    config: DataConfig,
    earlier: Earlier | None = None,
    progress: Progress = SILENT,
    *,
    folds: int | None = None,
    refit: bool | None = False,
    keep_frames: bool = False,
    backbone: Backbone | None = None,
) -> Dataset:
    """Read, split and encode a config's data.

    The samples keep their `frame` only with `keep_frames`, as cells take more memory than features.
    """
    examples = training_examples(config, earlier, progress)
    if not (earlier and earlier.is_same_run):
        return new_dataset(examples, config, progress, folds, refit, backbone, earlier)
    if len(earlier.membership.places) != len(examples):
        raise changed_data("train")
    return dataset_of(
        examples,
        config,
        earlier,
        progress,
        has_folds=bool(folds),
        refit=bool(refit),
        keep_frames=keep_frames,
    )


def changed_data(split: str) -> SettingError:
    return SettingError(
        ("data", split),
        "the data has changed since this run began; put the old data back, or start a new run "
        "(model.weights can name this one)",
    )


def training_examples(config: DataConfig, earlier: Earlier | None, progress: Progress) -> Examples:
    """Open and parse the training source.

    A run that starts from another parses its inputs by that run's schema, but infers its targets.
    """
    check_paths(config)
    schema = earlier.schema if earlier else None
    is_same_run = earlier is not None and earlier.is_same_run
    table = open_source(config.train, "train", config, schema)
    roles = training_roles(table, config, schema)
    parse = earlier.parse if earlier else parse_examples
    return parse(table, roles, config, progress, schema, new_targets=not is_same_run)


def new_dataset(
    examples: Examples,
    config: DataConfig,
    progress: Progress,
    folds: int | None,
    refit: bool | None,
    backbone: Backbone | None = None,
    earlier: Earlier | None = None,
    *,
    is_preview: bool = False,
) -> Dataset:
    """Split the examples, and fit a schema to the rows that the saved model trains on.

    A preview has the right shapes and splits, but no model may train on it.
    """
    is_held_out = "validation" not in other_sources(config) and not (folds and config.time is None)
    share = config.validation if is_held_out else 0.0
    assert isinstance(share, float | int)
    copies = examples.copies
    places = _places(examples, config, share, folds, earlier)
    if share and VALIDATION not in places and UNUSED not in places:
        examples.notes.append("no validation data: too few different samples to hold any out")
    refit = _decide_refit(refit, examples, config)
    fitting = Fitting(
        np.flatnonzero((places >= 0) | refit), config, backbone, is_preview=is_preview
    )
    earlier_schema = earlier.schema if earlier else None
    not_held_out = np.flatnonzero(places >= 0)
    schema, examples, columns = fit_schema(examples, fitting, earlier_schema, not_held_out)
    whole = examples.samples(schema)
    membership = copies.membership(
        whole,
        places,
        earlier.membership if earlier else None,
        schema.dtype,
        folds,
        refit,
        examples.group_keys,
    )
    run = Earlier(schema, membership, is_same_run=False)
    dataset = dataset_of(
        examples, config, run, progress, has_folds=bool(folds), refit=refit, whole=whole
    )
    if dataset.validation:
        _check_classes(dataset.validation, schema)
        membership = replace(membership, validation=dataset.validation.rows)
    return replace(dataset, membership=membership, columns=columns)


def _places(
    examples: Examples, config: DataConfig, share: float, folds: int | None, earlier: Earlier | None
) -> Folds:
    """Return each example's fold, or another of the places in `split`."""
    if examples.forecasts:
        assert examples.forecasts.places is not None
        if earlier:
            examples.notes.append(
                "if model.weights saw the backtest's dates, its scores flatter it"
            )
        return examples.forecasts.places
    earlier_folds = None
    if earlier and (share or folds or earlier.schema.may_show_labels):
        earlier_folds = _earlier_folds(examples, earlier, folds)
    places = places_of(
        examples.strata,
        examples.copies.groups,
        examples.times,
        share,
        folds,
        config.split_seed,
        earlier_folds,
    )
    if unused := np.count_nonzero(places == UNUSED):
        examples.notes.append(
            f"left out {unused:,} late rows that are not new to the model, as it trains on their "
            "groups or on copies of them"
        )
    return places


def refits_by_default(examples: Examples, config: DataConfig) -> bool:
    """Return whether to save a copy of the model that trains on the validation rows too.

    After its last date, a model keeps the level that it learnt from its last few rows, which is
    partly chance. A temperature or a threshold that is fitted on later rows corrects that level
    for the validated model alone, so a classifier must not be replaced by a copy.
    """
    return config.time is not None and not any(target.classes for target in examples.targets)


def _decide_refit(asked: bool | None, examples: Examples, config: DataConfig) -> bool:
    is_safe = refits_by_default(examples, config)
    refit = is_safe if asked is None else asked
    if refit and "validation" in other_sources(config):
        examples.notes.append(
            "no refit, as the validation data is a separate source; to refit on it, add it to "
            "data.train"
        )
        return False
    if refit and config.time is not None and not is_safe:
        examples.notes.append(
            "under refit, the saved model's probabilities and threshold are not the validated "
            "ones, and may be far off; check them on later data"
        )
    return refit


def dataset_of(
    examples: Examples,
    config: DataConfig,
    run: Earlier,
    progress: Progress,
    *,
    has_folds: bool,
    refit: bool,
    keep_frames: bool = False,
    whole: Samples | None = None,
) -> Dataset:
    """Split and encode the examples as the run does.

    Pass the encoded examples as `whole` if they are at hand.
    """
    places = run.membership.places
    notes = examples.notes
    whole = whole or examples.samples(run.schema)
    if config.horizon or (refit and VALIDATION in places):
        has_folds = False  # the latest rows validate, so every member trains on all the others
    train = replace(whole, rows=np.flatnonzero(places >= 0), fold=places if has_folds else None)
    examples.correct_for_training(run.schema, whole, train.rows)
    splits = {
        "train": train,
        "validation": replace(whole, rows=np.flatnonzero(places == VALIDATION)),
    }
    for split, source in other_sources(config).items():
        splits[split] = load_labelled(source, config, run, progress, split, notes.append)
    if splits["validation"].overlap is not None:
        splits["validation"] = _without_copies(splits["validation"], run, notes)
    if not keep_frames:
        splits = {split: replace(samples, frame=None) for split, samples in splits.items()}
    out_of_fold = replace(splits["train"], rows=train.rows[places[train.rows] != EVERY_MEMBER])
    validation = splits["validation"] or None
    if validation is None and has_folds and out_of_fold:
        validation = out_of_fold
    if validation and refit:
        validation = replace(validation, before_refit=True)
    return Dataset(
        splits["train"], validation, splits.get("test"), run.schema, run.membership, notes
    )


def load_labelled(
    source: Source,
    config: DataConfig,
    run: Earlier,
    progress: Progress = SILENT,
    split: Split = "test",
    note: Callable[[str], None] | None = None,
) -> Samples:
    """Return the samples of labelled data that is to be scored, read by the run's schema."""
    table = open_source(source, split, config, run.schema)
    table = with_own_columns(table, run.schema.history, config)
    roles = later_roles(table, config, run.schema)
    examples = run.parse(
        table, roles, config, progress, run.schema, takes_new_classes=split == "test"
    )
    for text in *examples.notes, *_note_on_known_groups(examples, run.membership):
        (note or progress.say)(text)
    if split == "test":
        examples = examples.for_scoring()
    samples = examples.samples(run.schema, Unfamiliar())
    if examples.forecasts:  # each is later than all that the run has seen of its series
        return replace(samples, overlap=np.zeros(len(samples), bool))
    return replace(samples, overlap=run.membership.has_seen(samples, run.schema.dtype))


def _note_on_known_groups(examples: Examples, membership: Membership) -> Iterator[str]:
    """Yield a note if data to be scored has groups of `data.group` that the model trained on."""
    if examples.group_keys is None:
        return
    count = np.count_nonzero(membership.folds_of_groups(examples.group_keys) >= 0)
    if count:
        yield (
            f"{examples.frame.short_name}: {count:,} of its {len(examples):,} samples are in "
            "groups that the model trained on, so new groups may score worse"
        )


def _earlier_folds(examples: Examples, earlier: Earlier, folds: int | None) -> Folds:
    """Return each row's fold in the run of `model.weights`, or a negative number if it is new."""
    schema = earlier.schema
    labels = examples.labels[0]
    inputs, _ = schema.encode([parsed.values for parsed in examples.inputs], examples.frame.origin)
    targets = labels if examples.targets[0].classes else schema.heads[0].units.standardized(labels)
    samples = Samples(inputs, targets, np.arange(len(labels)))
    found = earlier.membership.folds_of(samples, schema.dtype)
    if schema.may_show_labels and (found >= 0).any():
        raise SettingError(
            ("model", "weights"),
            f"that run learnt from the text of {np.count_nonzero(found >= 0):,} of these samples, "
            "and their out-of-fold scores cannot be worked out without its training data; put "
            "that data back, give only new samples, or remove model.weights",
        )
    which = "that model.weights saw"
    if examples.group_keys is not None:
        found = _in_both(found, earlier.membership.folds_of_groups(examples.group_keys))
        which = "in groups that model.weights saw"
    if count := np.count_nonzero(found >= (folds or 1)):
        examples.notes.append(f"held out none of the {count:,} samples {which}")
    return found


def _in_both(first: Folds, second: Folds) -> Folds:
    """Return each row's fold, given two that it has to be in. A negative one leaves it free."""
    conflict = (first >= 0) & (second >= 0) & (first != second)
    return np.where(conflict, EVERY_MEMBER, np.maximum(first, second))


def _without_copies(validation: Samples, run: Earlier, notes: list[str]) -> Samples:
    assert validation.overlap is not None
    rows = np.flatnonzero(~validation.overlap)
    if run.is_same_run:
        rows = np.intersect1d(validation.rows, run.membership.validation)
    elif copies := len(validation) - len(rows):
        notes.append(f"left out {copies:,} validation samples that are in the training data too")
    return replace(validation, rows=rows, overlap=None)


def _check_classes(validation: Samples, schema: Schema) -> None:
    """Refuse validation data that has only one class, if others should have turned up.

    The best epoch and the calibration would be those that always predict that class.
    """
    for target in schema.targets:
        if not isinstance(target, Classification):
            continue
        [head] = schema.sources[target.name]
        labels = validation.labels(head, validation.rows[validation.has_label(head)])
        found = np.unique(labels).astype(int)
        if len(found) != 1:
            continue
        share = 1 - target.counts[found[0]] / sum(target.counts)
        if share * len(labels) >= FEWEST_EXPECTED:
            raise SettingError(
                ("data", "validation"),
                f'all {len(labels):,} validation samples have "{target.classes[found[0]]}" '
                f'for "{target.name}", though {share:.0%} of the training samples do not; '
                "hold out a larger share, or name other validation data",
            )
