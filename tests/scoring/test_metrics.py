import math
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from nirtrain.config.costs import Costs
from nirtrain.config.root import MetricName
from nirtrain.data.kinds.category import Category
from nirtrain.data.kinds.number import Number
from nirtrain.data.tasks.classification import Classification
from nirtrain.data.tasks.regression import Regression
from nirtrain.exact import ordered_sum
from nirtrain.metrics import table as metrics
from nirtrain.metrics import thresholds
from nirtrain.metrics.differences import differences, verdict
from nirtrain.metrics.estimates import Score
from nirtrain.metrics.predictions import FORECAST, Predictions
from nirtrain.metrics.scores import Baseline, Totals
from nirtrain.metrics.table import METRICS
from nirtrain.scoring.calibration import Calibration, best_shift, best_temperature
from nirtrain.scoring.scorer import Scorer
from nirtrain.training.pace import Pace

COSTS = Costs(false_positive=1, false_negative=9)


def plain(true, predicted):
    return Predictions(np.array(true), np.array(predicted), np.ones(len(true)), np.ones(len(true)))


def drawn(name, seed, count=300, weighted=False):
    """Of true probabilities for a rare class, or of a regression, whichever `name` needs."""
    chance = np.random.default_rng(seed)
    weights = chance.integers(0, 4, count).astype(float) if weighted else np.ones(count)
    if METRICS[name].needs == "a regression":
        return Predictions(*chance.normal(size=(2, count)), weights, np.ones(count))
    if METRICS[name].needs == "data.horizon":
        facts = np.zeros(count, FORECAST)
        facts["series"] = np.arange(count) % 10
        facts["scale"] = 1.0 * (facts["series"] > 0)
        return Predictions(
            *chance.normal(size=(2, count)), weights, np.ones(count), forecasts=facts
        )
    p = chance.beta(0.7, 2, count).round(2).clip(0.01, 0.99)
    true = (chance.random(count) < p).astype(int)
    extras = {"of_true": np.where(true, p, 1 - p), "of_predicted": np.maximum(p, 1 - p)}
    extras |= {"positive": 1, "of_positive": p, "margins": p, "costs": COSTS}
    return Predictions(true, (p > 0.5).astype(int), weights, np.ones(count), **extras)


def scored(target, answers, *names):
    """Return the totals, the baseline and the details."""
    scorer = Scorer(target.heads[0], 0, slice(None), None, Calibration())
    [baseline] = target.baselines([answers], [])
    return Totals.of([answers], names), baseline, target.details([scorer], [answers], [])


def test_classification_scores():
    target = Classification(column=Category(name="y", values=list("abcd")), counts=[1] * 4)
    answers = plain([0, 0, 0, 1, 1], [0, 0, 1, 1, 2])
    totals, baseline, details = scored(target, answers, "accuracy", "balanced_accuracy", "f1")
    assert details.confusion.matrix == [[2, 1, 0, 0], [0, 1, 1, 0], [0] * 4, [0] * 4]
    assert [each.rates.precision for each in details.classes] == [1, 0.5, 0, None]
    assert [each.rates.recall for each in details.classes] == [2 / 3, 0.5, None, None]
    assert [each.rates.f1 for each in details.classes] == [0.8, 0.5, 0, None]
    assert baseline == Baseline("always", {"accuracy": 0.6}, "a")
    assert totals.metrics["accuracy"].error == pytest.approx(math.sqrt(0.6 * 0.4 / 4))
    assert totals.metrics["balanced_accuracy"].value == pytest.approx(7 / 12)
    assert totals.metrics["f1"].value == pytest.approx(1.3 / 3)


def test_auc_is_the_share_of_pairs_in_order():
    answers = drawn("auc", 0)
    positive = answers.true == 1
    differences = answers.margins[positive, None] - answers.margins[~positive]
    pairs = np.mean((differences > 0) + 0.5 * (differences == 0))
    assert metrics.auc(answers).value == pytest.approx(pairs)
    assert metrics.auc(answers.take(positive)) is None


def test_regression_scores():
    answers = plain([-20.0, 20.0], [-17.0, 16.0])
    totals, baseline, details = scored(Regression(column=Number(name="y")), answers, "rmse", "mae")
    assert totals.metrics["rmse"].value == pytest.approx(math.sqrt(12.5))
    assert totals.metrics["mae"].value == 3.5
    assert details.r2.value == pytest.approx(1 - 0.125 / 4)
    assert baseline.values == {"rmse": 20}


