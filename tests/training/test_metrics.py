import math

import numpy as np
import pytest

from nirtrain.training import metrics
from nirtrain.training.pace import Pace


def test_classification_scores():
    targets, predictions = np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 2])
    scores = metrics.classification_scores(targets, predictions, np.zeros(5), list("abcd"))
    assert scores["confusion"] == [[2, 1, 0, 0], [0, 1, 1, 0], [0] * 4, [0] * 4]
    assert scores["precision"] == [1, 0.5, 0, None]
    assert scores["recall"] == [2 / 3, 0.5, None, None]
    assert scores["f1"] == [0.8, 0.5, 0, None]
    assert (scores["baseline_class"], scores["baseline_accuracy"]) == ("a", 0.6)
    assert scores["accuracy_se"] == pytest.approx(math.sqrt(0.6 * 0.4 / 4))


def test_auc_is_the_share_of_pairs_in_order():
    chance = np.random.default_rng(0)
    scores, positive = chance.integers(0, 9, 200), chance.random(200) < 0.3
    differences = scores[positive, None] - scores[~positive]
    pairs = np.mean((differences > 0) + 0.5 * (differences == 0))
    assert metrics.area_under_roc(scores, positive) == pytest.approx(pairs)
    assert metrics.area_under_roc(scores, np.ones(200, bool)) is None


def test_regression_scores_are_in_the_targets_units():
    scores = metrics.regression_scores(np.array([-2.0, 2.0]), np.array([0.3, -0.4]), unit=10)
    expected = {"rmse": math.sqrt(12.5), "mae": 3.5, "r2": 1 - 0.125 / 4, "baseline_rmse": 20}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


def test_one_sample_has_no_spread():
    scores = metrics.regression_scores(np.ones(1), np.ones(1), 1) | metrics.loss_scores(np.ones(1))
    assert scores["r2"] is scores["rmse_se"] is scores["loss_se"] is None


def test_a_sum_is_the_same_however_it_is_cut():
    values = np.random.default_rng(0).lognormal(0, 9, 1000).astype(np.float32)
    carried = metrics.ordered_sum(values[333:], metrics.ordered_sum(values[:333]))
    assert carried == metrics.ordered_sum(values) == pytest.approx(math.fsum(values), rel=1e-13)


def test_calls_cover_the_epoch_in_runs_of_equal_steps():
    pace, sizes = Pace(), np.array([8] * 9 + [7] * 2)
    pace.observe(batch_size=8, steps=1, seconds=0.024)
    calls = [(call.start, call.stop) for call in pace.calls(sizes, first=2, stops=[])]
    assert calls == [(2, 6), (6, 9), (9, 10), (10, 11)]
