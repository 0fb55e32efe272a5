"""The nets that are timed: seven fixed workloads, and seeded random nets that nobody tuned for."""

import argparse
import math
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.layers import Layer, LayerList, Shape, trace, walk

SHAPES: dict[str, Shape] = {
    "fashion-mnist": (28, 28, 1),
    "cifar10": (32, 32, 3),
    "table": (1, 1, 108),
    "numbers": (1, 1, 20),
    "numbers-37": (1, 1, 37),
    "noise-128": (128, 128, 3),
    "noise-224": (224, 224, 3),
}
CLASSES = {"table": 2, "numbers-37": 7}
"""Any other data has 10."""

OPTIMIZERS: dict[str, dict[str, Any]] = {
    "adam": {"type": "adam"},
    "sgd": {"type": "sgd", "momentum": 0.9},
}
RATE = 0.001


@dataclass(frozen=True)
class Workload:
    name: str
    data: str
    layers: LayerList
    batch: int
    optimizer: str
    samples: int
    """The samples in an epoch. It is whole batches, so that no peer compiles a second shape."""

    folds: int | None = None
    precision: str = "float32"

    @property
    def shape(self) -> Shape:
        return SHAPES[self.data]

    @property
    def classes(self) -> int:
        return CLASSES.get(self.data, 10)

    @property
    def traced(self) -> tuple[Layer, ...]:
        return trace(self.layers, self.shape, self.classes)

    def flops(self, task: str) -> int:
        """Return the operations for one sample by the direct method, counting only products."""
        layers = [layer for layer in walk(self.traced) if layer.fan_in]
        forward = [2 * layer.fan_in * math.prod(layer.output) for layer in layers]
        # Training adds two gradients to each product, but the data itself needs no gradient.
        return 3 * sum(forward) - forward[0] if task == "train" else sum(forward)

    @property
    def step_seconds(self) -> float:
        """A rough estimate from the shapes, used only to choose how much work to time."""
        values = sum(math.prod(layer.output) for layer in walk(self.traced))
        return 2e-5 + self.batch * (self.flops("train") / 250e9 + values / 4e9)

    def config(self, inputs: Path, labels: Path, epochs: int) -> dict[str, Any]:
        return {
            "epochs": epochs,
            **({"folds": self.folds} if self.folds else {}),
            **({"precision": self.precision} if self.precision != "float32" else {}),
            "data": {
                "train": {"inputs": str(inputs), "labels": str(labels)},
                "validation": 0,
                "normalize": "none" if self.shape[0] == 1 else "scale",
            },
            "model": {"layers": list(self.layers)},
            "optimizer": OPTIMIZERS[self.optimizer],
            "lr": RATE,
            "minibatch": self.batch,
        }


def conv(filters: int, kernel: int, padding: int | str = "same", stride: int = 1) -> dict[str, Any]:
    options = {"filters": filters, "kernel": kernel, "stride": stride, "padding": padding}
    return {"type": "conv", **options}


def _pooled(kernel: int, filters: tuple[int, ...], padding: int | str = "same") -> list[Any]:
    return [layer for count in filters for layer in (conv(count, kernel, padding), "relu", _POOL)]


def _head(*widths: int) -> list[Any]:
    hidden = [layer for units in widths for layer in ({"type": "dense", "units": units}, "relu")]
    return [*hidden, "dense"]


def _vgg_stage(filters: int) -> list[Any]:
    return [*[conv(filters, 3), "batch_norm", "relu"] * 2, _POOL]


