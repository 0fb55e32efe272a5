"""The table with a row for each epoch. Its widths are fixed, so rows are printed as they come."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nirtrain.config.lr import ConstantConfig, DropConfig, PlateauConfig
from nirtrain.config.minibatch import AdaptiveConfig
from nirtrain.config.root import Config
from nirtrain.display.figures import NOTHING, duration, number, percent
from nirtrain.display.streams import print_result
from nirtrain.display.terminal import show_heading

Line = Mapping[str, Any]
USUAL_WIDTH = 80


@dataclass(frozen=True)
class Column:
    heading: str
    width: int
    text: Callable[[Line], str]


class EpochTable:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        roomy = sum(column.width + 2 for column in columns) - 2 <= USUAL_WIDTH
        self._gap = "  " if roomy else " "
        self._has_rows = False

    def add_row(self, line: Line) -> None:
        if not self._has_rows:
            self._has_rows = True
            show_heading(self._aligned([column.heading for column in self._columns]))
        print_result(self._aligned([column.text(line) for column in self._columns]))

    def _aligned(self, cells: list[str]) -> str:
        widths = (column.width for column in self._columns)
        return self._gap.join(map(str.rjust, cells, widths))


def plan_table(config: Config, samples: int) -> EpochTable:
    counts = [_column(key, key, 9, "{:,}".format) for key in ("steps", "samples")]
    return EpochTable([*_schedule_columns(config, config.epochs, samples), *counts])


def training_table(
    config: Config, epochs: int, samples: int, regression: bool, validated: bool
) -> EpochTable:
    columns = _schedule_columns(config, epochs, samples)
    for split, prefix in [("train", ""), ("val", "val ")][: 1 + validated]:
        columns.append(_column(f"{prefix}loss", f"{split}_loss", 8, number))
        if regression:
            columns.append(_column(f"{prefix}rmse", f"{split}_rmse", 9, number))
        else:
            columns.append(_column(f"{prefix}acc", f"{split}_accuracy", 7, percent))
    if isinstance(config.minibatch.schedule, AdaptiveConfig):
        columns.append(_column("noise", "noise_scale", 5, _noise_scale))
    return EpochTable([*columns, _column("time", "seconds", 5, duration)])


def _schedule_columns(config: Config, epochs: int, samples: int) -> list[Column]:
    lr = config.lr
    by_epoch = isinstance(lr.schedule, ConstantConfig | DropConfig | PlateauConfig)
    steady = by_epoch and not lr.warmup and not lr.noise
    return [
        _column("epoch", "epoch", max(5, len(str(epochs))), str),
        _column("batch", "batch_size", max(5, len(str(samples))), str),
        Column("rate", 8 if steady else 18, _rate),
    ]


def _column(heading: str, key: str, width: int, text: Callable[[Any], str]) -> Column:
    return Column(heading, width, lambda line: text(line[key]))


def _noise_scale(scale: float | None) -> str:
    return NOTHING if scale is None else format(scale, ".0f" if scale < 99_999 else ".0e")


def _rate(line: Line) -> str:
    first, last = f"{line['lr']:.3g}", f"{line['lr_end']:.3g}"
    return first if first == last else f"{first}..{last}"
