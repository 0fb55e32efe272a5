"""A hint leads to the right key in one step, and every example that is shown is valid."""

import pytest
import yaml

from nirtrain.config.load import load_config
from nirtrain.config.shapes import EXAMPLES
from nirtrain.errors import InputError

BASE = {"epochs": 8, "model": {"layers": ["dense"]}, "data": {"train": "a.csv"}}
EXPLICIT = "`schedule: {type: explicit, steps: [{after_epoch: 2, size: 64}]}`"


def load(line):
    return load_config(BASE | yaml.safe_load(line))


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("minibatch: {size: 16, max_size: 32}", 'did you mean "max"?'),
        ("minibatch: {schedule: {type: step, every: 2, max_size: 8}}", "mean minibatch.max?"),
        ("minibatch: {schedule: {type: step, every: 2, size: 8}}", "mean minibatch.size?"),
        ("minibatch: {type: step, every: 3}", "{size: 32, schedule: {type: step, every: 3,"),
        ("minibatch: {size: [32, 64]}", "{size: 32, schedule: {type: step, every: 3,"),
        ("minibatch: {schedule: {type: explicit, epochs: [2], sizes: [8]}}", EXPLICIT),
        ("minibatch: {schedule: [{after_epoch: 2, size: 64}]}", EXPLICIT),
        ("minibatch: {schedule: {type: explicit, steps: {2: 64}}}", "`steps: [{after_epoch: 2,"),
        (
            "minibatch: {schedule: {type: explicit, steps: [{after_epoch: 2, batch_size: 8}]}}",
            'did you mean "size"?',
        ),
        ("lr: {schedule: {type: StepLR, step_size: 3}}", "{type: drop, every: 3, factor: 10}"),
        ("lr: {schedule: {type: MultiStepLR, milestones: [3]}}", "after_epochs: [30, 60]"),
        ("lr: {schedule: {type: drop, every: 3, gamma: 0.1}}", "0.1 is `factor: 10`"),
        ("lr: {schedule: {type: cosine, epochs: 3}}", "choose from target_factor"),
        ("lr: cosine", "`lr: {base: 0.1, schedule: cosine}`"),
        ("model: {layers: [128, dense]}", "{type: dense, units: 64}"),
        ("data: a.csv", "`data: {train: table.csv, target: price}`"),
    ],
)
def test_one_hint_leads_to_the_right_form(line, hint):
    with pytest.raises(InputError) as caught:
        load(line)
    (message,) = str(caught.value).splitlines()
    assert hint in message


@pytest.mark.parametrize("place", EXAMPLES)
def test_every_example_is_valid(place):
    path = place.split()[0].split(".")
    example = yaml.safe_load(EXAMPLES[place])
    if "type" in example:
        example = {"layers": [example, "dense"]}
    (key,) = example
    parents = path[: path.index(key)]
    if parents[-1:] == ["schedule"]:
        example["type"] = "drop" if key == "after_epochs" else "explicit"
    for parent in reversed(parents):
        example = {parent: example}
    assert load_config(BASE | example).notes == []


@pytest.mark.parametrize("last", ["relu", "sigmoid", "dropout"])
def test_a_layer_that_distorts_the_outputs_is_named(last):
    (note,) = load(f"model: {{layers: [dense, {last}]}}").notes
    assert f"model.layers.1: this {last} comes after the output layer" in note


def test_a_last_sigmoid_suits_a_squared_error():
    assert load("{model: {layers: [dense, sigmoid]}, loss: mse}").notes == []
