"""A network with its loss and its weights, on one back end."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

from numpy.typing import NDArray

from nirtrain.backends.base import Backend
from nirtrain.config.backbone import Backbone
from nirtrain.config.model import ModelConfig
from nirtrain.config.root import Config
from nirtrain.data.samples import Problem, Samples
from nirtrain.graph.ops import CountEqual, Store
from nirtrain.graph.value import ONE, Value, field_of
from nirtrain.model.tensors import Tensors
from nirtrain.nn.fitting import Observed
from nirtrain.nn.loss import Scored, choose_loss, score_heads
from nirtrain.nn.network import Network
from nirtrain.optim.groups import Groups
from nirtrain.ranks import ALONE, Ranks


class Model:
    """A network whose weights start as zeros. Every rank holds the same weights."""

    def __init__(
        self,
        config: Config,
        problem: Problem,
        backend: Backend,
        ranks: Ranks = ALONE,
        members: int | None = None,
    ) -> None:
        problem = choose_loss(config.loss, problem)
        self.problem = problem
        self.backend = backend
        self.ranks = ranks
        self.precision = config.precision
        self.network = Network(config.model, problem, members)
        # An ensemble is never trained as one, and `groups` name a single member's layers.
        optimizer = config.optimizer.model_copy(update={"groups": []} if members else {})
        factor = _backbone_lr_factor(config.model, problem.backbone)
        held = config.model.freeze_statistics
        groups = Groups(optimizer, self.network.parameters, factor, held)
        self.groups = groups
        self.weights = Tensors([*groups.all_learned, *groups.measured, *groups.frozen], backend)
        self.loads = 0
        self.updates = 0
        """These two counts show when a value that was derived from the weights is stale."""

    def blank_copy(self) -> Self:
        """Return the same model with weights of its own, which start as zeros."""
        blank = copy(self)
        blank.weights = Tensors([*self.weights.parameters.values()], self.backend)
        return blank

    def load(self, weights: Mapping[str, NDArray[Any]]) -> None:
        self.weights.write(weights.items())
        self.loads += 1

    def ensemble(self, config: Config, backend: Backend) -> "Model":
        """Return all the members of `folds` as one model, whose weights start as zeros."""
        return Model(config, self.problem, backend, self.ranks, config.folds)

    def initialize(self, seed: int, samples: Samples | None = None) -> None:
        """Draw the first weights. Those such as bins are fitted to the training `samples`."""
        self.weights.write(self.network.initial_weights(seed))
        if samples and self.network.fitted:
            observed = self.observed(samples)
            for parameters, fit in self.network.fitted:
                self.weights.write(zip((p.name for p in parameters), fit(observed), strict=True))
        self.loads += 1

    def observed(self, samples: Samples) -> Observed:
        assert samples.targets is not None
        return Observed(
            samples.inputs[:, 0, 0],
            samples.targets,
            samples.rows,
            self.problem.offset,
            self.problem.scale,
            samples.weights,
            samples.groups,
            images=samples.inputs,
        )

    def scored(self, outputs: Value, weighted: bool = False) -> tuple[Scored, list[Value]]:
        """Score the outputs against the field "targets". All heads have the same weight.

        The second result has the sinks that every step needs.
        """
        scored = score_heads(self.problem, outputs)
        losses = scored.losses if self.problem.only_head else scored.losses.mean("channels")
        scored = replace(scored, losses=losses * field_of("weights") if weighted else losses)
        sinks = [scored.losses.then(Store("losses"))]
        if self.problem.only_head and self.problem.classifies:
            sinks.append(scored.predictions.then(CountEqual("correct"), ONE, field_of("targets")))
        return scored, sinks


def _backbone_lr_factor(model: ModelConfig, backbone: Backbone | None) -> float:
    """Return the factor on the backbone's learning rate, which is 0 if it is frozen."""
    if not backbone or model.freeze:
        return 0
    # A transformer forgets what it knows at a far lower rate than a convolutional network does.
    is_transformer = backbone.family in ("dinov2", "vit")
    return model.backbone_lr_factor or (0.01 if is_transformer else 0.1)
