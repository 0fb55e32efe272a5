"""Twenty steps of training, spelt out for both sides: models, data, starting weights and rates."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nirtrain.random import Stream

RECORDING = Path(__file__).with_name("trajectories.safetensors")

SEED = 7
MEAN, STD = 9.0, 4.0
"""A regression's target before it was standardized."""

# Four whole batches and one of five, which groups of four leave with a lone sample.
SAMPLES, BATCH, EPOCHS = 37, 8, 4
# They change at every step, or the two forms of momentum would be the same.
RATES = 0.02 * (1.2 + np.cos(np.arange(20.0)))


@dataclass(frozen=True)
class Case:
    layers: list
    shape: tuple = (1, 1, 6)
    classes: int | None = 3
    loss: dict = field(default_factory=lambda: {"type": "cross_entropy"})
    optimizer: dict = field(default_factory=lambda: {"type": "sgd"})
    micro: int | None = None

    @property
    def levels(self):
        return sorted([0.5, *self.loss["levels"]]) if "levels" in self.loss else []

    def data(self):
        """Channels-last inputs, and targets: values, or classes of unequal frequency."""
        stream = Stream(SEED).child("data")
        inputs = 4 * stream.child("inputs").uniform(SAMPLES * math.prod(self.shape)) - 2
        draws = stream.child("targets").uniform(SAMPLES)
        if self.classes:
            targets = (draws * draws * self.classes).astype(np.int32)
        else:
            targets = (4 * draws - 2).astype(np.float32)
        return inputs.astype(np.float32).reshape(SAMPLES, *self.shape), targets


def starting_weights(shapes):
    """Nothing starts at 0 or 1, where a wrongly decayed or ignored value could hide."""
    weights = {}
    for name, shape in shapes.items():
        draws = 2 * Stream(SEED).child(name).uniform(math.prod(shape)).reshape(shape) - 1
        if len(shape) > 1:
            weights[name] = draws * math.sqrt(3 / math.prod(shape[1:]))
        else:
            weights[name] = 0.3 * draws + name.endswith(("weight", "running_var"))
    return weights


def layer(kind, **options):
    return {"type": kind, **options}


def conv(filters, kernel, **options):
    return layer("conv", filters=filters, kernel=kernel, **options)


def dense(units, **options):
    return layer("dense", units=units, **options)


def residual(*layers):
    return layer("residual", layers=list(layers))


def sgd(**options):
    return {"type": "sgd", "momentum": 0.9, **options}


SMALL = [dense(5), "tanh", "dense"]
NORMED = [dense(5, bias=False), layer("batch_norm", group=4), "tanh", "dense"]
BY_FOURS = layer("batch_norm", group=4, eps=0.01, momentum=0.3)

RISING = {"type": "linear", "to": 0.99, "over": 0.5}
CYCLED = {"type": "one_cycle", "to": 0.6, "peak": 0.25}

