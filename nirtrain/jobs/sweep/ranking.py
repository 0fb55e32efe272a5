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
"""A key of the lines."""


class SeedRun(BaseModel):
    seed: int
    folder: str
    """Inside the sweep's folder."""
    score: float | None
    """None if it diverged."""
    score_se: float | None = None
    """Its sampling error, if the config names its metric."""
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
    """Why it was not trained."""
    mean: float | None = None
    """None if any seed diverged: the mean of the survivors would flatter it."""
    error: float | None = None
    """One standard error."""
    interval: float | None = None
    """Half the width of the 95% interval."""
    tied: bool = False
    """Whether it is within noise of the first row."""
    test_mean: float | None = None
    steps: float | None = None
    seconds: float | None = None
    """These three are means over the seeds too."""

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
    estimates = [estimate for row in rows if (estimate := _estimate(row, metric))]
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
    """Student's t for 95%, two-sided; beyond the table, by its series in 1 / freedom."""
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
    # Without a spread, the sampling error stands in; an RMSE's is for normal errors, and a
    # loss is taken for its square.
    count, measured = row.validation_samples, row.runs[0].score_se
    if rises(metric):
        return _Estimate(row, mean, max(measured or 0, _wilson_arm(mean, count) / NORMAL_95), 0)
    power = 2 if metric == "val_loss" else 1
    return _Estimate(row, mean, measured or power * mean / sqrt(2 * count), 0)


def _wilson_arm(share: float, count: int) -> float:
    """The longer side of Wilson's interval, which does not vanish at 100% as the usual one does."""
    pull = NORMAL_95**2 / count
    half = sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (half + pull * abs(share - 0.5)) / (1 + pull)


def _within_noise(first: _Estimate, other: _Estimate, metric: Metric) -> bool:
    gap, error = abs(first.mean - other.mean), hypot(first.error, other.error)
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
    if not (rivals := sum(row.tied for row in ranked) - 1):
        return "The first row leads all others by more than noise."
    others = "the other marked one" if rivals == 1 else f"the {rivals} other marked ones"
    return f"The first row and {others} differ by no more than noise; more --seeds may part them."
