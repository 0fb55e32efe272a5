"""sweep.json: the grid's rows from best to worst, and which differences are only noise."""

from dataclasses import dataclass
from math import hypot, sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from nirtrain.errors import InputError
from nirtrain.files import read_limited, write_whole
from nirtrain.metrics.table import METRICS

RANKING = "sweep.json"
MOST_RANKING_BYTES = 64 * 2**20

NORMAL_95 = 1.96
STUDENT_95 = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}

Metric = Annotated[str, Field(pattern=f"^val_(loss|{'|'.join(METRICS)})$")]
"""A validation score's key in metrics.jsonl."""


class SeedRun(BaseModel):
    seed: int
    folder: str
    """The name of the run's folder, inside the sweep's."""
    score: float | None
    """The validation score, or None if the run diverged."""
    score_se: float | None = None
    """The score's sampling error, if the config names its metric."""
    test_score: float | None = None
    steps: int | None = None
    seconds: float | None = None


class Row(BaseModel):
    label: str
    config: str
    settings: dict[str, str]
    validation_samples: int
    runs: list[SeedRun] = []
    invalid: str | None = None
    """The reason why this setting was not trained, if it was not."""
    mean: float | None = None
    """The mean score. It is None if any seed diverged, as the others' mean would be biased."""
    error: float | None = None
    """The standard error of `mean`."""
    interval: float | None = None
    """Half the width of the 95% interval."""
    tied: bool = False
    """Whether this row is within noise of the first row."""
    # These three are means over the seeds too.
    test_mean: float | None = None
    steps: float | None = None
    seconds: float | None = None

    @property
    def diverged(self) -> list[SeedRun]:
        return [run for run in self.runs if run.score is None]


class Ranking(BaseModel):
    metric: Metric
    verdict: str
    rows: list[Row]

    def save(self, folder: Path) -> None:
        write_whole(folder / RANKING, self.model_dump_json(indent=1).encode() + b"\n")


def read_ranking(folder: Path) -> Ranking:
    try:
        return Ranking.model_validate_json(read_limited(folder / RANKING, MOST_RANKING_BYTES))
    except ValidationError:
        raise InputError(
            f"{folder / RANKING}: damaged; run the sweep again to rewrite it"
        ) from None


@dataclass(frozen=True)
class _Estimate:
    row: Row
    mean: float
    error: float
    freedom: int
    """Degrees of freedom; 0 when `error` comes from the validation set's size."""


def rank(rows: list[Row], metric: Metric) -> Ranking:
    estimates = list(filter(None, (_estimate(row, metric) for row in rows)))
    estimates.sort(key=lambda estimate: estimate.mean, reverse=rises(metric))
    ranked = [
        estimate.row.model_copy(
            update={
                "mean": estimate.mean,
                "error": estimate.error,
                "interval": critical_value(estimate.freedom) * estimate.error,
                "tied": _within_noise(estimates[0], estimate, metric),
                "test_mean": _mean([run.test_score for run in estimate.row.runs]),
                "steps": _mean([run.steps for run in estimate.row.runs]),
                "seconds": _mean([run.seconds for run in estimate.row.runs]),
            }
        )
        for estimate in estimates
    ]
    failed = [row for row in rows if row.diverged] + [row for row in rows if row.invalid]
    return Ranking(metric=metric, verdict=_verdict(ranked), rows=ranked + failed)


def rises(metric: Metric) -> bool:
    return metric != "val_loss" and METRICS[metric.removeprefix("val_")].rises


def critical_value(freedom: int) -> float:
    """Return Student's t for a two-sided 95% interval: from a table, or by a series beyond it."""
    if not freedom:
        return NORMAL_95
    series = NORMAL_95 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
    return STUDENT_95.get(freedom, series)


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _estimate(row: Row, metric: Metric) -> _Estimate | None:
    scores = [run.score for run in row.runs if run.score is not None]
    if row.diverged or row.invalid:
        return None
    mean = fmean(scores)
    if len(set(scores)) > 1:
        return _Estimate(row, mean, stdev(scores) / sqrt(len(scores)), len(scores) - 1)
    # With no spread over seeds, use the sampling error. If that was not measured, an RMSE's is
    # worked out for normal errors, and a loss is treated as the square of an RMSE.
    count = row.validation_samples
    measured = row.runs[0].score_se
    if rises(metric):
        return _Estimate(row, mean, max(measured or 0, _wilson_arm(mean, count) / NORMAL_95), 0)
    power = 2 if metric == "val_loss" else 1
    return _Estimate(row, mean, measured or power * mean / sqrt(2 * count), 0)


def _wilson_arm(share: float, count: int) -> float:
    """Return the longer side of Wilson's interval. Unlike the usual one, it is not 0 at 100%."""
    pull = NORMAL_95**2 / count
    half = sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (half + pull * abs(share - 0.5)) / (1 + pull)


def _within_noise(first: _Estimate, other: _Estimate, metric: Metric) -> bool:
    gap = abs(first.mean - other.mean)
    error = hypot(first.error, other.error)
    # However well the seeds agree, a few samples more right could be chance (McNemar's test).
    if rises(metric) and gap * first.row.validation_samples <= NORMAL_95**2:
        return True
    freedom = 0
    if first.freedom and other.freedom:  # Welch's test
        shares = (first.error / error) ** 4 + (other.error / error) ** 4
        freedom = max(1, round(first.freedom / shares))
    return gap <= critical_value(freedom) * error


def _verdict(ranked: list[Row]) -> str:
    if not ranked:
        return "Every setting diverged; try lower rates."
    if len(ranked) == 1:
        return "There is only one result, so nothing to compare it with."
    rivals = sum(row.tied for row in ranked) - 1
    if not rivals:
        return "The first row leads all others by more than noise."
    others = "the other marked one" if rivals == 1 else f"the {rivals} other marked ones"
    return (
        f"The first row and {others} differ by no more than noise; more --seeds may separate them."
    )
