"""A model's members: one, or under `folds` several, each trained without one fold of the samples.

Under `refit`, each member has a copy that trains on all the rows. It takes the same steps, so the
epoch and the rates that validation chooses hold for both.

Recording a step takes time and memory, so members take turns in a few trainers, and each stays in
its trainer until another needs the room. They share nothing, so it changes no result which trainer
has which, or how many trainers there are.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from nirtrain.backends.base import Backend
from nirtrain.config.root import Config
from nirtrain.data.samples import Problem, Samples
from nirtrain.errors import SettingError
from nirtrain.model.model import Model
from nirtrain.model.predictor import Predictor
from nirtrain.model.tensors import Prefixed, Tensors
from nirtrain.nn.network import MOST_PARAMETERS, member_prefix
from nirtrain.random import Stream
from nirtrain.ranks import Ranks
from nirtrain.training.pace import CALL_SECONDS
from nirtrain.training.state import REFITTED, VALIDATED
from nirtrain.training.trainer import Trainer


@dataclass(eq=False)
class Member:
    number: int
    samples: Samples
    seed: int
    tensors: dict[str, Tensors] = field(default_factory=dict)
    """All that a step changes. They lie in the member's trainer if it has one, or in `store`."""

    store: dict[str, Tensors] = field(default_factory=dict)
    """Copies of its tensors, each made when first needed. "best" holds its best weights."""

    def save(self, name: str, tensors: Tensors) -> Tensors:
        if name in self.store:
            self.store[name].copy_from(tensors)
        else:
            self.store[name] = tensors.copy()
        return self.store[name]


class Members(list[Member]):
    """The members of one model. Their weights are zeros until `initialize` is called."""

    def __init__(
        self,
        config: Config,
        problem: Problem,
        backend: Backend,
        samples: Samples,
        ranks: Ranks,
        refit: bool = False,
    ) -> None:
        super().__init__(_members(config, samples, refit))
        self.samples = samples
        self.validated = self[: config.folds or 1]
        """All but the refitted copies."""
        self._config = config
        self._backend = backend
        # A step on images has work enough for every thread, and takes too much memory to take
        # several at once.
        side_by_side = len(self) > 1 and ranks.size == 1 and problem.shape[:2] == (1, 1)
        parts = backend.shared_out(len(self)) if side_by_side else [backend]
        models = [Model(config, problem, part, ranks) for part in parts]
        total = len(self) * models[0].network.parameter_count
        if total > MOST_PARAMETERS:
            raise SettingError(
                ("folds",),
                f"the members have {total:,} parameters in all, and the limit is "
                f"{MOST_PARAMETERS:,}; lower this, or make the model smaller",
            )
        self.trainers = [Trainer(model, config, self[0].samples) for model in models]
        self._occupants: dict[Trainer, Member] = {}
        for member in reversed(self):
            self._move_in(member, self.trainers[member.number % len(self.trainers)])

    def initialize(self, start: Callable[[Model, int], None]) -> None:
        """Draw each member's first weights. `start` may change them, given its number."""
        for trainer, members in self._turns():
            for member in members:
                trainer.model.initialize(member.seed, member.samples)
                start(trainer.model, member.number)
                if trainer.average:
                    trainer.average.weights.copy_from(trainer.model.weights)

    def each(self, work: Callable[[Member, Trainer], Iterator[None]]) -> Iterator[None]:
        """Do some work on every member. No work is running whenever this yields."""

        def in_turn(trainer: Trainer, members: Iterator[Member]) -> Iterator[None]:
            for member in members:
                yield from work(member, trainer)

        return _side_by_side([in_turn(*turns) for turns in self._turns()])

    def tensors(self, name: str) -> Tensors | Prefixed:
        """Return all the members' tensors of one kind, named as in the whole model."""
        return self._named([member.tensors[name] for member in self])

    def copy_of_validated(self) -> Tensors | Prefixed:
        """Copy the weights that validation scores, over the previous copy, and return them."""
        return self._named(
            [member.save("best", member.tensors[self._validated]) for member in self]
        )

    @cached_property
    def predictor(self) -> Predictor:
        """The predictor of the whole model. With one member, it follows that member's weights."""
        if len(self) == 1:
            return self.trainers[0].predictor
        return Predictor(self.trainers[0].model.ensemble(self._config, self._backend))

    def as_they_stand(self) -> Predictor:
        """Return `predictor`, loaded with the present weights of the validated members."""
        if len(self) > 1:
            self.predictor.model.load(_joined([m.tensors[self._validated] for m in self.validated]))
        return self.predictor

    def _named(self, sets: Sequence[Tensors]) -> Tensors | Prefixed:
        count = len(self.validated)
        if len(sets) > count:
            return Prefixed({VALIDATED: _joined(sets[:count]), REFITTED: _joined(sets[count:])})
        return _joined(sets)

    @property
    def _validated(self) -> str:
        return "average" if self._config.average else "weights"

    def _turns(self) -> list[tuple[Trainer, Iterator[Member]]]:
        """Return each trainer with its members: the one that it holds, then any that still wait."""
        waiting = iter([member for member in self if member not in self._occupants.values()])
        return [
            (trainer, chain([member], map(self._move_in, waiting, repeat(trainer))))
            for trainer, member in self._occupants.items()
        ]

    def _move_in(self, member: Member, trainer: Trainer) -> Member:
        leaving = self._occupants.get(trainer)
        if leaving:
            leaving.tensors = {n: leaving.save(n, each) for n, each in trainer.tensors.items()}
        for name, tensors in member.tensors.items():
            trainer.tensors[name].copy_from(tensors)
        member.tensors = trainer.tensors
        self._occupants[trainer] = member
        trainer.take_on(member.samples, member.seed)
        return member


def _members(config: Config, samples: Samples, refit: bool) -> list[Member]:
    """Return the validated members, followed by any refitted copies."""
    numbers = range(config.folds or 1)
    if config.folds:
        seeds = [Stream(config.seed).child("member", number).state for number in numbers]
    else:
        seeds = [config.seed]
    if samples.fold is None:
        row_sets = [samples.rows for _ in numbers]
    else:
        row_sets = [samples.rows[samples.fold[samples.rows] != number] for number in numbers]
    if refit:
        row_sets += [np.arange(len(samples.labels()))] * len(numbers)
        seeds *= 2

    # A member with fewer rows repeats some, so that all follow one plan.
    most = max(map(len, row_sets))
    members = []
    for number, (rows, seed) in enumerate(zip(row_sets, seeds, strict=True)):
        stretched = rows[np.arange(most) * len(rows) // most]
        members.append(Member(number, replace(samples, rows=stretched, fold=None), seed))
    return members


def _joined(sets: Sequence[Tensors]) -> Tensors | Prefixed:
    if len(sets) == 1:
        return sets[0]
    return Prefixed({member_prefix(number)[:-1]: each for number, each in enumerate(sets)})


def _side_by_side(works: list[Iterator[None]]) -> Iterator[None]:
    """Run each piece of work on a separate thread, and yield whenever all have paused."""
    if len(works) == 1:
        yield from works[0]
        return

    def goes_on(work: Iterator[None]) -> bool:
        until = time.perf_counter() + 5 * CALL_SECONDS
        return any(time.perf_counter() > until for _ in work)

    with ThreadPoolExecutor(len(works)) as pool:
        while works:
            unfinished = list(pool.map(goes_on, works))
            works = [work for work, more in zip(works, unfinished, strict=True) if more]
            yield
