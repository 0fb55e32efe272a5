"""The designs, against the definition of Shapley values."""

from itertools import permutations

import numpy as np
import pytest

from nirtrain.scoring.shapley import Design, every_set, sampled_orders


def estimate(design, formula, row, background):
    mixed = np.where(design.from_row, row, background[design.donors])
    return design.values(formula(mixed), formula(background))


def by_definition(formula, row, background):
    values = np.zeros(len(row))
    orders = list(permutations(range(len(row))))
    for order in orders:
        mixed = background.copy()
        for column in order:
            before = formula(mixed).mean()
            mixed[:, column] = row[column]
            values[column] += formula(mixed).mean() - before
    return values / len(orders)


def tangled(x):
    return np.tanh(x.sum(axis=1)) * x[:, 0] + x.prod(axis=1)


def drawn(columns, background_rows):
    rows = np.random.default_rng(columns).normal(size=(background_rows + 1, columns))
    return rows[0], rows[1:]


@pytest.mark.parametrize("columns", [1, 2, 5])
def test_trying_every_set_is_exact(columns):
    row, background = drawn(columns, 3)
    found = estimate(every_set(columns, 3), tangled, row, background)
    np.testing.assert_allclose(found, by_definition(tangled, row, background), atol=1e-12)


def test_one_order_and_its_reverse_are_exact_for_pairs_of_columns():
    def pairs(x):
        return x[:, 0] * x[:, 3] + np.abs(x[:, 1] - x[:, 2]) + x[:, 4] ** 2

    row, background = drawn(5, 4)
    found = estimate(sampled_orders(5, 4, 1), pairs, row, background)
    np.testing.assert_allclose(found, by_definition(pairs, row, background), atol=1e-12)


def test_sampled_orders_come_near_the_exact_values():
    def smooth(x):
        return np.tanh(x @ np.linspace(-0.6, 0.8, 10))

    row, background = drawn(10, 32)
    exact = estimate(every_set(10, 32), smooth, row, background)
    error = estimate(Design.of(10, 32), smooth, row, background) - exact
    assert 0 < np.linalg.norm(error) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("columns", [8, 30, 200])
def test_the_values_add_up_and_an_unused_column_gets_zero(columns):
    def without_last(x):
        return tangled(x[:, :-1])

    row, background = drawn(columns, 32)
    found = estimate(Design.of(columns, 32), without_last, row, background)
    change = without_last(row[None])[0] - without_last(background).mean()
    assert found.sum() == pytest.approx(change, abs=1e-12)
    assert found[-1] == 0
