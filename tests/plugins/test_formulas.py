"""What a user's layer or loss may compute, and what it is told when it may not."""

import math

import numpy as np
import pytest

from nirtrain import plugins
from nirtrain.errors import SettingError
from nirtrain.plugins.files import load_files
from tests.graph.harness import draws, probe, run
from tests.models import assert_matches_oracle, conv, dense, distance, engine

SHAPE = (3, 2, 5)
WEIGHTS = np.arange(1.0, 6)
ON_ARRAYS_TOO = {
    "functions": lambda x: np.tanh(x) + np.sqrt(np.abs(x)) * np.exp(-x) + np.round(x),
    "choices": lambda x: np.where(x > 0, np.maximum(x, 0.5), np.minimum(-1, x)),
    "bounds": lambda x: np.clip(x, -1, 1) + x.clip(0, None),
    "equality": lambda x: (np.round(x) == 0) * x + (np.round(x) != np.round(x / 2)),
    "numbers on the left": lambda x: np.float32(2) * x - WEIGHTS / (1 + x**2) + np.less(1, x),
    "powers": lambda x: np.power(abs(x), 0.3) + x**-2 + np.float64(3) ** x + (x > 0) ** 2.5,
    "slices": lambda x: x[..., ::2] * x[..., 2:],
    "logarithms of anything": lambda x: np.log(np.round(x)),
}


@pytest.mark.parametrize("name", ON_ARRAYS_TOO)
def test_a_formula_means_what_it_does_in_numpy(name, backend):
    formula = ON_ARRAYS_TOO[name]
    actual = run(backend, formula(probe("x", SHAPE)), weights={"x.gain": np.ones(5)}).y
    with np.errstate(all="ignore"):
        expected = formula(draws("x", (5, *SHAPE)).astype(np.float64))
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


MISTAKES = [
    (lambda layer, x: x if x > 0 else -x, "cannot branch on a value"),
    (lambda layer, x: x if x == 0 else -x, "cannot branch on a value"),
    (lambda layer, x: np.sin(x), "cannot use np.sin"),
    (lambda layer, x: np.concatenate([x, x]), "cannot use np.concatenate"),
    (lambda layer, x: math.exp(x), r"write x\.exp\(\)"),
    (lambda layer, x: np.array(x), "cannot become an array"),
    (lambda layer, x: x.cumsum(), "no attribute 'cumsum'; docs/reference/formulas.md"),
    (lambda layer, x: x.mean("channels", keepdims=True), "keepdims.*lists what a value can do"),
    (lambda layer, x: x.mean(-1), 'the axis is "channels" or "pixels", not -1'),
    (lambda layer, x: x[0], "only channels can be sliced"),
    (lambda layer, x: x[..., 9], "none of the 5 channels"),
    (lambda layer, x: x.reshape((1, 1, 7)), "sizes differ"),
    (lambda layer, x: x.reshape((1, -1)), "three whole numbers"),
    (lambda layer, x: x @ np.eye(5), "use layer.linear"),
    (lambda layer, x: x * np.eye(5), "one number for each channel"),
    (lambda layer, x: x * layer.parameter("w", (4,)), r"broadcast \(3, 2, 5\) and \(1, 1, 4\)"),
    (lambda layer, x: x * layer.parameter("w", 5), r"shape is \(channels,\)"),
    (lambda layer, x: layer.linear("w", layer.linear("w", x, 5), 5), "already has a parameter"),
    (lambda layer, x: x * layer.random(x.shape), "a prediction cannot be random"),
    (lambda layer, x: None, "must return a value"),
    (lambda layer, x: (x, x), r"returned \(Value\(shape=\(3, 2, 5\)\)"),
    (lambda layer, x: x * layer.parameter("w", (5,), math.nan), "finite numbers"),
    (lambda layer, x: x * layer.parameter("w", (5,)) if layer.training else x, "0.w differs"),
    (lambda layer, x: x if layer.training else x * layer.parameter("w", (5,)), "0.w differs"),
    (lambda layer, x: x.mean("pixels") if layer.training else x, "give both the same shape"),
    (lambda layer, x: layer.parameter("w", (5,)), "does not depend on `x`"),
]


@pytest.mark.parametrize(("formula", "expected"), MISTAKES)
def test_a_mistake_is_reported_at_its_line(formula, expected):
    plugins.layer("mine")(formula)
    place = rf"model\.layers\.0: \S*test_formulas\.py:{formula.__code__.co_firstlineno}"
    with pytest.raises(SettingError, match=f"{place}: .*{expected}"):
        engine("numpy", ["mine", "dense"], SHAPE)


def test_a_parameter_takes_its_start_by_position_too():
    plugins.layer("mine")(lambda layer, x: x * layer.parameter("w", (5,), 2))
    made, _ = engine("numpy", ["mine", "dense"], SHAPE)
    assert made.weights()["layers.0.w"].tolist() == [2] * 5


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda outputs, target: (outputs * outputs).sum("channels"), "not depend on `target`"),
        (lambda outputs, target: (outputs.detach() * target).sum("channels"), "no gradient"),
        (lambda outputs, target: ((outputs > 0) != target).sum("channels"), "no gradient"),
    ],
)
def test_a_loss_that_could_teach_nothing_is_refused(formula, expected):
    plugins.loss("mine")(formula)
    with pytest.raises(SettingError, match=expected):
        engine("numpy", ["dense"], SHAPE, loss="mine")


