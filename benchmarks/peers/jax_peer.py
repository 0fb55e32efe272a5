"""The JAX peer, with `jit` on each step or `scan` over many.

The data stays on the device, and the state's buffers are donated.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from numpy.typing import NDArray

from benchmarks.layers import Layer
from benchmarks.peers.jax_model import Tree, apply, initialize
from benchmarks.workloads import OPTIMIZERS, RATE, Workload

Step = Callable[[Tree, Array, Array], tuple[Tree, Array]]


def trainer(
    layers: Sequence[Layer], optimizer: optax.GradientTransformation, seed: int = 0
) -> tuple[Tree, Step]:
    """Return the initial state, and a function from a state and a batch to a state and a loss."""

    def step(state: Tree, inputs: Array, labels: Array) -> tuple[Tree, Array]:
        weights, statistics, moments, count = state

        def loss(weights: Tree) -> tuple[Array, Tree]:
            key = jax.random.fold_in(jax.random.key(seed, impl="rbg"), count)
            outputs, moved = apply(layers, weights, statistics, inputs, key)
            return _mean_loss(outputs, labels), moved

        (value, moved), gradient = jax.value_and_grad(loss, has_aux=True)(weights)
        updates, moments = optimizer.update(gradient, moments)
        return (optax.apply_updates(weights, updates), moved, moments, count + 1), value

    weights, statistics = initialize(layers, np.random.default_rng(seed))
    return jax.tree.map(jnp.array, (weights, statistics, optimizer.init(weights), 0)), step


def score(
    layers: Sequence[Layer], state: Tree, inputs: Array, labels: Array
) -> tuple[Array, Array]:
    """Return the mean loss and the number of correct predictions."""
    outputs, _ = apply(layers, state[0], state[1], inputs, None)
    return _mean_loss(outputs, labels), (outputs.argmax(1) == labels).sum()


def _mean_loss(outputs: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy(outputs, jax.nn.one_hot(labels, outputs.shape[1])).mean()


class JaxPeer:
    def __init__(
        self, workload: Workload, inputs: NDArray[np.float32], labels: NDArray[np.int64], scan: bool
    ) -> None:
        layers = workload.traced
        momentum = OPTIMIZERS["sgd"]["momentum"]
        optimizer = optax.adam(RATE) if workload.optimizer == "adam" else optax.sgd(RATE, momentum)
        unroll = 4 if workload.step_seconds < 2e-4 else 1  # The loop itself costs a tiny step 10%.
        self.scan = scan
        self.data = jnp.asarray(inputs), jnp.asarray(labels, jnp.int32)
        self.state, step = trainer(layers, optimizer)

        def one(state: Tree, data: Tree, rows: Array) -> tuple[Tree, Array]:
            return step(state, data[0][rows], data[1][rows])

        def many(state: Tree, data: Tree, batches: Array) -> tuple[Tree, Array]:
            return lax.scan(
                lambda state, rows: one(state, data, rows), state, batches, unroll=unroll
            )

        def score_one(state: Tree, data: Tree, first: Array, batch: int) -> Tree:
            return score(layers, state, *(lax.dynamic_slice_in_dim(a, first, batch) for a in data))

        def score_many(state: Tree, data: Tree, firsts: Array, batch: int) -> Tree:
            return lax.map(lambda first: score_one(state, data, first, batch), firsts)

        self._step = jax.jit(many if scan else one, donate_argnums=0)
        self._score = jax.jit(score_many if scan else score_one, static_argnums=3)

    def train(self, batches: NDArray[np.int64]) -> float:
        batches = batches.astype(np.int32)
        for rows in [batches] if self.scan else batches:
            self.state, loss = self._step(self.state, self.data, rows)
        return float(np.mean(np.asarray(loss)))

    def evaluate(self, start: int, batch: int, batches: int) -> float:
        firsts = start + batch * np.arange(batches, dtype=np.int32)
        for first in [firsts] if self.scan else firsts:
            scores = self._score(self.state, self.data, first, batch)
        return float(np.mean(np.asarray(scores[0])))
