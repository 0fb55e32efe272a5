"""The scores of a run. A task fills in the parts that it has, and the displays show those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nirtrain.metrics.differences import verdict
from nirtrain.metrics.estimates import Score
from nirtrain.metrics.predictions import Predictions
from nirtrain.metrics.table import LOSS, METRICS


@dataclass(frozen=True)
class Totals:
    """The loss and the metrics of one target. For tags, each is the mean over the tags."""

    loss: Score
    metrics: dict[str, Score]

    @staticmethod
    def of(heads: Sequence[Predictions], names: Sequence[str]) -> "Totals":
        return Totals(LOSS.score(heads), {name: METRICS[name].score(heads) for name in names})


@dataclass(frozen=True)
class Baseline:
    """The scores of a rule that needs no model, on the same samples."""

    rule: str
    """The rule in words, such as "always the mean"."""

    values: dict[str, float]
    """The rule's scores, by the metric's name."""

    label: str | None = None
    """The class that completes the words of `rule`, if any."""

    key: str = "baseline"
    """The prefix of its JSON keys."""


@dataclass(frozen=True)
class Rates:
    """The figures of one class. One that has nothing to count is None."""

    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class ClassScores:
    name: str
    support: int
    rates: Rates


@dataclass(frozen=True)
class Confusion:
    correct: int
    matrix: list[list[int]] | None
    """A row for each true class and a column for each predicted one, unless there are too many."""


@dataclass(frozen=True)
class CalibrationBin:
    """A bin of samples with similar probabilities: their mean, and how often they came true."""

    samples: int
    predicted: float
    observed: Score


@dataclass(frozen=True)
class Reliability:
    temperature: float
    bins: list[CalibrationBin]


@dataclass(frozen=True)
class ThresholdScores:
    threshold: float
    rates: Rates
    cost: float | None


@dataclass(frozen=True)
class Intervals:
    below: dict[float, Score]
    """The share of the samples at or below each quantile, by the quantile's level."""

    coverage: Score
    """The share of the samples between the outermost quantiles."""

    width: float


@dataclass(frozen=True, kw_only=True)
class Details:
    """The figures that a task reports besides its metrics. One that does not apply is empty."""

    classes: list[ClassScores] = field(default_factory=list)
    new_classes: list[str] = field(default_factory=list)
    """The classes or tags that training lacked."""

    positive_class: str | None = None
    confusion: Confusion | None = None
    reliability: Reliability | None = None
    threshold: float | None = None
    """The threshold in use, or None if the likelier class is predicted."""

    thresholds: list[ThresholdScores] = field(default_factory=list)
    r2: Score | None = None
    intervals: Intervals | None = None


@dataclass(frozen=True)
class Slice:
    """The scores of the samples that share a value in some column."""

    value: str
    samples: int
    totals: Totals
    baselines: list[Baseline]
    difference: dict[str, Score] | None = None
    """Each metric minus the first run's, in a comparison."""


@dataclass(frozen=True)
class Slices:
    column: str
    slices: list[Slice]
    """The slices, with the worst first."""


@dataclass(frozen=True, kw_only=True)
class TargetScores:
    """The scores of one column of labels."""

    name: str
    task: str
    samples: int
    weighted: bool
    metric: str | None
    """The config's metric, if it applies to this target."""

    main_metric: str
    """The config's metric if it applies, and otherwise the task's usual one."""

    tuned_on: list[str]
    """The settings that were chosen on these same samples, such as the epoch."""

    totals: Totals
    baselines: list[Baseline]
    details: Details
    overlap: int
    """The number of samples that are copies of training samples."""

    without_overlap: Totals | None
    """The totals of the other samples, if there are both copies and others."""

    first_copies: list[str]
    """The places of the first few copies. Each is a picture's file, or a table's line."""

    out_of_reach: int
    """The number of samples whose label the model cannot predict."""

    unfamiliar: Mapping[str, Mapping[Any, int]]
    by: Slices | None = None
    difference: dict[str, Score] | None = None
    """Each metric minus the first run's, in a comparison."""

    difference_at_same_threshold: dict[str, Score] | None = None
    """The differences when the first run uses this run's threshold, if the thresholds differ."""

    @property
    def is_no_worse(self) -> bool | None:
        """Whether the main metric is not clearly worse than the first run's; None if unknown."""
        difference = (self.difference or {}).get(self.main_metric)
        if difference is None or difference.error is None:
            return None
        return verdict(self.main_metric, difference) != "worse"


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The scores of one run on one set of samples."""

    run: str
    finished: bool
    epoch: int | None
    split: str
    before_refit: bool
    epoch_cross_validated: bool
    """Whether each fold of the samples is scored in the epoch that the other folds chose."""

    samples: int
    overlap: int
    loss: Score
    """The mean over all the heads."""

    targets: list[TargetScores]
    unlabelled: list[str]
    """The targets that have no label in any of the samples."""

    @property
    def has_several_targets(self) -> bool:
        """Whether output must say which target a figure belongs to."""
        return len(self.targets) + len(self.unlabelled) > 1


@dataclass(frozen=True)
class Comparison:
    """The scores of several runs on the same samples."""

    samples: int
    left_out: int
    """The number of samples that were not scored, because one of the runs trained on them."""

    runs: list[Scores]