def test_one_sample_has_no_spread():
    totals, _, details = scored(Regression(column=Number(name="y")), plain([1.0], [2.0]), "rmse")
    assert totals == Totals(loss=Score(1, None), metrics={"rmse": Score(1, None)})
    assert details.r2.value is None


def test_the_config_names_every_metric():
    assert set(get_args(MetricName)) == set(METRICS)


@pytest.mark.parametrize("name", METRICS)
def test_a_whole_weight_counts_as_that_many_copies(name):
    answers = drawn(name, 0, weighted=True)
    copies = drawn(name, 0, weighted=True).take(np.repeat(range(300), answers.weights.astype(int)))
    copies.weights[:] = 1
    assert METRICS[name].value(answers) == pytest.approx(METRICS[name].value(copies))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", METRICS)
def test_a_standard_error_is_the_spread_over_new_samples(name, weighted):
    each = [drawn(name, seed, weighted=weighted) for seed in range(300)]
    estimates = [METRICS[name].formula(answers) for answers in each]
    errors = [e.standard_error(answers) for e, answers in zip(estimates, each, strict=True)]
    assert np.mean(errors) == pytest.approx(np.std([e.value for e in estimates]), rel=0.15)


def test_copies_in_a_group_add_no_certainty():
    answers = drawn("mae", 0)
    grouped = Predictions(**vars(answers) | {"groups": np.arange(300)}).take(np.arange(1500) % 300)
    errors = [metrics.mae(each).standard_error(each) for each in (answers, grouped)]
    assert errors[0] == pytest.approx(errors[1])


@pytest.mark.parametrize("name", ["f1", "balanced_accuracy"])
def test_no_threshold_beats_the_best(name):
    answers = drawn(name, 1, weighted=True)

    def value(threshold):
        return METRICS[name].value(thresholds.called(answers, threshold))

    best = value(thresholds.best_threshold(answers, name))
    assert best == pytest.approx(max(map(value, answers.of_positive)))
    assert thresholds.best_threshold(answers.take(answers.true == 0), name) is None


def test_accuracy_leaves_one_half_only_for_a_clear_gain():
    moved = [thresholds.best_threshold(drawn("accuracy", seed), "accuracy") for seed in range(100)]
    assert moved.count(None) >= 90
    answers = drawn("accuracy", 0, 3000)
    shifted = Predictions(**vars(answers) | {"of_positive": answers.of_positive / 2})
    assert 0.2 < thresholds.best_threshold(thresholds.called(shifted, 0.5), "accuracy") < 0.3


@pytest.mark.parametrize("skew", [1, 12])
@pytest.mark.parametrize("bias", [0.3, 1, 3])
def test_the_threshold_of_costs_corrects_for_biased_odds(bias, skew):
    def stated(chances):
        return chances * bias * skew / (chances * bias * skew + 1 - chances)

    answers = drawn("cost", 0, 20_000, weighted=True)
    answers = replace(answers, of_positive=stated(answers.of_positive), skew=skew)
    assert thresholds.best_threshold(answers, "cost") == pytest.approx(stated(0.1), rel=0.1)


def test_few_samples_leave_the_threshold_near_the_ratio_of_the_costs():
    chosen = [thresholds.best_threshold(drawn("cost", seed, 30), "cost") for seed in range(100)]
    assert min(chosen) > 0.07 and max(chosen) < 0.13
    none = drawn("cost", 0).take(np.arange(0))
    assert thresholds.best_threshold(none, "cost") == pytest.approx(0.1)


@pytest.mark.parametrize("name", ["cost", "balanced_accuracy"])
def test_chance_is_seldom_called_a_difference_on_a_rare_class(name):
    """The second model also flags 15 samples whose odds make that neither better nor worse."""
    verdicts = []
    costs = Costs(false_positive=1, false_negative=19)
    for seed in range(200):
        true = (np.random.default_rng(seed).random(2000) < 0.05).astype(int)
        first, second = (
            replace(plain(true, (np.arange(2000) < flagged).astype(int)), positive=1, costs=costs)
            for flagged in (100, 115)
        )
        verdicts.append(verdict(name, differences([(second, first)], [name])[name]))
    assert verdicts.count("worse") <= 8 and verdicts.count("better") <= 8


