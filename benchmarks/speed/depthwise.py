"""MobileNetV3's depthwise convolutions, each on its own, beside PyTorch's in channels-last."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.reporting import command_line, medians, print_header, print_row
from nirtrain.backends import open_backend
from nirtrain.backends.base import Images, Matrix
from nirtrain.backends.window import Window

BATCH = 32
LAYERS = [
    *((112, 16, 3, 1), (112, 64, 3, 2), (56, 72, 3, 1), (56, 72, 5, 2), (28, 120, 5, 1)),
    *((28, 240, 3, 2), (14, 480, 3, 1), (14, 672, 5, 2), (7, 960, 5, 1)),
]
"""The input's side, channels, kernel and stride."""


def ours(x: np.ndarray, size: int, stride: int, training: bool) -> Callable[[], object]:
    """Includes copying the input into the pass. The output serves as its own gradient."""
    backend, (_, side, _, channels) = open_backend("compiled"), x.shape
    ops, stops = backend.recorder(BATCH), -(-side // stride)
    window = Window(size, stride, stops, stops, size // 2, size // 2, groups=channels)
    weight, gradient = (
        Matrix(backend.pack(np.ones((size**2, channels))), 0, size**2, channels) for _ in range(2)
    )
    gathered = ops.gather(Images(x, np.arange(BATCH), np.zeros(channels), np.ones(channels)))
    y = ops.conv(gathered, weight, None, window)
    if training:
        ops.conv_gradients(gathered, y, weight, window, gradient, True)
    return ops.finish().run


def theirs(x: np.ndarray, size: int, stride: int, training: bool) -> Callable[[], object]:
    channels = x.shape[3]
    layer = torch.nn.Conv2d(channels, channels, size, stride, size // 2, 1, channels, bias=False)
    layer = layer.to(memory_format=torch.channels_last).requires_grad_(training)
    inputs = torch.from_numpy(x).permute(0, 3, 1, 2).requires_grad_(training)

    def run() -> None:
        y = layer(inputs)
        if training:
            torch.autograd.grad(y, (inputs, layer.weight), y)

    return run


def milliseconds(run: Callable[[], object]) -> float:
    time.sleep(0.05)  # for the other side's threads to stop spinning
    run()
    start = time.perf_counter()
    for _ in range(3):
        run()
    return (time.perf_counter() - start) / 3 * 1000


def main() -> None:
    options = command_line(__doc__, reads_data=False).parse_args()
    for training in False, True:
        print_header("With gradients" if training else "Forward", "ms", "PyTorch", "Ratio")
        ratios = []
        for side, channels, size, stride in LAYERS:
            x = np.random.default_rng(0).random((BATCH, side, side, channels), np.float32)
            sides = {
                f.__name__: partial(milliseconds, f(x, size, stride, training))
                for f in (ours, theirs)
            }
            own, peer = medians(sides, options.rounds).values()
            ratios.append(peer / own)
            name = f"{side}x{side}x{channels}, {size}x{size}/{stride}"
            print_row(name, f"{own:.1f}", f"{peer:.1f}", f"{peer / own:.2f}x")
        print_row("Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
