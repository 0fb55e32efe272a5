"""Rows of weight 0, which formats 1 and 2 trained on and later formats leave out.

Such rows have places in an old run's split and in its batches, so its own data is still read with
them. Otherwise the run could neither find its validation rows nor resume where it stopped.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nirtrain.config.data import DataConfig
from nirtrain.data.dataset import Earlier
from nirtrain.data.examples import Examples
from nirtrain.data.labelled import parse_examples
from nirtrain.data.parser import Notation, Parser
from nirtrain.data.read.table import Table
from nirtrain.data.roles import Roles, weights_in

LAST_FORMAT = 2


def upgrade(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 3 marked, in its schema, a run that it had taken over from an older format."""
    schema = dict(record["preprocessing"])
    if schema.pop("keeps_weightless", False):
        record = record | {"first_format": LAST_FORMAT}
    return record | {"preprocessing": schema}


def reading_as_then(run: Earlier, first_format: int) -> Earlier:
    """Return the run, set to read its own data as the format in which it began did."""
    return replace(run, parse=_with_weightless) if first_format <= LAST_FORMAT else run


def _with_weightless(
    table: Table, roles: Roles, config: DataConfig, *arguments: Any, **options: Any
) -> Examples:
    """Parse the examples as if they had no weights, and then look up the weight of each."""
    others = {role: at for role, at in roles.others.items() if role != "weight"}
    examples = parse_examples(table, replace(roles, others=others), config, *arguments, **options)
    if "weight" not in roles.others:
        return examples
    frame = table.frame([roles.others["weight"]])
    row_at = {frame.locate(row): row for row in range(len(frame))}
    rows = [row_at[examples.frame.locate(row)] for row in range(len(examples))]
    weights = weights_in(frame.columns[0], Parser(table, frame, config, Notation(frame)))
    return replace(examples, roles=roles, weights=weights[np.array(rows)])
