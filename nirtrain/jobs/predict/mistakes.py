"""The scored samples, worst loss first: where to look for wrong labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.read.listing import split_folders
from nirtrain.data.read.sources import included_splits
from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.base import Field
from nirtrain.jobs.predict.fields import Rows
from nirtrain.metrics.predictions import Predictions
from nirtrain.printable import file_text
from nirtrain.runs.trained import TrainedModel
from nirtrain.shell import quoted


def worst_first(
    schema: Schema, samples: Samples, answers: list[Predictions], only: str | None
) -> Rows:
    """Return the samples in order of their loss, summed over the targets or of the `only` one."""
    assert samples.frame is not None
    targets = [target for target in schema.targets if only in (None, target.name)]
    places = [file_text(samples.frame.locate(row)) for row in samples.rows.tolist()]
    fields = [Field("sample", np.arange(len(samples)), places)]
    losses = np.zeros(len(samples), np.float32)
    is_scored = np.zeros(len(samples), bool)
    for target in targets:
        indices = schema.sources[target.name]
        heads = [answers[at] for at in indices]
        has_label = samples.has_label(indices[0])
        label, prediction = target.mistake_fields(heads, samples.new_classes.get(target.name, []))
        if not has_label.all():
            label = _blanked(label, ~has_label)
        prefix = f"{target.name}:" if len(targets) > 1 else ""
        fields += [replace(field, name=prefix + field.name) for field in (label, prediction)]
        losses += has_label * sum(_losses(head) for head in heads)
        is_scored |= has_label
    fields.append(Field("loss", losses))
    order = np.argsort(-losses, kind="stable")
    order = order[is_scored[order]]
    return Rows([], [replace(field, values=field.values[order]) for field in fields])


def training_labels_hint(model: TrainedModel, out: Path) -> str:
    """Return a message for a list of test samples, on how to list the training samples too."""
    text = "It lists the test samples alone. To look for wrong labels in the training data"
    train = model.config.data.train
    if isinstance(train, Path) and train.is_dir():
        train = split_folders(train).get("train", train)
    if not isinstance(train, Path) or included_splits(train):
        return f"{text}, give that as --data."
    command = model.folder.command("eval")
    return f"{text}: {command} --data {quoted(train)} --mistakes {quoted(out)}"


def _losses(answers: Predictions) -> NDArray[np.float32]:
    """Return each sample's loss, which is infinite for a label that the model cannot predict."""
    if answers.out_of_reach is None:
        return answers.losses
    return np.where(answers.out_of_reach, np.inf, answers.losses)


def _blanked(field: Field, rows: NDArray[np.bool_]) -> Field:
    if field.words is None:
        field = Field(field.name, np.arange(len(rows)), list(map(str, field.values.tolist())))
    assert field.words is not None
    return Field(field.name, np.where(rows, len(field.words), field.values), [*field.words, ""])
