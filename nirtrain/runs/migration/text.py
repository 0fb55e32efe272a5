"""Text in format 3: its weights were in run.json, and its corrections among the samples."""

import base64
import binascii
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from nirtrain.config.data import DataConfig
from nirtrain.data.copies import Membership
from nirtrain.data.dataset import Earlier, training_examples
from nirtrain.data.kinds.learnt import Learnt
from nirtrain.data.kinds.out_of_fold import OutOfFold
from nirtrain.data.kinds.tokens import SLOTS
from nirtrain.data.schema import Schema
from nirtrain.errors import InputError
from nirtrain.model.weights import read_tensors
from nirtrain.progress import SILENT
from nirtrain.runs.names import SAMPLES

Fields = dict[str, Any]

TOKENIZER = {"longest": 5000, "folds": False}


def upgrade(record: Fields, folder: Path) -> Fields:
    schema = record["preprocessing"]
    columns = [_text(old) if old["type"] == "text" else old for old in schema.get("columns", [])]
    return record | {"preprocessing": schema | {"columns": columns}}


def _text(old: Fields) -> Fields:
    """Unpack the table, which had a column for every slot, and drop those that were never used."""
    try:
        content = zlib.decompress(base64.b64decode(old["weights"]))
        table = np.frombuffer(content, "<f2").reshape(1 + old["goals"], SLOTS)
    except (binascii.Error, zlib.error, ValueError) as error:
        raise KeyError("weights") from error
    unused = np.zeros((len(table), 1), "<f2")
    unused[0] = table[0].max()
    slots = np.flatnonzero((table.view("<u2") != unused.view("<u2")).any(axis=0))
    scores = {
        "slots": Learnt(slots.astype(np.int32)),
        "table": Learnt(np.hstack([table[:, slots], unused])),
        # Adding a negative zero changes no bit, not even the sign of a zero.
        "intercepts": Learnt(np.full(2 * old["goals"], -0.0, np.float32)),
    }
    kept = {key: old[key] for key in ("type", "name", "goals")}
    return kept | {"tokenizer": TOKENIZER, "scores": scores}


def without_corrections(samples: Fields) -> Fields:
    """Return the tensors of samples.safetensors that a `Membership` has."""
    return {name: array for name, array in samples.items() if name != "corrections"}


def with_corrections(schema: Schema, folder: Path, config: DataConfig, fingerprint: str) -> Schema:
    """Give each column of text its share of the corrections, which were listed by training row.

    That takes the training texts, so nothing is given if the data is gone or changed.
    """
    samples = read_tensors(folder / SAMPLES, needs_checksum=True)
    corrections = samples.get("corrections", np.empty(0))
    if not corrections.size:
        return schema
    membership = Membership(**without_corrections(samples))
    try:
        examples = training_examples(config, Earlier(schema, membership), SILENT)
    except InputError:
        return schema
    if len(examples) != len(membership.places):
        return schema

    rows = np.flatnonzero(membership.places >= 0)
    values = {parsed.kind.name: parsed.values for parsed in examples.inputs if parsed.kind}
    columns = list(schema.columns)
    for at, column in enumerate(columns):
        if column.type == "text":
            of_column, corrections = np.hsplit(corrections, [column.width - 1])
            out_of_fold = OutOfFold.of(values[column.name][rows], of_column)
            columns[at] = column.model_copy(update={"out_of_fold": out_of_fold})
    corrected = schema.model_copy(update={"columns": columns})

    encoded = examples.samples(corrected)
    examples.correct_for_training(corrected, encoded, rows)
    return corrected if fingerprint.startswith(encoded.checksum()) else schema