def test_samples_that_choose_a_threshold_do_not_flatter_it():
    own, crossed = [], []
    for seed in range(100):
        answers = drawn("f1", seed, 60)
        np.random.default_rng(seed).shuffle(answers.true)
        threshold = thresholds.best_threshold(answers, "balanced_accuracy")
        own.append(metrics.balanced_accuracy(thresholds.called(answers, threshold)).value)
        called = thresholds.cross_called(answers, "balanced_accuracy")
        assert (called.of_positive == answers.of_positive).all()
        crossed.append(metrics.balanced_accuracy(called).value)
    assert np.mean(own) > 0.57 and np.mean(crossed) == pytest.approx(0.5, abs=0.025)


def temperature_for(seed, count, sharpness):
    chance = np.random.default_rng(seed)
    logits = 2 * chance.normal(size=(count, 4))
    true = (logits + chance.gumbel(size=logits.shape)).argmax(axis=1)
    powers = np.exp(sharpness * logits)
    return best_temperature(powers / powers.sum(axis=1, keepdims=True), true, np.ones(count))


@pytest.mark.parametrize("sharpness", [0.3, 1.5, 4])
def test_the_temperature_undoes_overconfidence_and_its_opposite(sharpness):
    assert temperature_for(0, 5000, sharpness) == pytest.approx(sharpness, rel=0.06)


def test_few_samples_or_true_probabilities_leave_the_temperature_alone():
    assert temperature_for(0, 49, 4) == 1
    assert [temperature_for(seed, 100, 1) for seed in range(200)].count(1) >= 194
    all_right = best_temperature(np.tile([0.9, 0.1], (60, 1)), np.zeros(60, int), np.ones(60))
    assert 0.4 < all_right < 1


@pytest.mark.parametrize("count", [19, 45, 100])
@pytest.mark.parametrize("level", [0.05, 0.95])
def test_a_shifted_quantile_meets_its_level_on_new_samples(level, count):
    # For uniform samples, a shift is the share of new samples that fall below it.
    draws = np.random.default_rng(0).random((2000, count))
    below = np.mean([best_shift(excess, level, np.ones(count)) for excess in draws])
    beyond = min(below, 1 - below)
    assert 0.05 - 1 / (count + 1) < beyond < 0.05 + 0.003


def test_too_few_samples_only_widen_an_interval():
    excess, weights = np.linspace(-9, -1, 10), np.ones(10)
    assert best_shift(excess, 0.95, weights) == 0
    assert best_shift(excess + 3, 0.95, weights) == 2
    assert best_shift(excess, 0.05, weights) == -9


@pytest.mark.parametrize("name", [name for name in METRICS if METRICS[name].is_share])
def test_a_perfect_score_is_about_as_uncertain_as_one_mistake(name):
    def errors(mistakes):
        chances = np.repeat([0.9, 0.1], [10, 30])
        true = (chances > 0.5).astype(int)
        chances[:mistakes] = 0.1
        extras = {"positive": 1, "of_positive": chances, "margins": chances}
        answers = replace(plain(true, (chances > 0.5).astype(int)), **extras)
        return [METRICS[name].score(heads).error for heads in ([answers], [answers, answers])]

    (perfect, of_two_tags), (flawed, _) = errors(0), errors(1)
    assert perfect == pytest.approx(flawed, rel=0.3)
    assert 0 < of_two_tags < perfect


def test_a_sum_is_the_same_however_it_is_cut():
    values = np.random.default_rng(0).lognormal(0, 9, 1000).astype(np.float32)
    carried = ordered_sum(values[333:], ordered_sum(values[:333]))
    assert carried == ordered_sum(values) == pytest.approx(math.fsum(values), rel=1e-13)


def test_calls_cover_the_epoch_in_runs_of_equal_steps():
    pace, sizes = Pace(), np.array([8] * 9 + [7] * 2)
    pace.observe(batch_size=8, steps=1, seconds=0.024)
    calls = [(call.start, call.stop) for call in pace.calls(sizes, first=2, stops=[])]
    assert calls == [(2, 6), (6, 9), (9, 10), (10, 11)]
