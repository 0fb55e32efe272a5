"""A dense layer on bins, against the product with the bins spelt out in float64."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pytest

from nirtrain.backends.base import Binned
from tests.backends.passes import Pass, assert_close, floats


@dataclass
class Layer:
    """A made-up layer. Its numbers have `counts` bins, about a fifth of which stay empty."""

    counts: list[int]
    before: int
    after: int
    units: int

    def __post_init__(self):
        turns = range(max(self.counts))
        self.owners = [at for turn in turns for at, most in enumerate(self.counts) if turn < most]
        self.starts, self.slopes, self.means = np.zeros((3, len(self.owners)))
        chance = np.random.default_rng(0)
        for number, count in enumerate(self.counts):
            own = np.equal(self.owners, number)
            widths = chance.choice([0, 0.125, 0.25, 0.5, 1], count)
            self.starts[own] = np.cumsum(widths) - widths - widths.sum() / 2
            self.slopes[own] = np.divide(1, widths, out=np.zeros(count), where=widths > 0)
            self.means[own] = chance.integers(0, 16, count) / 16 * (widths > 0)
        rows = self.before + len(self.owners) + self.after
        self.gains, self.scales = floats(2, rows)
        self.weight, self.bias = floats(rows, self.units), floats(1, self.units, seed=1)

    def features(self, x, numbers):
        bins = ((numbers[:, self.owners] - self.starts) * self.slopes).clip(0, 1) - self.means
        return np.hstack([x[:, : self.before], bins, x[:, self.before :]])

    def record(self, one, x, numbers):
        edges = [one.matrix(row[None], forms={}) for row in (self.starts, self.slopes, self.means)]
        factors = [one.matrix(row[None]) for row in (self.gains, self.scales)]
        binned = Binned(self.before, tuple(self.owners), *edges, *factors, one.matrix(self.weight))
        tensors = (one.tensor(values[:, None, None]) for values in (x, numbers))
        return one.ops.binned_dense(*tensors, binned, one.matrix(self.bias))

    def samples(self, count):
        """Some numbers lie on an edge, and some beyond the last."""
        numbers = floats(count, len(self.counts)) * 4
        numbers[::3] = numbers[::3].round()
        return floats(count, self.before + self.after, seed=2), numbers


LAYERS = {
    "one number": Layer([7], before=1, after=0, units=3),
    "ragged": Layer([1, 30, 2, 256, 5], before=9, after=70, units=100),
    "many numbers": Layer([6] * 37, before=40, after=74, units=128),
    "a large weight": Layer([12] * 3, before=700, after=5, units=200),
}


def run_both_ways(backend, layer, count, *, accumulate=False, threads=2):
    """Return the outputs, the gradients of the weight and the gains, and any of the features."""
    one = Pass(backend, count, accumulate, threads)
    y, backward = layer.record(one, *layer.samples(count))
    gradients = one.matrix(np.ones_like(layer.weight)), one.matrix(np.ones((1, len(layer.gains))))
    dx = backward(one.tensor(floats(count, 1, 1, layer.units)), gradients, layer.after > 0)
    return one.run(y, *gradients, *([dx] if layer.after else []))


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
@pytest.mark.parametrize(("count", "accumulate"), [(1, False), (23, True), (150, False)])
def test_it_is_the_product_with_the_bins(backend, layer, count, accumulate):
    y, of_weight, of_gains, *dx = run_both_ways(backend, layer, count, accumulate=accumulate)
    features = layer.features(*layer.samples(count)) * layer.scales
    dy = floats(count, 1, 1, layer.units)[:, 0, 0]
    slopes = dy @ layer.weight.T
    assert_close(y[:, 0, 0], (features * layer.gains) @ layer.weight + layer.bias)
    assert_close(of_weight, (features * layer.gains).T @ dy + accumulate)
    assert_close(of_gains[0], (features * slopes).sum(axis=0) + accumulate)
    for found in dx:
        assert_close(found[:, 0, 0], (slopes * layer.gains * layer.scales)[:, -layer.after :])


def test_a_nan_and_huge_numbers_act_as_in_the_product(backend):
    layer = LAYERS["ragged"]
    x, numbers = layer.samples(4)
    numbers[:, 1] = np.nan, 1e30, -1e30, 0
    one = Pass(backend, 4)
    [y] = one.run(layer.record(one, x, numbers)[0])
    expected = (layer.features(x, numbers) * layer.scales * layer.gains) @ layer.weight + layer.bias
    assert np.isnan(y[0]).all()
    assert_close(y[:, 0, 0], expected)


def binned_digest(threads):
    results = run_both_ways("compiled", LAYERS["many numbers"], 300, threads=threads)
    return hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest()
