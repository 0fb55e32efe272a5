"""Small engines on made-up data."""

import numpy as np

from nirtrain.backends import open_backend
from nirtrain.config.root import Config
from nirtrain.data.samples import Problem, Samples
from nirtrain.training.engine import Engine


def conv(filters, kernel, **more):
    return {"type": "conv", "filters": filters, "kernel": kernel, **more}


def dense(units):
    return {"type": "dense", "units": units}


def residual(*layers):
    return {"type": "residual", "layers": list(layers)}


def made_up(shape, count, classes, dtype, centred):
    rng = np.random.default_rng(0)
    inputs = rng.integers(0, 256, (count, *shape), np.uint8).astype(dtype)
    if classes:
        targets = rng.integers(0, classes, count, np.int32)
    else:
        targets = rng.standard_normal(count, np.float32)
    offset = rng.uniform(100, 150, shape[2]).astype(np.float32) * centred
    problem = Problem(shape, classes, offset, np.full(shape[2], 1 / 64, np.float32))
    return Samples(inputs, targets, np.arange(count)), problem


def engine(
    backend,
    layers,
    shape,
    count=24,
    classes=5,
    threads=2,
    data=(),
    dtype="uint8",
    centred=True,
    **settings,
):
    """`backend` may also be "float64", the oracle. Gives the engine and its samples."""
    config = Config.model_validate(
        {
            "epochs": 1,
            "data": {"train": "unread.npz", **dict(data)},
            "model": {"layers": layers},
            **settings,
        }
    )
    samples, problem = made_up(shape, count, classes, dtype, centred)
    if backend == "float64":
        opened = open_backend("numpy", dtype="float64")
    else:
        opened = open_backend(backend, threads)
    made = Engine(config, problem, opened, samples)
    made.begin_epoch(1)
    return made, samples


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays.values()]).astype(np.float64)


def distance(actual, expected):
    """Relative to the norm of all that was expected."""
    if isinstance(expected, dict):
        actual, expected = flat(actual), flat(expected)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def assert_matches_oracle(layers, shape, batch, backend="compiled", **options):
    """On one step's gradient, and on outputs, losses and counts."""
    results = []
    for name in "float64", backend:
        made, samples = engine(name, layers, shape, count=batch + 2, **options)
        results.append((made.gradient(1, batch), made.infer(samples)))
    (expected_gradient, expected), (gradient, actual) = results
    assert distance(gradient, expected_gradient) < 1e-5
    assert distance(actual.outputs, expected.outputs) < 1e-5
    assert distance(actual.losses, expected.losses) < 1e-5
    assert actual.correct == expected.correct
