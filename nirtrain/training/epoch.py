"""One member's part in an epoch: its steps, and its predictions for the validation samples."""

import math
import time
from collections.abc import Generator, Iterator
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from nirtrain.data.samples import Samples
from nirtrain.metrics.predictions import Predictions
from nirtrain.model.predictor import Outputs, Predictor
from nirtrain.schedules.steps import Steps
from nirtrain.scoring.scorer import Scorers
from nirtrain.training import noise, norms
from nirtrain.training.origin import watched_steps
from nirtrain.training.state import MemberState
from nirtrain.training.trainer import Trainer


@dataclass
class NotFiniteError(Exception):
    symptom: str
    step: int


def train_epoch(
    trainer: Trainer,
    epoch: Steps,
    state: MemberState,
    until: int,
    noise_scale: float | None,
    *,
    is_watched: bool = False,
) -> Iterator[None]:
    """Train on to step `until` of the run, pausing after each call of the trainer.

    `noise_scale` is the previous epoch's. `is_watched` looks for the origin of a divergence.
    """
    trainer.begin_epoch(epoch.epoch)
    train = partial(watched_steps, trainer) if is_watched else trainer.train
    # Steps begin where the plan's batches do: a position inside one goes back to its start.
    first = int(epoch.sizes.cumsum().searchsorted(state.position, "right"))
    state.steps = epoch.start + first
    state.position = int(epoch.sizes[:first].sum())
    count = until - epoch.start
    noise_points = noise.points(len(epoch.sizes)) if trainer.measures_noise else []
    norm_step = None
    if trainer.measures_norms and not is_watched:
        norm_step = norms.step_to_measure(epoch, first, count, state.norms)
    stops = noise_points if norm_step is None else [*noise_points, norm_step, norm_step + 1]
    for call in trainer.pace.calls(epoch.sizes[:count], first, stops):
        size = int(epoch.sizes[call.start])
        rates = epoch.rates[call]
        momenta = None if epoch.momenta is None else epoch.momenta[call]
        arguments = state.position, size, rates, state.steps, momenta
        if call.start == norm_step:
            scores, state.norms = norms.measured_step(trainer, *arguments)
        else:
            started = time.perf_counter()
            scores = train(*arguments)
            # Every rank must cut the epoch in the same places.
            seconds = max(trainer.model.ranks.gather(time.perf_counter() - started))
            trainer.pace.observe(size, len(rates), seconds)
        state.add(scores)
        if not math.isfinite(state.loss + state.squared_error):
            good = int(np.argmin(np.isfinite(scores.losses))) // size
            raise NotFiniteError("the loss is not finite at", state.steps + good + 1)
        state.steps += len(rates)
        if call.stop in noise_points:
            moments = noise.measure_ahead(
                trainer, len(trainer.samples), state.position, noise_scale
            )
            moments += noise.GradientMoments(*state.gradient_moments)
            state.gradient_moments = list(astuple(moments))
        yield
    # A bad gradient need not show in a later loss: relu and max_pool can swallow it.
    check_weights(trainer, state.steps)
    norms.add_weights(state.norms, trainer.model.weights)


def check_weights(trainer: Trainer, steps: int) -> None:
    if not trainer.is_finite():
        raise NotFiniteError("a gradient or a weight is not finite by", steps)


def validate(
    predictor: Predictor, samples: Samples, steps: int, outputs: list[Outputs] | None = None
) -> Generator[None, None, list[list[Predictions]]]:
    """Predict for the samples, pausing after each piece. Add the raw pieces to any `outputs`."""

    def raw_pieces() -> Iterator[Outputs]:
        for piece in predictor.pieces(samples):
            if outputs is not None:
                outputs.append(piece)
            yield piece

    pieces = []
    for piece in Scorers(predictor.model.problem).answers(samples, raw_pieces()):
        if not all(np.isfinite(x.losses).all() and np.isfinite(x.predicted).all() for x in piece):
            raise NotFiniteError("the validation loss is not finite after", steps)
        pieces.append(piece)
        yield
    return pieces
