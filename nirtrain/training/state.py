"""The state of a training run. Resuming needs only this, the weights and the optimizer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nirtrain.exact import ordered_sum, squares
from nirtrain.metrics.table import rank
from nirtrain.model.weights import Weights
from nirtrain.schedules.growth import Epoch
from nirtrain.schedules.steps import Line
from nirtrain.training.feed import StepScores

VALIDATED = "validated"
REFITTED = "refitted"
"""The prefixes of a snapshot's names under `refit`."""


@dataclass
class MemberState:
    steps: int = 0
    position: int = 0
    """How many of the epoch's samples the member has trained on."""

    gradient_moments: list[float] = field(default_factory=list)
    """The fields of `noise.GradientMoments`, summed over the epoch."""

    samples: int = 0
    loss: float = 0.0
    correct: int = 0
    squared_error: float = 0.0
    """The four fields above are sums since the last line of metrics."""

    norms: dict[str, dict[str, float]] = field(default_factory=dict)
    """The norms of the latest step that `measure_norms` measured since the last line."""

    def add(self, scores: StepScores) -> None:
        self.position += len(scores.losses)
        self.samples += len(scores.losses)
        self.correct += scores.correct
        with np.errstate(invalid="ignore"):
            self.loss = ordered_sum(scores.losses, self.loss)
            if scores.errors is not None:
                self.squared_error = ordered_sum(squares(scores.errors), self.squared_error)


@dataclass
class FitState:
    """A run's progress. It has no random state, as draws follow from the seed and the position."""

    members: list[MemberState]
    history: list[Line] = field(default_factory=list)
    epochs: list[Epoch] = field(default_factory=list)
    """The epochs that have begun."""

    counted: int = 0
    """The steps that `history` and `line` describe. Members may be further on."""

    line: Line = field(default_factory=dict)
    """What is known of the next line, if it began in an earlier epoch."""

    seconds: float = 0.0
    """The time spent since the last line."""

    best: int = 0
    """The number of the first line with the best validation figures; 0 before there is one."""

    @property
    def steps(self) -> int:
        """The steps that every member has taken."""
        return min(member.steps for member in self.members)

    @property
    def finished_epochs(self) -> int:
        is_in_mid_epoch = self.epochs and self.counted < self.epochs[-1].end
        return len(self.epochs) - 1 if is_in_mid_epoch else len(self.epochs)

    def record(self, line: Line, metric: str | None) -> None:
        self.history.append(line)
        self.line = {}
        self.seconds = 0.0
        self.members = [MemberState(m.steps, m.position, m.gradient_moments) for m in self.members]
        if line["val_loss"] is not None and (
            not self.best or rank(line, metric) < rank(self.history[self.best - 1], metric)
        ):
            self.best = len(self.history)


@dataclass(frozen=True)
class Snapshot:
    """Everything that a run needs to carry on as if it had never stopped."""

    state: FitState
    weights: Weights
    optimizer: Weights
    best_weights: Weights
    """Empty unless the run keeps its best weights and has been validated."""

    average: Weights
    """Empty unless the run averages its weights."""

    epoch_choice: Weights
    """Empty unless the run cross-validates its choice of epoch: the tensors of `EpochChoice`."""

    @property
    def kept_weights(self) -> Weights:
        """The weights that the run would save if it ended now."""
        return self._chosen(REFITTED)

    @property
    def validated_weights(self) -> Weights:
        """The weights that the validation scores are of. They differ only under `refit`."""
        return self._chosen(VALIDATED)

    def _chosen(self, copy: str) -> Weights:
        weights = self.best_weights or self.average or self.weights
        prefix = f"{copy}."
        names = [name for name in weights if name.startswith(prefix)]
        return {name.removeprefix(prefix): weights[name] for name in names} or weights

    @property
    def kept_epoch(self) -> int:
        """The epoch that the kept weights come from, finished or not."""
        if self.best_weights:
            return int(self.state.history[self.state.best - 1]["epoch"])
        return len(self.state.epochs)


def kept_line(history: Sequence[Line], keep: str, metric: str | None) -> Line:
    return min(history, key=lambda line: rank(line, metric)) if keep == "best" else history[-1]
