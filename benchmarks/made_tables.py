"""Made-up tables of any shape, for timing."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv


def made_table(rows: int, columns: int) -> pa.Table:
    """Return a random table whose last column is `label`.

    Of every 13 columns, 7 are decimals, 2 are decimals with missing values, 2 are integers, and 2
    are categories, with 8 and 40 values.
    """
    chance = np.random.default_rng(0)
    kinds = pa.array([f"kind {k}" for k in range(40)])

    def column(turn: int) -> pa.Array:
        if turn < 7:
            return pa.array(chance.uniform(0, 1000, rows).round(3))
        if turn < 9:
            return pa.array(chance.normal(50, 10, rows).round(2), mask=chance.random(rows) < 0.02)
        if turn < 11:
            return pa.array(chance.integers(0, 500, rows))
        return kinds.take(chance.integers(0, 8 if turn == 11 else 40, rows))

    cells = {f"x{at}": column(at % 13) for at in range(columns - 1)}
    score = np.add(cells["x0"], cells["x1"]) + chance.normal(0, 200, rows)
    return pa.table(cells | {"label": np.where(score > 1000, "yes", "no")})


def write_table(path: Path, rows: int, columns: int) -> Path:
    csv.write_csv(made_table(rows, columns), path, csv.WriteOptions(quoting_style="none"))
    return path
