"""Screens the columns of a small table: each one's relevance, and its weight in a linear model.

The same bytes come out on every CPU: sums have a fixed order, or are exact.
"""

import numpy as np

from nirtrain.data.samples import Fields
from nirtrain.nn.fitting import PRIOR_SAMPLES, Array, Observed, spreads
from nirtrain.random import Stream

FOLDS = 5
MOST_STEPS = 1000
"""The steps of descent for a linear model. Several outputs share them."""


def relevances(
    fields: Fields, flags: list[int], sources: list[int], count: int, observed: Observed
) -> list[Array]:
    """Return the relevance of `count` features.

    The first ones have the relevance of the columns in `sources`, and the rest have 1.
    """
    x, _, targets = _samples(fields, flags, observed)
    squares = [np.square(relevance(x, y, weights)) for y, weights in targets]
    found = dict(zip([*flags, *fields.numbers], np.sqrt(sum(squares) / len(squares)), strict=True))
    return [np.append([found[at] for at in sources], np.ones(count - len(sources)))]


def coefficients(
    fields: Fields, flags: list[int], widths: list[int], observed: Observed
) -> list[Array]:
    """Return the coefficients of a linear model. Those of less relevant columns are shrunk more.

    The quantiles of one target share their coefficients.
    """
    x, folds, targets = _samples(fields, flags, observed)
    steps = MOST_STEPS // sum(len(y) for y, _ in targets)
    blocks = []
    for (y, weights), width in zip(targets, widths, strict=True):
        scales = relevance(x, y, weights)
        found = linear_model(x * scales, y, weights, folds, steps) * np.append(scales, 1)[:, None]
        blocks.append(np.broadcast_to(found, (len(found), width)))
    return [np.hstack(blocks)]


def _samples(
    fields: Fields, flags: list[int], observed: Observed
) -> tuple[Array, Array, list[tuple[Array, Array]]]:
    """Return the samples' features, their folds, and each target's values and weights.

    The features are the flags, and the numbers with their outliers squeezed. No fold splits a
    group. A target has one row of values, or a row for each class. Its weights have a mean of 1,
    and are 0 where there is no label.
    """
    rows = np.unique(observed.some_rows)
    numbers = list(fields.numbers)
    centre, scale = spreads(numbers, observed).reshape(2, -1)
    z = (observed.seen(rows, numbers) - centre) * scale
    x = np.hstack([observed.seen(rows, flags), z / np.sqrt(1 + z * z / 9)])
    draws = Stream(0).bits(len(observed.features))
    folds = draws[rows if observed.groups is None else observed.groups[rows]] % FOLDS
    targets = []
    labels = observed.targets[rows].reshape(len(rows), -1).astype(np.float64)
    for y, classes in zip(labels.T, fields.targets, strict=True):
        given = 1 if observed.weights is None else observed.weights[rows]
        weights = np.where(np.isnan(y), 0, given)
        weights = weights / _sum(weights) * len(rows) if weights.any() else np.ones(len(rows))
        values = (y == np.arange(classes)[:, None]) * 1.0 if classes else np.nan_to_num(y[None])
        targets.append((values, weights.astype(np.float64)))
    return x, folds, targets


def relevance(x: Array, y: Array, weights: Array) -> Array:
    """Return each column's relevance, scaled so that the mean square is 1.

    It is the root of the share of the targets' variance that the column's best split explains, plus
    one sample's share.
    """
    order = np.argsort(x, axis=0, kind="stable")
    y = y.T - _sum((y * weights).T) / len(x)
    below = np.cumsum(weights[order], axis=0)[:-1]
    gains = sum(np.square(np.cumsum((each * weights)[order], axis=0)[:-1]) for each in y.T)
    gains /= below * (1 - below / len(x)) + PRIOR_SAMPLES
    can_split = np.diff(np.take_along_axis(x, order, axis=0), axis=0) > 0
    variance = _sum((y * y * weights[:, None]).ravel()) / len(x) or 1
    shares = np.max(gains * can_split, axis=0, initial=0) / variance + 1
    return np.asarray(np.sqrt(shares / _sum(shares) * len(shares)))


def linear_model(x: Array, y: Array, weights: Array, folds: Array, steps: int) -> Array:
    """Fit least squares to one row of targets, or a logistic regression to several.

    The result has a row of coefficients for each column, and then the intercepts.

    Accelerated gradient descent from zero passes through ever less regularized models, as ridge
    regression does when its penalty falls. One model for each fold descends without that fold,
    beside the model of all samples. That one is taken at the step of least out-of-fold loss.
    """
    mean = _sum(x * weights[:, None]) / len(x)
    samples = np.arange(len(x))
    # A large constant column leaves the intercepts nearly free.
    constant = np.sqrt(_sum(_sum(np.square(x - mean))) / len(x)) / 2 or 1
    x = _rounded(np.column_stack([x - mean, np.full(len(x), constant)]))
    # The trace bounds the curvature, and a softmax halves it.
    rate = min(len(y), 2) / _sum(_sum(x * x * weights[:, None]))
    rates = rate * weights * (folds != np.arange(FOLDS + 1)[:, None])
    last = ahead = best = np.zeros((len(y) * (FOLDS + 1), x.shape[1]))
    least = np.inf
    best_step = 0
    for step in range(steps):
        outputs = (_rounded(ahead) @ x.T).reshape(len(y), FOLDS + 1, -1)
        if len(y) > 1:
            outputs = _softmax(outputs)
            losses = -np.log(sum(outputs[:, folds, samples] * y) + 1e-7)
        else:
            losses = np.square(outputs[0, folds, samples] - y[0])
        loss = float(_sum(losses * weights))
        # The margin is far beyond the last bits of `log`, which vary with the CPU.
        if loss < least * (1 - 1e-4):
            least = loss
            best_step = step
            best = ahead
        elif step > 2 * best_step + 20:
            break
        moved = ahead - _rounded((outputs - y[:, None]) * rates).reshape(-1, len(x)) @ x
        ahead = moved + (moved - last) * (step / (step + 3))
        last = moved
    slopes, intercepts = np.split(best[FOLDS :: FOLDS + 1].T, [-1])
    return np.vstack([slopes, intercepts * constant - _sum(slopes * mean[:, None])])


def _rounded(values: Array) -> Array:
    """Round to 18 bits of the largest value.

    Up to 2**17 products of such factors add up exactly in float64, so the order in which BLAS adds
    them does not matter.
    """
    unit = np.ldexp(1.0, np.frexp(np.abs(values).max())[1] - 18)
    return np.asarray(np.rint(values / unit) * unit)


def _softmax(logits: Array) -> Array:
    """Return the softmax. It uses (1 + z / 256) ** 256, as the last bits of `exp` vary by CPU."""
    powers = np.maximum(1 + (logits - logits.max(axis=0)) / 256, 0)
    for _ in range(8):
        powers *= powers
    return np.asarray(powers / sum(powers))


def _sum(values: Array) -> Array:
    return np.asarray(np.cumsum(values, axis=0)[-1])
