"""Peak memory of training ResNet-50's shape at 224 pixels, beside PyTorch's, as whole processes.

PyTorch needs about 12 GB. The pictures are noise.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import processes
from benchmarks.reporting import command_line, megabytes, print_header, print_row
from benchmarks.workloads import OPTIMIZERS, RATE, conv

SIDE, CLASSES, STEPS = 224, 10, 2


def resnet_50(group: int) -> list[Any]:
    def normed(filters: int, kernel: int, stride: int = 1) -> list[Any]:
        plain = conv(filters, kernel, kernel // 2, stride) | {"bias": False}
        return [plain, {"type": "batch_norm", "group": group}]

    layers = [*normed(64, 7, 2), "relu", {"type": "max_pool", "size": 3, "stride": 2, "padding": 1}]
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            branch = [*normed(width, 1), "relu", *normed(width, 3, stride), "relu"]
            layers += [{"type": "residual", "layers": branch + normed(4 * width, 1)}, "relu"]
    return [*layers, "global_avg_pool", "dense"]


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("--batch", type=int, default=128, help="also batch norm's group")
    batch = parser.parse_args().batch
    with tempfile.TemporaryDirectory() as scratch:
        folder, count = Path(scratch), STEPS * batch
        pictures = np.random.default_rng(0).integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)
        np.savez(folder / "noise.npz", x=pictures, y=np.arange(count) % CLASSES)
        settings = {
            "epochs": 1,
            "data": {"train": "noise.npz", "validation": 0, "normalize": "scale"},
            "model": {"layers": resnet_50(batch)},
            "optimizer": OPTIMIZERS["sgd"],
            "lr": RATE,
            "minibatch": batch,
        }
        config = processes.write_config(settings, folder / "resnet.yaml")
        print_header("Training", "Peak memory", "Seconds")
        peaks = []
        for name, command in {
            "nirtrain": (*processes.NIRTRAIN, "train"),
            "PyTorch": (*processes.PYTHON, "-m", "benchmarks.peers.torch_epoch"),
        }.items():
            done = processes.run(*command, config, folder=folder)
            peaks.append(done.peak_bytes)
            print_row(name, megabytes(done.peak_bytes), f"{done.seconds:.0f}")
        print_row("Ratio", f"{peaks[0] / peaks[1]:.2f}", "")


if __name__ == "__main__":
    main()
