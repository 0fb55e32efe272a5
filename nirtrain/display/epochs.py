"""The table of epochs. Its columns have fixed widths, so rows are printed as they come."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nirtrain.config.lr import ConstantConfig, DropConfig, PlateauConfig
from nirtrain.config.minibatch import ReplaceDecayConfig
from nirtrain.display.figures import NOTHING, duration, number, percent
from nirtrain.display.score_text import metric_column
from nirtrain.display.streams import is_terminal, print_message, print_verbatim
from nirtrain.display.terminal import console_for, show_heading
from nirtrain.schedules.plan import Plan
from nirtrain.schedules.steps import Line

USUAL_WIDTH = 80
MOST_EVEN_ROWS = 20


@dataclass(frozen=True)
class Column:
    heading: str
    key: str
    width: int
    text: Callable[[Line], str]
    spare: int = 0
    """The column's rank for being dropped. A narrow terminal drops the highest first, never 0."""


class EpochTable:
    """A table of epochs that is printed a row at a time.

    On a terminal, a long run shows only rows at even intervals, and where the batch size changes.
    """

    def __init__(self, columns: Sequence[Column], plan: Plan, epochs: int) -> None:
        self._columns = list(columns)
        self._gap = " "
        self._clock = "epoch"
        self._interval = 1
        every = plan.config.validate_every
        if is_terminal(sys.stdout) and every:
            steps = sum(line["steps"] for line in plan.preview()) * epochs // plan.epochs
            self._clock = "step"
            self._interval = every * _interval(-(-steps // every))
        elif is_terminal(sys.stdout):
            self._interval = _interval(epochs)
        self._latest: Line | None = None
        self._shown: set[int] = set()
        self._rows = 0

    def add_row(self, line: Line) -> None:
        before = self._latest
        self._latest = line
        self._rows += 1
        if before is None:
            self._fit(line)
            show_heading(self._aligned([column.heading for column in self._columns]))
        elif line[self._clock] % self._interval and _sizes(line) == (_sizes(before)[1],) * 2:
            return
        self._show(line)

    def finish(self, kept: Line | None = None) -> None:
        """Add the last row and the kept one if they were hidden, and say how many still are."""
        if not self._latest:
            return
        self._show(self._latest)
        if kept:
            self._show(kept, " kept")
        if len(self._shown) < self._rows:
            print_message(
                f"Showing {len(self._shown):,} of {self._rows:,} rows. "
                "A pipe or --json gets all of them."
            )

    def _show(self, line: Line, remark: str = "") -> None:
        if line["step"] not in self._shown and (self._interval > 1 or not remark):
            self._shown.add(line["step"])
            print_verbatim(self._aligned([column.text(line) for column in self._columns]) + remark)

    def _fit(self, first: Line) -> None:
        """Keep the columns that the run has figures for, and that the terminal has room for."""
        is_validated = first.get("val_loss") is not None
        room = console_for(sys.stdout).width
        keys = {key for key in first if is_validated or not key.startswith("val_")}
        self._columns = [column for column in self._columns if column.key in keys]
        while self._width(1) > room and any(column.spare for column in self._columns):
            self._columns.remove(max(self._columns, key=lambda column: column.spare))
        self._gap = "  " if self._width(2) <= min(room, USUAL_WIDTH) else " "

    def _width(self, gap: int) -> int:
        return sum(column.width + gap for column in self._columns) - gap

    def _aligned(self, cells: list[str]) -> str:
        widths = (column.width for column in self._columns)
        return self._gap.join(map(str.rjust, cells, widths))


def plan_table(plan: Plan) -> EpochTable:
    columns = _schedule_columns(plan, plan.epochs)
    if not _is_steady(plan):
        columns.append(_column("first rate", "lr", 10, _rate, spare=2))
        columns.append(_column("last rate", "lr_end", 9, _rate))
    counts = [_column(key, key, 9, "{:,}".format, spare=1) for key in ("steps", "samples")]
    return EpochTable([*columns, *counts], plan, plan.epochs)


def training_table(plan: Plan, epochs: int) -> EpochTable:
    columns = _schedule_columns(plan, epochs)
    for split, prefix, spare in [("train", "", 2), ("val", "val ", 0)]:
        columns.append(_column(f"{prefix}loss", f"{split}_loss", 8, number))
        columns.append(_column(f"{prefix}rmse", f"{split}_rmse", 9, number, spare))
        columns.append(_column(f"{prefix}acc", f"{split}_accuracy", 7, percent, spare))
    columns.append(_column("val mase", "val_mase", 9, number))
    name = plan.config.metric
    if name and name not in ("accuracy", "rmse", "mase"):
        heading, text = metric_column(name)
        columns.append(_column(heading, f"val_{name}", 9, text))
    columns.append(_column("noise", "noise_scale", 5, _noise_scale))
    return EpochTable([*columns, _column("time", "seconds", 5, duration, spare=1)], plan, epochs)


def _schedule_columns(plan: Plan, epochs: int) -> list[Column]:
    digits = len(str(plan.largest))
    columns = [
        _column("epoch", "epoch", max(5, len(str(epochs))), str),
        Column("batch", "batch_size", max(5, 2 * digits + 1 if plan.resizes else digits), _batch),
        Column("rate", "lr", 8, lambda line: _rate(line.get("lr_max") or line["lr"])),
    ]
    if plan.config.validate_every:
        columns.insert(1, _column("step", "step", 7, str))
    columns.append(_column("momentum", "momentum", 8, "{:.3f}".format, spare=3))
    return columns


def _is_steady(plan: Plan) -> bool:
    """Return whether the rate is constant within each row."""
    lr = plan.config.lr
    holds = isinstance(lr.schedule, ConstantConfig | PlateauConfig) or (
        isinstance(lr.schedule, DropConfig) and not any(e % 1 for e in lr.schedule.listed_epochs)
    )
    if isinstance(plan.config.minibatch.schedule, ReplaceDecayConfig):
        holds = lr.schedule.type != "wsd"
    return holds and not (lr.warmup or lr.noise or plan.resizes)


def _interval(epochs: int) -> int:
    """Return the least of 1, 2, 5, 10, 20 and so on that leaves about a screen of rows."""
    rounded = (digit * 10**power for power in range(10) for digit in (1, 2, 5))
    return int(next(step for step in rounded if epochs <= step * MOST_EVEN_ROWS))


def _column(
    heading: str, key: str, width: int, text: Callable[[Any], str], spare: int = 0
) -> Column:
    return Column(heading, key, width, lambda line: text(line[key]), spare)


def _sizes(line: Line) -> tuple[int, int]:
    return line["batch_size"], line.get("batch_size_end") or line["batch_size"]


def _batch(line: Line) -> str:
    return ">".join(map(str, dict.fromkeys(_sizes(line))))


def _noise_scale(scale: float | None) -> str:
    return NOTHING if scale is None else format(scale, ".0f" if scale < 99_999 else ".0e")


def _rate(rate: float) -> str:
    """Write a rate in plain decimals, unless eight characters would not hold two of its digits."""
    if 1e-5 <= rate < 1e-4:
        return f"{rate:.6f}".rstrip("0")
    return re.sub(r"e\+?(-?)0*", r"e\1", format(rate, ".3g" if rate >= 1e-4 else ".2g"))
