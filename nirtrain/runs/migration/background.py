"""A background for the reasons of an older run, which has no summary of its training data.

Its schema knows each number's median and each category's values, but not how common those are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.protocol import ColumnKind
from nirtrain.data.kinds.quantity import Quantity
from nirtrain.data.kinds.tokens import BLANK
from nirtrain.data.schema import Schema

MOST_ROWS = 16


def typical_rows(schema: Schema, width: int) -> NDArray[Any]:
    """Return the features of rows that hold medians, blank texts, and each category's values.

    An array's features are at their means. A picture's are 0.
    """
    if schema.tensor and not schema.columns:
        return np.array([schema.tensor.offset])
    has_categories = any(isinstance(column, Category) for column in schema.columns)
    count = MOST_ROWS if has_categories else 1
    cells = [_cells(column, count) for column in schema.columns]
    rows = np.zeros((count, width), np.float32)
    rows[:, : schema.width] = schema.encoder.encode(cells, "the background")[:, 0, 0]
    return rows


def _cells(column: ColumnKind, count: int) -> NDArray[Any]:
    if isinstance(column, Quantity):
        return np.full(count, column.scalings[0].median)
    if isinstance(column, Category):
        values = [at for at, value in enumerate(column.values) if value]
        return np.array(values, np.int32)[np.arange(count) * len(values) // count]
    return np.full(count, BLANK, object)