def test_a_loss_must_suit_the_target_and_give_one_number():
    plugins.loss("mine")(lambda outputs, target: (outputs - target) ** 2)
    with pytest.raises(SettingError, match="one number for each sample"):
        engine("numpy", ["dense"], SHAPE, loss="mine")
    with pytest.raises(SettingError, match='task="regression"'):
        engine("numpy", ["dense"], SHAPE, classes=None, loss="mine")


@pytest.mark.parametrize(
    ("built_in", "classes", "formula"),
    [
        ("mse", None, lambda outputs, target: (outputs - target) ** 2),
        ("cross_entropy", 4, lambda z, target: -(z.log_softmax() * target).sum("channels")),
    ],
)
def test_a_loss_can_restate_a_built_in_one(built_in, classes, formula):
    plugins.loss("mine", task="classification" if classes else "regression")(formula)
    mine, samples = engine("float64", ["dense"], SHAPE, classes=classes, loss="mine")
    theirs, _ = engine("float64", ["dense"], SHAPE, classes=classes, loss=built_in)
    assert distance(mine.gradient(0, 8), theirs.gradient(0, 8)) < 1e-12
    assert distance(mine.infer(samples).outputs, theirs.infer(samples).outputs) < 1e-12


def test_every_back_end_trains_plugins_and_attention(backend, mine):
    load_files([mine])

    @plugins.layer("gated")
    def gated(layer, x):
        both = layer.linear("both", x, 2 * x.channels)
        y = both[..., : x.channels] * both[..., x.channels :].sigmoid()
        if layer.training:
            y = y * (layer.random((1, 1, 1)) >= 0.3)
        return x + y * layer.parameter("gate", (1,), start=0.5)

    layers = [conv(6, 2), "positions", {"type": "attention", "heads": 2}, "gated", "rms_norm"]
    assert_matches_oracle([*layers, "dense"], (4, 3, 2), 5, backend, loss="focal")


def squeeze_and_excite(layer, x):
    squeezed = layer.linear("squeeze", x.mean("pixels"), 2).relu()
    return x * layer.linear("excite", squeezed, x.channels).sigmoid()


def group_norm(layer, x):
    by_group = x.reshape((x.pixels, 2, x.channels // 2)).swap("height")
    flat = by_group.reshape((1, 2, x.size // 2))
    flat = (flat - flat.mean("channels")) / np.sqrt(flat.var("channels") + 1e-5)
    return flat.reshape(by_group.shape).swap("height").reshape(x.shape)


def generalized_mean(layer, x):
    power = layer.parameter("power", (1,), start=3)
    return (x.clip(1e-6, None) ** power).mean("pixels") ** (1 / power)


def test_every_back_end_trains_layers_that_reduce_and_reshape(backend):
    functions = group_norm, squeeze_and_excite, generalized_mean
    for function in functions:
        plugins.layer(function.__name__)(function)
    layers = [conv(6, 2), *(function.__name__ for function in functions), "dense"]
    assert_matches_oracle(layers, (4, 3, 2), 5, backend)


def test_an_edited_formula_never_gets_the_old_kernel():
    outputs = []
    for activation in (lambda layer, x: x * x), (lambda layer, x: x + x):
        plugins.layer("mine")(activation)
        assert_matches_oracle([dense(4), "mine", "dense"], SHAPE, 5)
        made, samples = engine("compiled", [dense(4), "mine", "dense"], SHAPE)
        outputs.append(made.infer(samples).outputs)
    assert distance(*outputs) > 0.01


def test_the_gradients_agree_with_pytorch(mine):
    torch = pytest.importorskip("torch")
    load_files([mine])
    layers = [dense(40), "rms_norm", "dense"]
    made, samples = engine(
        "compiled", layers, SHAPE, centred=False, loss="focal", data={"shuffle": False}
    )
    weights = {
        name: torch.tensor(array, dtype=torch.float64, requires_grad=True)
        for name, array in made.weights().items()
    }
    functional = torch.nn.functional
    x = torch.tensor(samples.inputs / 64).permute(0, 3, 1, 2).flatten(1)
    x = functional.linear(x, weights["layers.0.weight"], weights["layers.0.bias"])
    x = functional.rms_norm(x, [40], weights["layers.1.weight"], eps=1e-6)
    x = functional.linear(x, weights["layers.2.weight"], weights["layers.2.bias"])
    entropy = functional.cross_entropy(x, torch.tensor(samples.targets).long(), reduction="none")
    ((1 - (-entropy).exp()) ** 1.5 * entropy).mean().backward()

    for name, gradient in made.gradient(0, len(samples)).items():
        assert distance(gradient, weights[name].grad.numpy()) < 1e-5, name
