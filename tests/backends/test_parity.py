"""`compiled` computes what the float64 oracle does, whichever method it picks."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nirtrain.backends.cpu import sparse_conv, sparse_dense, winograd
from nirtrain.errors import SettingError
from tests.models import assert_matches_oracle, conv, dense, distance, engine, flat, residual

SAME = {"padding": "same"}
BATCH_NORM = {"type": "batch_norm", "group": 4}
widths = st.sampled_from([1, 3, 6, 16, 20, 48, 70])
plain_layers = st.one_of(
    st.sampled_from(["relu", "leaky_relu", "sigmoid", "tanh", "gelu", "dropout", BATCH_NORM]),
    st.builds(
        conv,
        widths,
        st.integers(1, 5),
        stride=st.integers(1, 3),
        padding=st.sampled_from([0, 1, 3, "same"]),
        bias=st.booleans(),
    ),
    st.fixed_dictionaries(
        {
            "type": st.sampled_from(["max_pool", "avg_pool"]),
            "size": st.integers(1, 3),
            "stride": st.integers(1, 3),
        }
    ),
)
blocks = st.builds(
    lambda filters, stride: residual(conv(filters, 3, stride=stride, **SAME), "tanh"),
    widths,
    st.integers(1, 2),
)
heads = st.sampled_from([[], ["global_avg_pool"], [dense(17), "tanh"], [dense(130), "relu"]])


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    body=st.lists(plain_layers | plain_layers | blocks, max_size=4),
    head=heads,
    shape=st.tuples(st.integers(1, 13), st.integers(1, 13), st.sampled_from([1, 3, 16, 18])),
    batch=st.sampled_from([3, 8, 11]),
    threads=st.integers(1, 3),
)
def test_awkward_shapes(body, head, shape, batch, threads):
    try:
        assert_matches_oracle([*body, *head, "dense"], shape, batch, threads=threads)
    except SettingError:
        assume(False)


@pytest.mark.parametrize(
    ("layers", "shape", "batch"),
    [
        ([dense(200), "relu", dense(700), "sigmoid"], (1, 1, 1100), 9),
        ([dense(128), "tanh", dense(256), "tanh"], (1, 1, 40), 1300),
        ([dense(200), BATCH_NORM, "relu", dense(210), "relu", dense(128)], (1, 1, 37), 230),
        ([dense(30), BATCH_NORM, "gelu"], (1, 1, 7), 9),
        ([conv(16, 3), dense(300)], (6, 6, 2), 1),
        ([conv(16, 3), BATCH_NORM, "tanh", dense(20), "tanh"], (6, 6, 2), 301),
    ],
)
def test_dense_layers_however_they_are_shared_out(layers, shape, batch):
    assert_matches_oracle([*layers, "dense"], shape, batch)


@pytest.mark.parametrize(("kernel", "filters"), [(2, 64), (3, 70), (4, 32), (5, 48), (7, 32)])
def test_winograd(kernel, filters, monkeypatch):
    calls = spy(monkeypatch, winograd.Tiling, "gradients")
    layers = [conv(70, 1), "tanh", conv(filters, kernel, **SAME), "tanh", "avg_pool", "dense"]
    assert_matches_oracle(layers, (20, 23, 2), 5)
    assert calls


@pytest.mark.parametrize(("channels", "kernel", "stride"), [(8, 3, 1), (32, 5, 2), (70, 5, 2)])
def test_sparse_gradients(channels, kernel, stride, monkeypatch):
    calls = spy(monkeypatch, sparse_conv, "input_gradient")
    # The smallest case is nearly a tie between the methods.
    monkeypatch.setattr("nirtrain.backends.cpu.methods.MISPREDICTION_COST", 0)
    second = conv(16 if channels == 8 else 70, kernel, stride=stride, **SAME)
    layers = [conv(channels, 7), "relu", "max_pool", second, "relu", "max_pool", "dense"]
    assert_matches_oracle(layers, (26, 24, 3), 5)
    assert calls


@pytest.mark.parametrize(
    ("units", "batch", "micro", "brightest"),
    [(64, 9, None, 40), (370, 150, None, 40), (370, 300, 140, 40), (450, 150, None, 128)],
)
def test_skipping_zero_inputs_changes_no_bit(units, batch, micro, brightest, monkeypatch):
    calls = spy(monkeypatch, sparse_dense, "sparse_rows")
    weights = []
    for skips in True, False:
        if not skips:
            monkeypatch.setattr(sparse_dense, "pays", lambda *given: False)
        layers, options = [dense(units), "tanh", "dense"], {"minibatch": {"micro": micro}}
        made, samples = engine("compiled", layers, (1, 1, 333), 2 * batch, centred=False, **options)
        samples.inputs[samples.inputs > brightest] = 0
        made.train(0, batch, np.full(2, 0.01), 0)
        weights.append(flat(made.weights()).tobytes())
    assert calls
    assert weights[0] == weights[1]


def spy(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_a_black_background_leaves_relu_off():
    layers = [conv(32, 3), "relu", conv(32, 3), "relu", "dense"]
    gradients = []
    for backend in "float64", "compiled":
        made, samples = engine(backend, layers, (20, 20, 1), count=4, centred=False)
        samples.inputs[:, :11] = samples.inputs[:, :, :9] = 0
        gradients.append(made.gradient(0, 4))
    assert distance(gradients[1], gradients[0]) < 1e-5


@pytest.mark.parametrize(
    ("loss", "classes"),
    [
        ({"type": "cross_entropy", "label_smoothing": 0.1, "class_weight": "balanced"}, 37),
        ("mse", 4),
        ("mae", None),
        ({"type": "huber", "delta": 0.7}, None),
    ],
)
def test_losses(loss, classes):
    assert_matches_oracle([dense(9), "tanh", "dense"], (1, 1, 5), 21, classes=classes, loss=loss)


@pytest.mark.parametrize("micro", [None, 4])
@pytest.mark.parametrize(
    "optimizer",
    [
        "sgd",
        {"type": "sgd", "momentum": 0.9, "weight_decay": 0.1, "clip_norm": 0.5},
        {"type": "sgd", "momentum": 0.9, "form": "pytorch", "nesterov": True},
        {"type": "adam", "weight_decay": 0.1},
        {"type": "adamw", "clip_norm": 0.5},
    ],
)
def test_steps(optimizer, micro):
    layers = [conv(6, 3, bias=False), BATCH_NORM, "tanh", dense(70), "tanh", "dropout", "dense"]
    augment = {"augment": {"flip": True, "shift": 2, "cutout": 3}}
    weights = []
    for backend in "float64", "compiled":
        options = {"optimizer": optimizer, "minibatch": {"micro": micro}, "data": augment}
        made, _ = engine(backend, layers, (7, 6, 3), count=30, **options)
        made.train(0, 10, np.array([0.01, 0.003, 0.002]), 0)
        weights.append(made.weights())
    assert distance(weights[1], weights[0]) < 1e-5


@pytest.mark.parametrize("shape", [(5, 4, 1), (9, 37, 1), (8, 16, 2), (6, 11, 3), (4, 4, 19)])
def test_augmentation(shape):
    augment = {"augment": {"flip": True, "shift": 3, "cutout": 3}}
    assert_matches_oracle(["dense"], shape, 60, data=augment)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "float32", "float64"])
def test_inputs_of_any_type(dtype):
    assert_matches_oracle(["dense"], (3, 7, 1), 6, dtype=dtype)
