"""Consecutive steps of one epoch, as planned, and the line of metrics that describes them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from nirtrain.schedules.annealing import Floats
from nirtrain.schedules.stages import Integers

Line = dict[str, Any]
"""A line of metrics.jsonl. It describes an epoch, or `validate_every` steps."""


@dataclass(frozen=True, eq=False)
class Steps:
    """An epoch, or a part of one. The arrays have an item for each step."""

    epoch: int
    start: int
    """How many steps the run takes before these."""

    sizes: Integers
    full_sizes: Integers
    """The sizes that the schedule asks for. An epoch's last batches may be smaller."""

    rates: Floats
    momenta: Floats | None = None
    resizes: bool = False
    """Whether the batch size can change between two lines of metrics."""

    @property
    def end(self) -> int:
        return self.start + len(self.sizes)

    def parts(self, start: int, every: int | None) -> Iterator["Steps"]:
        """Yield the steps after step `start` of the run, cut after each multiple of `every`."""
        while start < self.end:
            end = min(self.end, start - start % every + every) if every else self.end
            span = slice(start - self.start, end - self.start)
            yield replace(
                self,
                start=start,
                sizes=self.sizes[span],
                full_sizes=self.full_sizes[span],
                rates=self.rates[span],
                momenta=None if self.momenta is None else self.momenta[span],
            )
            start = end

    def line(self, earlier: Line | None = None) -> Line:
        """Return the planned figures of a line of metrics.

        If the line began in an earlier epoch, `earlier` holds its figures so far.
        """
        line = {
            "epoch": self.epoch,
            "step": self.end,
            "batch_size": int(self.full_sizes[0]),
            "batch_size_end": int(self.full_sizes[-1]) if self.resizes else None,
            "lr": float(self.rates[0]),
            "lr_max": float(self.rates.max()),
            "lr_end": float(self.rates[-1]),
            "momentum": None if self.momenta is None else float(self.momenta[0]),
            "steps": len(self.sizes),
            "samples": int(self.sizes.sum()),
        }
        if earlier:
            line |= {key: earlier.get(key) for key in ("batch_size", "lr", "momentum")}
            line |= {key: earlier[key] + line[key] for key in ("steps", "samples")}
            line["lr_max"] = max(earlier["lr_max"], self.rates.max().item())
        return {key: value for key, value in line.items() if value is not None}
