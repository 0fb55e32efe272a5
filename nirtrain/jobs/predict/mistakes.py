"""The scored samples, worst loss first: where to look for wrong labels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.samples import Samples
from nirtrain.data.schema import Schema
from nirtrain.data.tasks.base import Field
from nirtrain.jobs.predict.fields import Rows
from nirtrain.metrics.predictions import Predictions
from nirtrain.printable import file_text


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
        label, prediction = target.spelt(heads, samples.new_classes.get(target.name, []))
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
