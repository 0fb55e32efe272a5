"""The loop over epochs: validation, early stopping and the best weights."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean

import numpy as np

from nirtrain.config.root import Config
from nirtrain.data.samples import Samples
from nirtrain.errors import RunError
from nirtrain.model.model import Model
from nirtrain.model.predictor import Predictor
from nirtrain.model.tensors import Prefixed
from nirtrain.model.weights import Weights
from nirtrain.schedules.growth import Epoch
from nirtrain.schedules.notes import lower_rate
from nirtrain.schedules.plan import Past, Plan
from nirtrain.schedules.steps import Line, Steps
from nirtrain.scoring.calibration import Calibration
from nirtrain.scoring.scorer import Scorers, joined
from nirtrain.scoring.trend import best_trends
from nirtrain.training import collapse, noise, norms, origin
from nirtrain.training.collapse import ConstantGuess
from nirtrain.training.epoch import NotFiniteError, check_weights, train_epoch, validate
from nirtrain.training.epoch_choice import EpochChoice
from nirtrain.training.members import Member, Members
from nirtrain.training.state import FitState, MemberState, Snapshot
from nirtrain.training.trainer import Trainer
from nirtrain.training.validation import Validation

RECHECKED_SAMPLES = 4096


class DivergedError(RunError):
    """A loss, a gradient or a weight is no longer finite, or the run has collapsed."""

    def with_origin(self, sentence: str | None) -> "DivergedError":
        """Return the error, followed by any sentence on the layer that is to blame."""
        return DivergedError(f"{self}. {sentence}") if sentence else self


class Fit:
    """Trains a model's members on one plan. Whenever it pauses, it can be saved, or dropped."""

    def __init__(
        self,
        members: Members,
        config: Config,
        validation: Samples | None,
        steps: int | None = None,
    ) -> None:
        """Pass `steps` if the run was extended to a larger budget than the config's."""
        self.members = members
        self.trainer = members.trainers[0]
        self.model = self.trainer.model
        """The first member's model. All members share its architecture."""
        self.scorers = Scorers(self.model.problem, config)
        self.plan = Plan(config, len(members[0].samples), steps)
        self.state = FitState([MemberState() for _ in members])
        self.setback: str | None = None
        """A sentence for the user, if the run ended clearly worse than it once was."""
        self.has_overflowed = False
        """Whether training ended on something that is not finite."""
        self._is_watched = False
        self._patience = config.early_stopping.patience if config.early_stopping else math.inf
        self._keeps_best = config.keep == "best"
        self._best_weights: Weights = {}
        self._choice: EpochChoice | None = None
        self._validation: Validation | None = None
        if validation:
            if (
                config.metric
                and self._keeps_best
                and EpochChoice.suits(validation, self.model.problem)
            ):
                self._choice = EpochChoice(validation, self.scorers)
            keeps_outputs = self._choice is not None
            self._validation = Validation(validation, len(members.validated), keeps_outputs)

    @property
    def moment(self) -> int:
        """How far the run has come, in samples."""
        position = sum(member.position for member in self.state.members) // len(self.members)
        return max(len(self.state.epochs) - 1, 0) * self.plan.samples + position

    @property
    def out_of_patience(self) -> bool:
        return len(self.state.history) - self.state.best >= self._patience

    def goes_on(self, epochs: int) -> bool:
        """Return whether training is left. A budget of steps may take more than `epochs`."""
        state = self.state
        is_left = state.finished_epochs < epochs or state.counted < self.plan.budget
        return is_left and not self.out_of_patience

    def coming_epoch(self) -> Steps:
        """Return the steps of the first epoch that is not finished."""
        return self._planned(self.state.finished_epochs + 1)

    def until(self, epochs: int) -> Iterator[Steps | Line | None]:
        """Train to the end of so many epochs.

        Yield the steps that come next, None after each moment's work, and each line of scores.
        """
        state = self.state
        every = self.plan.config.validate_every
        with self._diverging():
            while self.goes_on(epochs):
                # A line of scores may change the plan, so the epoch is planned again for each part.
                epoch = self.coming_epoch()
                if epoch.epoch > len(state.epochs):
                    state.epochs.append(Epoch(epoch.end, int(epoch.full_sizes[0])))
                    for member in state.members:
                        member.position = 0
                        member.gradient_moments = []
                part = next(epoch.parts(state.counted, every))
                yield part
                yield from self._take(epoch, part, ends_line=not every or part.end % every == 0)
            if state.line:
                yield from self._take(self._planned(len(state.epochs)), None, ends_line=True)
            if not self._keeps_best:
                yield from self._check_collapse()

    def snapshot(self) -> Snapshot:
        """Return the state of the training. It is no copy, so save it before training goes on."""
        with self._diverging():
            for trainer in self.members.trainers:
                check_weights(trainer, self.state.steps)
        tensors = self.members.tensors
        average: Weights = tensors("average") if self.trainer.average else {}
        choice = self._choice.tensors if self._choice else {}
        return Snapshot(
            self.state, tensors("weights"), self._optimizer, self._best_weights, average, choice
        )

    def restore(self, snapshot: Snapshot) -> None:
        """Take up a snapshot. Call this only before training begins."""
        self.members.tensors("weights").write(snapshot.weights.items())
        self._optimizer.write(snapshot.optimizer.items())
        if self.trainer.average:
            self.members.tensors("average").write(snapshot.average.items())
        if snapshot.best_weights:
            best = self.members.copy_of_validated()
            best.write(snapshot.best_weights.items())
            self._best_weights = best
        if self._choice and snapshot.epoch_choice:
            self._choice.tensors = {name: x.copy() for name, x in snapshot.epoch_choice.items()}
        elif snapshot.state.history:
            self._choice = None  # it would have missed the earlier epochs
        state = snapshot.state
        self.state = state
        if state.epochs:  # a larger budget takes up again the epoch that the last one cut short
            state.epochs[-1].end = self._planned(len(state.epochs)).end

    def rewind_and_watch(self, snapshot: Snapshot | None) -> None:
        """Go back to a snapshot, or to the start. Training will then raise `OriginFound`."""
        self._is_watched = True
        if snapshot:
            self.restore(snapshot)
            return
        shapes = self._optimizer.shapes
        self._optimizer.write((name, np.zeros(shape, np.float32)) for name, shape in shapes.items())
        self.members.initialize(lambda model, number: None)
        self.state = FitState([MemberState() for _ in self.members])

    def settle(self, snapshot: Snapshot) -> list[Calibration]:
        """Give `predictor` the weights that are kept, calibrated on the validation samples."""
        model = self.predictor.model
        config = self.plan.config
        model.load(snapshot.validated_weights)
        if self._validation is None:
            return []
        validation = self._validation.samples
        trends = best_trends(self.members.samples, validation, self.predictor)
        if any(trends):
            problem = model.problem.with_trends(trends)
            model = Model(config, problem, model.backend, model.ranks, config.folds)
            model.load(snapshot.validated_weights)
            self.members.predictor = Predictor(model)
        decided = self.scorers.decide(validation, self.predictor, config.data.time is not None)
        model.load(snapshot.kept_weights)
        return [
            calibration.model_copy(update={"trend": trend})
            for calibration, trend in zip(decided, trends, strict=True)
        ]

    @property
    def validation_samples(self) -> Samples | None:
        return self._validation.samples if self._validation else None

    @property
    def predictor(self) -> Predictor:
        return self.members.predictor

    @property
    def _optimizer(self) -> Prefixed:
        names = self.trainer.optimizer_state.sets
        return Prefixed({name: self.members.tensors(name) for name in names})

    def _planned(self, number: int) -> Steps:
        epochs = self.state.epochs
        before = epochs[number - 2].end if number > 1 else 0
        return self.plan.epoch(number, Past(self.state.history, epochs), before)

    def _take(self, epoch: Steps, part: Steps | None, ends_line: bool) -> Iterator[Line | None]:
        """Take a part of the epoch's steps. If that ends a line, validate and yield the line."""
        state = self.state
        started = time.perf_counter() - state.seconds
        validation = self._validation if ends_line else None
        for _ in self._work(epoch, part.end if part else state.counted, validation):
            state.seconds = time.perf_counter() - started
            yield None
        scale = state.line.get("noise_scale")
        if part:
            state.counted = part.end
            state.line = part.line(state.line)
            if part.end == epoch.end:
                moments = (noise.GradientMoments(*m.gradient_moments) for m in state.members)
                scale = sum(moments, noise.GradientMoments()).scale
                state.epochs[-1].noise_scale = scale
        if self.trainer.measures_noise:
            state.line["noise_scale"] = scale
        if not ends_line:
            return

        answers, outputs = validation.collect() if validation else ([], None)
        answers = self.scorers.unbiased(answers)
        line = state.line | self._train_scores() | self.scorers.line(answers)
        if self.trainer.measures_norms:
            measured = [member.norms for member in state.members[: len(self.members.validated)]]
            line["norms"] = norms.mean_over_members(measured, list(self.model.network.shapes))
        if self._choice and outputs:
            self._choice.consider(answers, outputs)
        state.record(line | {"seconds": time.perf_counter() - started}, self.scorers.metric)
        if self._keeps_best and state.best == len(state.history):
            self._best_weights = self.members.copy_of_validated()
        yield state.history[-1]

    def _work(self, epoch: Steps, until: int, validation: Validation | None) -> Iterator[None]:
        """Bring every member to step `until`, and then predict for any `validation`."""
        state = self.state
        noise_scale = state.epochs[-2].noise_scale if epoch.epoch > 1 else None

        def turn(member: Member, trainer: Trainer) -> Iterator[None]:
            at = member.number
            yield from train_epoch(
                trainer, epoch, state.members[at], until, noise_scale, is_watched=self._is_watched
            )
            if validation and validation.is_out_of_fold and at < len(self.members.validated):
                yield from validation.predict(trainer.predictor, until, part=at)

        yield from self.members.each(turn)
        if validation and not validation.is_out_of_fold:
            yield from validation.predict(self.members.as_they_stand(), until)

    def _train_scores(self) -> Line:
        """Return the training scores since the last line, as means over the validated members."""
        states = self.state.members[: len(self.members.validated)]
        sums = ((m.samples, m.loss, m.correct, m.squared_error) for m in states)
        count, loss, correct, squared_error = map(fmean, zip(*sums, strict=True))
        line = {"train_loss": loss / count}
        head = self.model.problem.only_head
        if not head or head.is_forecast:
            return line
        if not head.classes:
            return line | {"train_rmse": head.units.std * math.sqrt(squared_error / count)}
        return line | {"train_correct": round(correct), "train_accuracy": round(correct) / count}

    def _check_collapse(self) -> Iterator[None]:
        """Raise if the final weights have lost much of what was learnt, and note a lesser loss.

        The training samples have the last word, as a model that overfits has not diverged.
        """
        problem = self.model.problem
        train = self.members[0].samples
        history = collapse.by_epoch(self.state.history)
        guess = ConstantGuess.on(train, problem)
        epoch = collapse.suspect_epoch(history, guess)
        if not epoch:
            return

        stride = math.ceil(len(train) / RECHECKED_SAMPLES)
        some = replace(train, rows=train.rows[::stride])
        pieces = yield from validate(self.members.as_they_stand(), some, self.state.steps)
        share = ConstantGuess.on(some, problem).share(Scorers(problem).line(joined(pieces)), "val")
        lost = guess.lead_lost(share, history)
        amount = "all" if lost >= 1 else f"{lost:.0%}"
        symptom = f"the model lost {amount} of what it had learnt"
        if lost >= collapse.COLLAPSE:
            first = self.members[0]
            growth = origin.most_grown(self.model, first.tensors["weights"], first.seed)
            raise self._failure(symptom, history[epoch - 1]).with_origin(growth)
        if lost >= collapse.SETBACK:
            self.setback = (
                f"The saved model is worse than an earlier one: from epoch {epoch}, {symptom}. "
                f"Set keep: best, or prevent it: {lower_rate(self.plan, epoch)}."
            )

    @contextmanager
    def _diverging(self) -> Iterator[None]:
        try:
            yield
        except NotFiniteError as error:
            self.has_overflowed = True
            symptom = f"{error.symptom} step {error.step:,}"
            raise self._failure(symptom, self._planned(len(self.state.epochs)).line()) from None

    def _failure(self, symptom: str, line: Line) -> DivergedError:
        epoch = line["epoch"]
        rate = line.get("lr_max", line["lr"])
        return DivergedError(
            f"training diverged: {symptom} (epoch {epoch}, at a rate of {rate:.3g}); "
            + lower_rate(self.plan, epoch)
        )