def resnet(blocks: tuple[int, ...], group: int, bottlenecks: bool = False) -> list[Any]:
    """Return the layers of a ResNet (He et al. 2016), with no batch norm in the shortcuts."""

    def normed(filters: int, kernel: int, stride: int = 1) -> list[Any]:
        plain = conv(filters, kernel, kernel // 2, stride) | {"bias": False}
        return [plain, {"type": "batch_norm", "group": group}]

    layers = [*normed(64, 7, 2), "relu", {"type": "max_pool", "size": 3, "stride": 2, "padding": 1}]
    for width, count in zip((64, 128, 256, 512), blocks, strict=True):
        for block in range(count):
            branch = [*normed(width, 3, 2 if block == 0 and width > 64 else 1), "relu"]
            if bottlenecks:
                branch = [*normed(width, 1), "relu", *branch]
            branch += normed(4 * width, 1) if bottlenecks else normed(width, 3)
            layers += [{"type": "residual", "layers": branch}, "relu"]
    return [*layers, "global_avg_pool", "dense"]


def transformer(patch: int, width: int, heads: int, blocks: int) -> Workload:
    """Return a vision transformer (Dosovitskiy et al. 2021) for Fashion-MNIST."""
    attention = ["layer_norm", {"type": "attention", "heads": heads}]
    mlp = ["layer_norm", conv(2 * width, 1, 0), "gelu", conv(width, 1, 0)]
    block = [{"type": "residual", "layers": branch} for branch in (attention, mlp)]
    tokens = [conv(width, patch, 0, stride=patch), "positions"]
    layers = [*tokens, *block * blocks, "layer_norm", "global_avg_pool", "dense"]
    name = f"vit-{patch}-{width}-{heads}-{blocks}"
    return Workload(name, "fashion-mnist", layers, 128, "adam", 1024)


_POOL = {"type": "max_pool", "size": 2}

SEVEN = (
    Workload("mlp-small", "fashion-mnist", _head(128), 32, "adam", 60_000),
    Workload("mlp-ggml", "fashion-mnist", _head(500), 1000, "adam", 60_000),
    Workload("table", "table", _head(64, 64), 64, "adam", 32_000),
    Workload("cnn-ggml", "fashion-mnist", _pooled(3, (8, 16)) + _head(), 500, "adam", 20_000),
    Workload("cnn-keras", "fashion-mnist", _pooled(3, (32, 64), 0) + _head(), 128, "adam", 6400),
    Workload("cifar-quick", "cifar10", _pooled(5, (32, 32, 64)) + _head(64), 128, "sgd", 2048),
    Workload("vgg", "cifar10", _vgg_stage(32) + _vgg_stage(64) + _head(128), 128, "sgd", 1024),
)
WIDE = tuple(
    Workload(f"mlp-{units}", "fashion-mnist", _head(units, units), batch, "adam", 8192)
    for units, batch in ((1024, 256), (2048, 512))
)
_NORMED = [{"type": "dense", "units": 200}, "batch_norm", "relu"]
_SUBSAMPLED = ["tanh", {"type": "avg_pool", "size": 2}]
_LENET = [conv(6, 5), *_SUBSAMPLED, conv(16, 5, 0), *_SUBSAMPLED]
_LENET += [{"type": "dense", "units": 120}, "tanh", {"type": "dense", "units": 84}, "tanh", "dense"]
OTHERS = (
    Workload("mlp-norm", "numbers-37", [*_NORMED, *_NORMED, "dense"], 128, "adam", 32_000),
    Workload("lenet-5", "fashion-mnist", _LENET, 128, "adam", 12_800),
)
RESNETS = tuple(
    Workload(f"resnet18-{side}", f"noise-{side}", resnet((2, 2, 2, 2), 32), 32, "sgd", 64)
    for side in (128, 224)
)

_WIDTHS = (24, 50, 100, 200, 300, 640, 1000)
_FILTERS = (6, 12, 20, 24, 48, 72)
_BATCHES = (8, 16, 24, 50, 64, 100, 200, 256, 512, 1024, 4096)
_ACTIVATIONS = ("relu", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu")
_EPOCH_SECONDS = 0.25


def draw(seed: int, index: int) -> Workload:
    """Return a random net that depends only on the two numbers.

    Of every ten nets, two have an embedding, two have folds, and about four are convolutional.
    """
    chance = random.Random(f"{seed}/{index}")
    embeds = index % 5 == 4
    folds = chance.choice((2, 4, 8)) if index % 10 in (7, 9) else None
    convolutional = not (embeds or folds) and chance.random() < 0.6
    while True:
        images = ["fashion-mnist", "cifar10"]
        data = chance.choice(images if convolutional else [*images, "table"])
        activation = chance.choice(_ACTIVATIONS)
        norm = ["batch_norm"] if chance.random() < 0.35 else []
        layers = _draw_stages(chance, SHAPES[data], [*norm, activation]) if convolutional else []
        if embeds:
            sizes = {"bins": chance.choice((4, 16, 48)), "waves": chance.choice((2, 4, 16))}
            data = "numbers"
            layers = [{"type": "embedding", **sizes}]
        for _ in range(chance.randint(0, 1) if convolutional else chance.randint(1, 3)):
            layers += [{"type": "dense", "units": chance.choice(_WIDTHS)}, *norm, activation]
            if chance.random() < 0.3:
                layers.append({"type": "dropout", "rate": chance.choice((0.1, 0.25, 0.5))})
        batch = chance.choice(_BATCHES)
        optimizer = chance.choice(list(OPTIMIZERS))
        net = Workload(f"draw-{seed}-{index}", data, [*layers, "dense"], batch, optimizer, batch)
        steps = min(int(_EPOCH_SECONDS / net.step_seconds), 60_000 // batch)
        if steps >= 2:
            return replace(net, samples=steps * batch, folds=folds)


def _draw_stages(chance: random.Random, shape: Shape, after_conv: list[str]) -> list[Any]:
    layers: list[Any] = []
    for _ in range(chance.randint(1, 3)):
        size = trace(layers, shape, 0)[-1].output[0] if layers else shape[0]
        filters = chance.choice(_FILTERS)
        kernel = chance.choice((1, 2, 3, 3, 4, 5, 5, 6, 7))
        stride = chance.choice((1, 1, 1, 2))
        padding = chance.choice((0, "same")) if size >= 2 * kernel else "same"
        if layers and chance.random() < 0.35:
            inner = [conv(filters, 3, stride=stride), *after_conv, conv(filters, 3)]
            layers += [{"type": "residual", "layers": inner}, after_conv[-1]]
        else:
            layers += [conv(filters, kernel, padding, stride), *after_conv]
        if chance.random() < 0.3:
            groups = chance.choice([count for count in (2, 3, 4, filters) if filters % count == 0])
            layers += [conv(filters, chance.choice((3, 5))) | {"groups": groups}, *after_conv]
        pool = chance.choice(("max_pool", "max_pool", "avg_pool", None))
        if pool and trace(layers, shape, 0)[-1].output[0] >= 4:
            layers.append({"type": pool, "size": chance.choice((2, 2, 3)), "stride": 2})
    return [*layers, "global_avg_pool"] if chance.random() < 0.2 else layers


def named(name: str) -> Workload:
    """Return the workload of this name.

    It is one of the seven, a wide dense net, a ResNet, a random net `draw-SEED-INDEX`, or a
    transformer `vit-PATCH-WIDTH-HEADS-BLOCKS`.
    """
    if name.startswith("vit-"):
        return transformer(*map(int, name.split("-")[1:]))
    if name.startswith("draw-"):
        _, seed, index = name.split("-")
        return draw(int(seed), int(index))
    for workload in *SEVEN, *WIDE, *OTHERS, *RESNETS:
        if workload.name == name:
            return workload
    raise ValueError(name)


def add_workload_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workloads", nargs="+", type=named, default=SEVEN, help="names, or draw-SEED-INDEX")
    add("--draws", type=int, help="time this many drawn nets instead")
    add("--seed", type=int, default=0, help="the seed of the drawn nets")


def chosen(options: argparse.Namespace) -> list[Workload]:
    return [draw(options.seed, index) for index in range(options.draws or 0)] or options.workloads


def describe(layers: tuple[Layer, ...]) -> str:
    """Return a net on one line, such as `conv 20 5x5/2, relu, max_pool 2x2/2, dense 10`."""
    words = []
    for layer in layers:
        word = f"{layer.kind} {layer.output[2]}" if layer.fan_in else layer.kind
        if layer.kind in ("conv", "max_pool", "avg_pool"):
            word += f" {layer.window}x{layer.window}"
            if layer.stride > 1:
                word += f"/{layer.stride}"
            if layer.options.get("padding") == "same":
                word += " same"
            if layer.groups > 1:
                word += f" in {layer.groups} groups"
        words.append(f"{word}({describe(layer.inner)})" if layer.inner else word)
    return ", ".join(words)
