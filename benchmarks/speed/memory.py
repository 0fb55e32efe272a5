"""Measures the peak memory of training a ResNet-50 at 224 pixels, beside PyTorch's.

Both are whole processes. PyTorch needs about 12 GB. The pictures are noise.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import processes
from benchmarks.reporting import command_line, megabytes, print_header, print_row
from benchmarks.workloads import OPTIMIZERS, RATE, resnet

SIDE = 224
CLASSES = 10
STEPS = 2


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("--batch", type=int, default=128, help="also batch norm's group")
    batch = parser.parse_args().batch
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        count = STEPS * batch
        pictures = np.random.default_rng(0).integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)
        np.savez(folder / "noise.npz", x=pictures, y=np.arange(count) % CLASSES)
        settings = {
            "epochs": 1,
            "data": {"train": "noise.npz", "validation": 0, "normalize": "scale"},
            "model": {"layers": resnet((3, 4, 6, 3), batch, bottlenecks=True)},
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
