"""Sparse linear models: the kernel gives the bits of the NumPy loop."""

from copy import deepcopy

import numpy as np
import pytest

from nirtrain.backends.linear import MODELS, Models, SparseRows, descend, descend_in_numpy


def problem(seed, samples=60, features=40):
    chance = np.random.default_rng(seed)
    counts = chance.integers(1, 30, samples)
    starts = np.cumsum([0, *counts])
    used = np.concatenate([chance.permutation(features)[:count] for count in counts]).astype("i4")
    values = chance.uniform(0.1, 1, len(used)).astype("f4")
    pushes = values * chance.uniform(0.5, 2, features).astype("f4")[used]
    rows = SparseRows(starts, used, values, pushes, np.add.reduceat(values * pushes, starts[:-1]))
    models = Models(
        weights=chance.normal(size=(features, MODELS)).astype("f4"),
        duals=np.zeros((samples, MODELS), "f4"),
        targets=chance.choice([-1, 1], (samples, MODELS)).astype("f4"),
        costs=chance.choice([0, 0.5, 2], (samples, MODELS)).astype("f4"),
        hinges=chance.integers(0, 2, MODELS).astype("f4"),
    )
    return rows, models, chance.integers(0, samples, 5 * samples)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_and_numpy_agree_to_the_bit(seed):
    rows, models, order = problem(seed)
    plain = deepcopy(models)
    descend(rows, models, order)
    descend_in_numpy(rows, plain, order)
    assert models.duals.any()
    assert models.weights.tobytes() == plain.weights.tobytes()
    assert models.duals.tobytes() == plain.duals.tobytes()


def test_arrays_of_another_type_are_refused():
    rows, models, order = problem(0)
    with pytest.raises(ValueError, match="not laid out"):
        descend(rows, models, order.astype("i4"))
