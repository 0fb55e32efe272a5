"""The critical batch size, from made-up curves with a known answer."""

from types import SimpleNamespace

import numpy as np
import pytest

from nirtrain.config.root import Config
from nirtrain.jobs.report.critical import batch_scaling

BASE = {"epochs": 1, "data": {"train": "unread.npz"}, "model": {"layers": ["dense"]}}


def run(size, critical, chance, every=5, collapses=False, luck=0.05, noise=0.06):
    """Its score passes 0.84, with noise that is the larger for a smaller size."""
    needed = 100 * (1 + critical / size) * chance.lognormal(sigma=luck)
    steps = np.arange(every, 4 * needed, every)
    scores = 0.84 + 0.03 * np.log(steps / needed) + chance.normal(0, noise / size**0.5, len(steps))
    if collapses:
        scores[len(steps) // 2 :] = 0.1
    return SimpleNamespace(
        config=Config.model_validate(BASE | {"minibatch": size, "metric": "accuracy"}),
        history=[{"batch_size": size, "val_accuracy": scores[0]}],
        column={"step": steps, "val_accuracy": scores}.get,
    )


def scaling(seed, sizes=(32, 128, 512, 2048, 8192), critical=500, **more):
    chance = np.random.default_rng(seed)
    return batch_scaling([run(size, critical, chance, **more) for size in sizes], 0.84)


@pytest.mark.parametrize("more", [{"every": 2}, {"every": 20}, {"collapses": True}])
def test_intervals_hold_the_truth(more):
    found = [scaling(seed, **more).critical for seed in range(20)]
    assert np.median([each.value for each in found]) == pytest.approx(500, rel=0.1)
    assert sum(each.low < 500 < each.high for each in found) >= 17
    assert np.median([each.high / each.low for each in found]) < 1.8


@pytest.mark.parametrize(
    ("sizes", "advice"),
    [
        ((32, 64, 128), "such as 512"),
        ((4096, 8192, 16384), "such as 1024"),
        ((64, 999), "3 batch sizes"),
    ],
)
def test_a_grid_that_misses_it_says_what_to_add(sizes, advice):
    found = scaling(0, sizes)
    assert found.critical is None and advice in found.advice[0]


def test_intervals_from_one_seed_and_three_sizes_hold_the_truth():
    """The curves are smooth, so only one residual tells how much runs differ."""
    found = [scaling(seed, (32, 512, 8192), every=40, noise=0).critical for seed in range(60)]
    assert sum(each.low < 500 < each.high for each in found) >= 54
