"""Working out which samples a run of format 1 trained on, as it kept no list of them."""

from dataclasses import replace

import numpy as np

from nirtrain.config.data import DataConfig
from nirtrain.data.copies import Membership
from nirtrain.data.dataset import Earlier, load_labelled, training_examples
from nirtrain.data.paths import other_sources
from nirtrain.data.schema import Schema
from nirtrain.data.split import VALIDATION, hold_out
from nirtrain.errors import InputError
from nirtrain.progress import SILENT
from nirtrain.runs.migration.weightless import reading_as_then


def unlisted_membership(config: DataConfig, schema: Schema, fingerprint: str) -> Membership:
    """Repeat the run's split from its seed. The list is empty if the data is gone or changed."""
    nothing = Membership(np.empty(0, np.int8), np.empty(0, np.int64), np.empty(0, np.uint64))
    run = reading_as_then(Earlier(schema, nothing), first_format=1)
    share = config.validation
    validation_rows = nothing.validation
    try:
        examples = training_examples(config, run, SILENT)
        source = other_sources(config).get("validation")
        if source:
            share = 0
            validation_rows = load_labelled(source, config, run, split="validation").rows
    except InputError:
        return nothing
    assert isinstance(share, float | int)
    samples = examples.samples(schema)
    if not fingerprint.startswith(samples.checksum()):
        return nothing
    # The split of format 1 took no notice of copies.
    places = np.where(hold_out(examples.strata, share, config.split_seed), VALIDATION, 0)
    found = examples.copies.membership(samples, places.astype(np.int8), None, schema.dtype)
    return replace(found, validation=validation_rows)
