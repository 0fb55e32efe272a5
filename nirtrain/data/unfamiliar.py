"""Counting, by column, what later data holds that the training data did not."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["out_of_range", "unseen", "missing"]
MOST_LINES = 12


@dataclass
class Unfamiliar:
    rows: int = 0
    cells: Counter[tuple[str, Kind]] = field(default_factory=Counter)

    def add(self, other: "Unfamiliar") -> None:
        self.rows += other.rows
        self.cells.update(other.cells)

    def by_column(self) -> dict[str, dict[Kind, int]]:
        """Gaps count only where they are all that a column has."""
        found: dict[str, dict[Kind, int]] = {}
        for (column, kind), count in self.cells.items():
            if count and (kind != "missing" or count == self.rows > 1):
                found.setdefault(column, {})[kind] = count
        return found

    def lines(self) -> list[str]:
        lines = [
            f'Column "{column}": {_said(kind, count, self.rows)}.'
            for column, counts in self.by_column().items()
            for kind, count in counts.items()
        ]
        if (more := len(lines) - MOST_LINES) > 1:
            lines[MOST_LINES:] = [f"And {more:,} more such columns."]
        return lines


def _said(kind: Kind, count: int, rows: int) -> str:
    if kind == "missing":
        return f"missing in all {rows:,} rows"
    values = f"{count:,} of {rows:,} value{'s' * (rows > 1)}"
    if kind == "unseen":
        return f"{values} unseen in training"
    return f"{values} out of range, beyond what training saw"