CASES = {
    "activations": Case(
        [
            *(dense(6), "relu", dense(5), "leaky_relu", dense(5), layer("leaky_relu", slope=0.2)),
            *(dense(5), "gelu", dense(4, bias=False), "sigmoid", dense(4), "tanh", "dense"),
        ]
    ),
    "conv-and-max-pool": Case(
        [
            *(conv(3, 3), "relu", layer("max_pool", size=2)),
            *(conv(4, 2, padding=1, bias=False), layer("max_pool", size=3, stride=1), "gelu"),
            "dense",
        ],
        shape=(9, 11, 2),
        optimizer={"type": "adam"},
    ),
    "same-padding-with-strides": Case(
        [
            *(conv(2, 4, padding="same"), "tanh", conv(3, 3, padding="same", stride=2), "relu"),
            *(conv(3, 2, padding="same", stride=3), "dense"),
        ],
        shape=(10, 7, 2),
        optimizer=sgd(),
    ),
    "average-pools": Case(
        [
            *(conv(3, 3, stride=2, padding=2), "sigmoid", layer("avg_pool", size=2)),
            *(conv(4, 1), "relu", layer("avg_pool", size=2, stride=1), "global_avg_pool", "dense"),
        ],
        shape=(11, 13, 1),
        optimizer={"type": "adamw"},
    ),
    "batch-norm": Case(
        ["batch_norm", conv(3, 3, bias=False), "batch_norm", "relu", "dense"],
        shape=(5, 4, 2),
        optimizer={"type": "adam"},
    ),
    "ghost-batch-norm": Case(
        [conv(3, 3), BY_FOURS, "relu", layer("max_pool", size=2), dense(4), BY_FOURS, "dense"],
        shape=(6, 7, 2),
        optimizer=sgd(weight_decay=0.1),
    ),
    "ghost-batch-norm-in-micro-batches": Case(NORMED, optimizer=sgd(), micro=4),
    "dropout": Case(
        [conv(3, 2), layer("dropout", rate=0.25), "relu", dense(6), "dropout", "dense"],
        shape=(4, 3, 2),
        micro=3,
    ),
    "residual": Case(
        [
            conv(2, 1),
            residual(conv(2, 3, padding="same"), "relu", layer("dropout", rate=0.1)),
            residual(conv(3, 3, padding="same", stride=2), BY_FOURS, "tanh"),
            residual(residual(conv(4, 1), layer("max_pool", size=2)), "gelu"),
            "dense",
        ],
        shape=(9, 8, 1),
        optimizer=sgd(weight_decay=0.05),
    ),
    "residual-of-dense-layers": Case(
        [residual(dense(4), "tanh"), residual(dense(7), "relu", dense(4)), "dense"]
    ),
    # Batch norm's wide outputs reach both flat parts of hardswish.
    "silu-and-hardswish": Case(
        [dense(6), "silu", dense(40), "batch_norm", dense(30), "hardswish", "dense"],
        optimizer=sgd(),
    ),
    "transformer": Case(
        [
            *(conv(6, 2, stride=2), "positions"),
            residual("layer_norm", layer("attention", heads=3)),
            residual("layer_norm", conv(8, 1), "gelu", conv(6, 1)),
            *("attention", "global_avg_pool", "dense"),
        ],
        shape=(4, 6, 2),
        optimizer=sgd(),
    ),
    "layer-norm": Case(
        [conv(5, 2), "layer_norm", "relu", dense(6), layer("layer_norm", eps=0.1), "dense"],
        shape=(4, 5, 2),
        optimizer=sgd(weight_decay=0.1),
    ),
    "groups-and-dilation": Case(
        [
            *(conv(6, 3, groups=2, padding=1), "tanh", conv(6, 3, groups=6, stride=2, padding=1)),
            *(conv(12, 2, groups=6, dilation=3, padding="same"), conv(3, 2, dilation=2), "dense"),
        ],
        shape=(9, 8, 4),
        optimizer=sgd(),
    ),
    "padded-pools": Case(
        [
            *(conv(3, 2), "tanh", layer("max_pool", size=3, stride=2, padding=1), conv(4, 1)),
            *(layer("avg_pool", size=2, padding=1), "dense"),
        ],
        shape=(9, 10, 2),
    ),
    "parameter-groups": Case(
        [conv(3, 2), "relu", conv(4, 2), BY_FOURS, "tanh", *NORMED],
        shape=(5, 4, 2),
        optimizer=sgd(
            weight_decay=0.1,
            clip_norm=0.7,
            groups=[
                {"match": "layers.[23]", "frozen": True},
                {"match": "layers.0", "lr_factor": 0.3},
                {"match": "layers.5.weight", "weight_decay": 0.0},
            ],
        ),
    ),
    "frozen-start": Case(
        [conv(3, 2), BY_FOURS, "relu", *SMALL],
        shape=(5, 4, 2),
        optimizer=layer(
            "adamw",
            groups=[
                {"match": "layers.[01]", "frozen": True},
                {"match": "layers.3", "lr_factor": 2.0, "weight_decay": 0.3},
            ],
        ),
    ),
    "label-smoothing": Case(SMALL, loss=layer("cross_entropy", label_smoothing=0.1)),
    "class-weights": Case(SMALL, loss=layer("cross_entropy", class_weight="balanced")),
    "smoothing-with-class-weights": Case(
        SMALL, loss=layer("cross_entropy", label_smoothing=0.2, class_weight="balanced")
    ),
    "mse-on-classes": Case([*SMALL, "sigmoid"], loss=layer("mse"), optimizer=sgd()),
    "mae-on-classes": Case(SMALL, loss=layer("mae")),
    "huber-on-classes": Case(SMALL, loss=layer("huber", delta=0.4)),
    "mse": Case(SMALL, classes=None, loss=layer("mse")),
    "mae": Case(SMALL, classes=None, loss=layer("mae")),
    "huber": Case(SMALL, classes=None, loss=layer("huber")),
    "poisson": Case(SMALL, classes=None, loss=layer("poisson")),
    "quantile": Case(SMALL, classes=None, loss=layer("quantile", levels=[0.2, 0.75])),
    "sgd-decay": Case(NORMED, optimizer=sgd(momentum=0.0, weight_decay=0.1)),
    "sgd-classic-nesterov": Case(SMALL, optimizer=sgd(nesterov=True, weight_decay=0.1)),
    "sgd-pytorch": Case(SMALL, optimizer=sgd(form="pytorch", weight_decay=0.1)),
    "sgd-pytorch-nesterov": Case(SMALL, optimizer=sgd(form="pytorch", nesterov=True)),
    "sgd-clipped": Case(NORMED, optimizer=sgd(clip_norm=0.7, weight_decay=0.1), micro=4),
    "adam-tuned": Case(
        NORMED, optimizer=layer("adam", betas=(0.7, 0.9), eps=0.001, weight_decay=0.1)
    ),
    "sgd-rising-momentum": Case(SMALL, optimizer=sgd(momentum_schedule=RISING)),
    "adam-cycled-momentum": Case(SMALL, optimizer=layer("adam", momentum_schedule=CYCLED)),
    "muon": Case(
        [conv(3, 2), "tanh", conv(16, 2), "tanh", *NORMED],
        shape=(5, 4, 2),
        optimizer=layer(
            "muon",
            momentum=0.8,
            momentum_schedule=RISING,
            betas=(0.7, 0.9),
            eps=0.001,
            weight_decay=0.1,
            clip_norm=0.7,
            groups=[{"match": "layers.2", "lr_factor": 0.5}],
        ),
    ),
    "adamw-clipped": Case(NORMED, optimizer=layer("adamw", weight_decay=0.2, clip_norm=0.7)),
}
