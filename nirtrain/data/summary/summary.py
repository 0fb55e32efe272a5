"""Making the summary from a run's training samples."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.summary.background import background_of, blur_rare_numbers
from nirtrain.data.summary.groups import FEWEST_IN_GROUP
from nirtrain.data.summary.pictures import MOST_PROBES, KnownPictures, most_pictures
from nirtrain.data.summary.rows import KnownRows
from nirtrain.random import Stream

MOST_ROWS = 2048
FEWEST_ROWS = 128
MOST_VALUES = 2**16
"""A table is summarized from a sample of about this many values, within the limits on its rows."""

MOST_COLUMNS = 2000
"""The most columns that a model may have to give reasons."""

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Summary:
    """A summary of the training data. It depends on any frozen backbone, but not on training."""

    background: NDArray[Any] | None = None
    """The features of the rows that reasons compare a row with."""

    open_columns: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """The indices of the schema's columns in which a new value is no surprise."""

    rows: KnownRows | None = None
    pictures: KnownPictures | None = None


def column_spans(schema: Schema, width: int) -> dict[str, slice]:
    """Return where each input is among a sample's `width` features. A picture's come last."""
    if not schema.tensor:
        return schema.spans
    if schema.is_image:
        return {schema.tensor.name: slice(schema.width, width)} | schema.spans
    return {f"x[{at}]": slice(at, at + 1) for at in range(width)}


def summarize(schema: Schema, train: Samples, validation: Samples | None) -> Summary:
    """Summarize the samples as the trained layers read them, after any frozen backbone."""
    if train.inputs.shape[1:3] != (1, 1):
        return Summary()
    pictures = _known_pictures(schema, train, validation) if schema.is_image else None
    if schema.is_image and not schema.columns:
        return Summary(pictures=pictures)

    width = train.inputs.shape[3]
    is_refitted = validation is not None and validation.before_refit
    rows = np.arange(len(train.labels())) if is_refitted else train.rows
    count = min(max(MOST_VALUES // (schema.width or width), FEWEST_ROWS), MOST_ROWS)
    features = train.inputs[_some(rows, count), 0, 0]
    features = features.astype(np.promote_types(features.dtype, np.float32), copy=False)

    open_columns = [
        at
        for at, column in enumerate(schema.columns)
        if column.expects_new_values(features[:, schema.spans[column.name]])
    ]
    places = _compared_places(schema, width)
    can_compare = len(places) and len(features) >= 2 * FEWEST_IN_GROUP
    return Summary(
        _background(schema, features),
        np.array(open_columns, np.int64),
        KnownRows.of(features, places) if can_compare else None,
        pictures,
    )


def _some(rows: Rows, count: int) -> Rows:
    """Return at most `count` rows in a random order: one from each equal stretch of `rows`."""
    count = min(count, len(rows))
    stream = Stream(0).child("summary")
    starts = np.arange(count + 1) * len(rows) // count
    chosen = starts[:-1] + (stream.uniform(count) * np.diff(starts)).astype(np.int64)
    return rows[chosen[np.argsort(stream.bits(count, count))]]


def _background(schema: Schema, features: NDArray[Any]) -> NDArray[Any] | None:
    spans = column_spans(schema, features.shape[1])
    if len(spans) > MOST_COLUMNS:
        return None
    unordered = {column.name for column in schema.columns if not column.has_quantiles}
    if schema.tensor and schema.is_image:
        unordered.add(schema.tensor.name)
    ordered = [span for name, span in spans.items() if name not in unordered]
    averaged = [span for name, span in spans.items() if name in unordered]
    background = background_of(features, ordered, averaged)
    blur_rare_numbers(background, features, schema.problem().fields.numbers)
    return background


def _compared_places(schema: Schema, width: int) -> NDArray[np.int64]:
    if not schema.columns:
        return np.arange(width, dtype=np.int64)
    places = [
        schema.spans[column.name].start + place
        for column in schema.columns
        for place in column.compared_features
    ]
    return np.array(places, np.int64)


def _known_pictures(
    schema: Schema, train: Samples, validation: Samples | None
) -> KnownPictures | None:
    def features(samples: Samples, rows: Rows) -> NDArray[Any]:
        return samples.inputs[rows, 0, 0, schema.width :]

    shuffled = _some(train.rows, len(train))
    width = train.inputs.shape[3] - schema.width
    kept = _by_turns(schema, train, shuffled)[: most_pictures(width)]
    probes = shuffled[:MOST_PROBES]

    # The split keeps a group, or a picture and its near copies, in one fold.
    families = train.fold if train.fold is not None else train.groups
    is_related = probes[:, None] == kept
    if families is not None and np.ptp(families[kept]):
        is_related = families[probes, None] == families[kept]
    known = KnownPictures.of(features(train, kept), features(train, probes), is_related)
    if known and validation and validation.fold is None:
        return known.admitting(features(validation, _some(validation.rows, MOST_PROBES)))
    return known


def _by_turns(schema: Schema, train: Samples, rows: Rows) -> Rows:
    """Return the rows with one of each class in turn, so that a rare class is among the first."""
    if not schema.heads[0].classes:
        return rows
    labels = np.nan_to_num(train.labels(0, rows), nan=-1)
    by_class = np.argsort(labels, kind="stable")
    ordered = labels[by_class]
    turns = np.arange(len(rows)) - ordered.searchsorted(ordered)
    return rows[by_class[np.argsort(turns, kind="stable")]]
