"""The epoch loop: steps, validation, early stopping and the best weights."""

import math
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np

from nirtrain.config.root import Config
from nirtrain.data.samples import Samples
from nirtrain.errors import RunError
from nirtrain.schedules.notes import lower_rate
from nirtrain.schedules.plan import EpochPlan, Plan
from nirtrain.training import collapse, noise
from nirtrain.training.answers import Answers
from nirtrain.training.decision import Decision
from nirtrain.training.feed import Outcome
from nirtrain.training.judge import Judge
from nirtrain.training.metrics import ordered_sum, squares
from nirtrain.training.pace import Pace
from nirtrain.training.predictor import Predictor
from nirtrain.training.state import EpochLine, EpochTotals, FitState, Snapshot, Weights
from nirtrain.training.trainer import Trainer

RECHECKED_SAMPLES = 4096


class DivergedError(RunError):
    """A loss, a gradient or a weight is no longer finite, or the run has lost all it learnt."""


@dataclass(frozen=True)
class Advanced:
    """One call of the trainer is done, and trained on this many samples."""

    samples: int


@dataclass(frozen=True)
class EpochEnded:
    line: EpochLine


class Fit:
    """Trains a model. After any record that it yields, it can be saved, or dropped."""

    def __init__(
        self,
        trainer: Trainer,
        plan: Plan,
        config: Config,
        validation: Samples | None,
        target_unit: float | None,
    ) -> None:
        """`target_unit` is a regression target's standard deviation, and None for classes."""
        self.trainer = trainer
        self.model = trainer.model
        if trainer.average:
            trainer.average.load(self.model.weights)
        self.predictor = Predictor(trainer.average or self.model)
        """Of the weights that are validated and kept."""
        self.judge = Judge(self.predictor.model, config.metric)
        self.plan = plan
        self.state = FitState()
        self._validation = validation
        self._target_unit = target_unit
        self._patience = config.early_stopping.patience if config.early_stopping else math.inf
        self._keeps_best = config.keep == "best"
        self._measures_noise = config.minibatch.measures_noise
        self._best_weights: Weights = {}
        self._pace = Pace()

    @property
    def out_of_patience(self) -> bool:
        return self.state.epochs - self.state.best_epoch >= self._patience

    def goes_on(self, epochs: int) -> bool:
        """A budget of steps is spent in full, even if that takes more epochs than expected."""
        unspent = self.state.steps - self.state.current.steps < (self.plan.config.steps or 0)
        return (self.state.epochs < epochs or unspent) and not self.out_of_patience

    def coming_epoch(self) -> EpochPlan:
        """The first that is not finished."""
        state = self.state
        return self.plan.epoch(state.epochs + 1, state.history, state.steps - state.current.steps)

    def until(self, epochs: int) -> Iterator[Advanced | EpochEnded]:
        while self.goes_on(epochs):
            yield from self._epoch()
        if not self._keeps_best:
            self._check_collapse()

    def snapshot(self) -> Snapshot:
        """It copies nothing, so save it before training goes on."""
        self._check_weights()
        weights, optimizer = self.model.weights, self.trainer.optimizer_state
        average = self.trainer.average.weights if self.trainer.average else {}
        return Snapshot(self.state, weights, optimizer, self._best_weights, average)

    def restore(self, snapshot: Snapshot) -> None:
        self.model.load(snapshot.weights)
        self.trainer.optimizer_state.write(snapshot.optimizer.items())
        if self.trainer.average:
            self.trainer.average.load(snapshot.average)
        self.state = snapshot.state
        self._best_weights = snapshot.best_weights

    def settle(self, snapshot: Snapshot) -> Decision | None:
        """Take on the weights that are kept, and calibrate them on the validation samples."""
        self.predictor.model.load(snapshot.kept_weights)
        if self._validation is None:
            return None
        return self.judge.decide(self._validation, self.predictor.pieces(self._validation))

    def _epoch(self) -> Iterator[Advanced | EpochEnded]:
        state, totals = self.state, self.state.current
        started = time.perf_counter() - totals.seconds
        plan = self.coming_epoch()
        validated: list[Answers] = []
        for stage in self._train(plan), self._validate(self._validation, validated):
            for record in stage:
                totals.seconds = time.perf_counter() - started
                yield record
        line: EpochLine = plan.line() | self._train_scores(totals)
        line |= self.judge.line(Answers.joined(validated) if validated else None)
        if self._measures_noise:
            line["noise_scale"] = noise.GradientMoments(*totals.gradient_moments).scale
        line["seconds"] = time.perf_counter() - started
        state.record(line, self.judge.metric)
        if self._keeps_best and state.best_epoch == plan.epoch:
            self._best_weights = dict(self.predictor.model.weights)
        yield EpochEnded(line)

    def _train(self, plan: EpochPlan) -> Iterator[Advanced]:
        state, totals = self.state, self.state.current
        self.trainer.begin_epoch(plan.epoch)
        points = noise.points(plan.steps) if self._measures_noise else []
        for call in self._pace.calls(plan.sizes, totals.steps, points):
            size, rates = int(plan.sizes[call.start]), plan.rates[call]
            momenta = None if plan.momenta is None else plan.momenta[call]
            started = time.perf_counter()
            outcome = self.trainer.train(totals.samples, size, rates, state.steps, momenta)
            # Every rank must cut the epoch in the same places.
            seconds = max(self.model.ranks.gather(time.perf_counter() - started))
            self._pace.observe(size, len(rates), seconds)
            self._add(totals, outcome)
            if not math.isfinite(totals.loss + totals.squared_error):
                good = int(np.argmin(np.isfinite(outcome.losses))) // size
                raise self._diverged("the loss is not finite at", state.steps + good + 1)
            totals.steps += len(rates)
            state.steps += len(rates)
            if totals.steps in points:
                last = state.history[-1]["noise_scale"] if state.history else None
                moments = noise.measure_ahead(self.trainer, self.plan.samples, totals.samples, last)
                moments += noise.GradientMoments(*totals.gradient_moments)
                totals.gradient_moments = list(astuple(moments))
            yield Advanced(size * len(rates))
        # A bad gradient need not show in a later loss: relu and max_pool can swallow it.
        self._check_weights()

    def _validate(self, samples: Samples | None, pieces: list[Answers]) -> Iterator[Advanced]:
        if samples is None:
            return
        for answers in self.judge.answers(samples, self.predictor.pieces(samples)):
            pieces.append(answers)
            if not (np.isfinite(answers.losses).all() and np.isfinite(answers.predicted).all()):
                raise self._diverged("the validation loss is not finite after", self.state.steps)
            yield Advanced(0)

    def _add(self, totals: EpochTotals, outcome: Outcome) -> None:
        totals.samples += len(outcome.losses)
        totals.correct += outcome.correct
        with np.errstate(invalid="ignore"):
            totals.loss = ordered_sum(outcome.losses, totals.loss)
            if outcome.errors is not None:
                totals.squared_error = ordered_sum(squares(outcome.errors), totals.squared_error)

    def _train_scores(self, totals: EpochTotals) -> EpochLine:
        count = totals.samples
        line = {"train_loss": totals.loss / count}
        if self._target_unit is not None:
            return line | {
                "train_rmse": self._target_unit * math.sqrt(totals.squared_error / count)
            }
        return line | {"train_correct": totals.correct, "train_accuracy": totals.correct / count}

    def _check_weights(self) -> None:
        if not self.trainer.is_finite():
            raise self._diverged("a gradient or a weight is not finite by", self.state.steps)

    def _check_collapse(self) -> None:
        """The training samples have the last word: a model that overfits has not diverged."""
        train, history = self.trainer.samples, self.state.history
        guess = partial(collapse.ConstantGuess.on, model=self.model, target_unit=self._target_unit)
        splits = {"train": train, "val": self._validation}
        guesses = {split: guess(samples) for split, samples in splits.items() if samples}
        if not (epoch := collapse.suspect_epoch(history, guesses)):
            return
        some = replace(train, rows=train.rows[:: -(-len(train) // RECHECKED_SAMPLES)])
        pieces: list[Answers] = []
        list(self._validate(some, pieces))
        line = Judge(self.predictor.model).line(Answers.joined(pieces))
        if guess(some).share(line, "val") >= guesses["train"].hardly_better(history, "train"):
            symptom = "it lost what it had learnt, and ends about as bad as a constant guess"
            raise self._failure(symptom, history[epoch - 1])

    def _diverged(self, symptom: str, step: int) -> DivergedError:
        return self._failure(f"{symptom} step {step:,}", self.coming_epoch().line())

    def _failure(self, symptom: str, line: EpochLine) -> DivergedError:
        epoch, rate = line["epoch"], max(line["lr"], line["lr_end"])
        return DivergedError(
            f"training diverged: {symptom} (epoch {epoch}, at a rate of {rate:.3g}); "
            + lower_rate(self.plan, epoch)
        )
