"""Takes training steps, with a model, its training samples and its optimizer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.backends.base import Backend, Program
from nirtrain.backends.cutting import runs
from nirtrain.config.root import Config
from nirtrain.data.samples import Samples
from nirtrain.graph.ops import Store, Total, Uniform
from nirtrain.graph.rewrites import optimized
from nirtrain.graph.value import Value, joined, ordered
from nirtrain.model.model import Model
from nirtrain.model.predictor import Predictor
from nirtrain.model.recording import Recording
from nirtrain.model.tensors import Tensors
from nirtrain.nn.fitting import PARTS
from nirtrain.random import Stream, shuffle_partners
from nirtrain.training.accumulation import Accumulation
from nirtrain.training.feed import Arrays, Feed, StepScores
from nirtrain.training.pace import Pace
from nirtrain.training.update import STEPS_AT_ONCE, Update

LARGEST_MICRO = 4096
SIZES_IN_EPOCH = 3
"""The batch size, and those of the two last batches."""


class Trainer:
    def __init__(self, model: Model, config: Config, samples: Samples) -> None:
        self.model = model
        self.samples = samples
        self._seed = config.seed
        self._shuffles = config.data.shuffle
        self.measures_noise = config.minibatch.measures_noise
        self.measures_norms = config.measure_norms
        self.pace = Pace()
        frozen = {each.name for each in model.groups.frozen}
        outputs, trace = model.network.forward(True, frozen, config.data.augment.crop)
        scored, sinks = model.scored(outputs, weighted=samples.weights is not None)
        self.trace = trace
        self.losses = scored.losses
        results = ["losses"]
        head = model.problem.only_head
        if head and not (head.classes or head.is_forecast):
            results.append("outputs")
            sinks.append(scored.outputs.then(Store("outputs")))
        for measurement in trace.measurements:
            sinks += [value.then(Total(to)) for to, value in measurement.values.items()]
        self._draws = any(isinstance(value.op, Uniform) for value in ordered([outputs]))
        self._recording = Recording(model.weights, optimized(sinks, scored.losses), model.precision)

        group = model.network.group
        usual = min(self._recording.usual_samples, LARGEST_MICRO)
        self.micro = max((config.minibatch.micro or usual) // group, 1) * group
        """The most samples in one pass. It follows from the config and the shapes alone."""

        self._feed = Feed(model, samples, results, config.data.augment)
        self._means = trace.means
        if trace.means:
            width = trace.means.width * len(trace.means.categories)
            self._feed.fields["target_means"] = model.backend.zeros((len(samples), width))
        self._arrange(samples.rows, 0)
        self._epoch: int | None = None
        self._update = Update(model, config, trace.measurements)
        self.optimizer_state = self._update.state
        self.average = self._update.average
        """The model that holds the weights' moving average, if any. Load it before training."""
        # Each program has separate buffers, so only those of the present batch size are kept.
        programs = _Programs(model.backend, self._recording, self._feed, self._update)
        self._whole_step = lru_cache(SIZES_IN_EPOCH)(programs.whole_step)
        self._update_alone = lru_cache(SIZES_IN_EPOCH)(self._update.programs)
        # Also a first and a later micro-batch, and the batch whose norms are measured.
        backward = lru_cache(3 + SIZES_IN_EPOCH)(programs.backward)
        self._accumulation = Accumulation(model, self._update.gradient.memory, self.micro, backward)

    @cached_property
    def predictor(self) -> Predictor:
        """The predictor of the weights that are validated."""
        return Predictor(self.average or self.model)

    @property
    def tensors(self) -> dict[str, Tensors]:
        """All that a step changes."""
        average = {"average": self.average.weights} if self.average else {}
        return {"weights": self.model.weights, **average, **self.optimizer_state.sets}

    def take_on(self, samples: Samples, seed: int) -> None:
        """Go on with another member, whose state is in `tensors`, on as many samples as before."""
        self.samples = samples
        self._seed = seed
        self._epoch = None
        for changed in filter(None, (self.model, self.average)):
            changed.loads += 1

    def is_finite(self) -> bool:
        everything = self.model.weights, *self.optimizer_state.sets.values()
        return all(tensors.is_finite() for tensors in everything)

    def begin_epoch(self, epoch: int) -> None:
        """Draw the epoch's order, dropout and augmentation, from the seed and its number alone."""
        if epoch == self._epoch:
            return
        self._epoch = epoch
        feed = self._feed
        seed = self._seed
        rows = self.samples.rows
        if self._shuffles:
            rows = self.model.backend.shuffled(rows, shuffle_partners(seed, len(rows), epoch))
        self._arrange(rows, epoch)
        if self._draws:
            feed.draw_keys(Stream(seed).child("dropout", epoch))
        feed.draw_moves(Stream(seed).child("augment", epoch))

    def _arrange(self, rows: NDArray[np.int64], epoch: int) -> None:
        self._feed.arrange(rows)
        if self._means:
            draws = Stream(self._seed).child("parts", epoch).bits(len(self.samples.inputs))
            observed = self.model.observed(replace(self.samples, rows=rows))
            groups = rows if self.samples.groups is None else self.samples.groups[rows]
            parts = draws[groups] % PARTS
            self._feed.fill("target_means", self._means.for_training(observed, parts.astype(int)))

    def train(
        self,
        position: int,
        batch_size: int,
        rates: NDArray[np.float64],
        steps_done: int,
        momenta: NDArray[np.float64] | None = None,
        on_gradient: Callable[[Tensors], None] | None = None,
    ) -> StepScores:
        """Take a step for each rate, from `position` in the epoch's order.

        `on_gradient` is shown each batch's summed gradient, before the update. No bit changes.
        """
        model = self.model
        steps = len(rates)
        self._prepare(position, batch_size * steps)
        for changing in filter(None, (model, self.average)):
            changing.updates += 1
        numbers = self._update.step_numbers(rates, momenta, steps_done)
        is_one_pass = batch_size <= self.micro and model.ranks.size == 1
        if is_one_pass and self._update.is_one_pass and not on_gradient:
            for done in range(0, steps, STEPS_AT_ONCE):
                some = numbers[:, done : done + STEPS_AT_ONCE]
                self._update.set_steps(some)
                self._whole_step(batch_size).run(position + done * batch_size, some.shape[1])
        else:
            programs = self._update_alone(batch_size)
            with self._accumulation.of_batches(batch_size, steps) as sum_gradient:
                for step in range(steps):
                    self._update.set_steps(numbers[:, step : step + 1])
                    sum_gradient(position + step * batch_size)
                    if on_gradient:
                        on_gradient(self._update.gradient)
                    for program in programs:
                        program.run()
        share = model.ranks.share(batch_size, model.network.group)
        return self._feed.collect(position, steps, batch_size, share)

    def summed_gradient(self, position: int, count: int) -> Tensors:
        """Return the summed gradient of some training samples. The next step overwrites it."""
        self._prepare(position, count)
        with self._accumulation.of_batches(count, 1) as sum_gradient:
            sum_gradient(position)
        self._feed.forget_count()
        return self._update.gradient

    def flat_gradient(self, position: int, count: int) -> NDArray[Any]:
        """Return a copy of the summed gradient as one array, in the back end's layout."""
        totals = self.summed_gradient(position, count)
        return self.model.backend.read(totals.covering(self.model.groups.all_learned))

    def gradient(self, position: int, count: int) -> Arrays:
        """Return the mean gradient of some training samples, by name."""
        totals = self.summed_gradient(position, count)
        return {each.name: totals[each.name] / count for each in self.model.groups.all_learned}

    def are_finite(self, values: Sequence[Value], position: int, count: int) -> list[bool]:
        """Return for each value of the step's graph whether it is finite for all those samples."""
        backend = self.model.backend
        zeros = joined([(value * 0).mean("pixels").sum("channels") for value in values])
        recording = Recording(
            self.model.weights, [zeros.then(Store("zeros"))], self.model.precision
        )
        found = backend.zeros((position + count, len(values)))
        for first, repeats, samples in runs(count, self.micro):
            recorder = backend.recorder(samples)
            recording.record(recorder, self._feed.fields | {"zeros": found})
            recorder.finish().run(position + first, repeats)
        return [bool(column.all()) for column in np.isfinite(backend.read(found[position:])).T]

    def _prepare(self, position: int, count: int) -> None:
        if position < 0 or position + count > len(self._feed.samples):
            raise IndexError(f"the epoch has no samples {position} to {position + count}")
        self._recording.refresh(self.model.loads)  # steps leave alone what it derives from


@dataclass(frozen=True)
class _Programs:
    backend: Backend
    recording: Recording
    feed: Feed
    update: Update

    def whole_step(self, samples: int) -> Program:
        recorder = self.backend.recorder(samples)
        self.recording.record(recorder, self.feed.fields, self.update.gradient.matrix)
        self.update.record(recorder, samples)
        return recorder.finish()

    def backward(self, samples: int, adds: bool) -> Program:
        recorder = self.backend.recorder(samples, adds)
        self.recording.record(recorder, self.feed.fields, self.update.gradient.matrix)
        return recorder.finish()
