"""One workload beside PyTorch, in a process of its own. It prints a JSON line for each round."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import processes
from benchmarks.arrays import write_arrays
from benchmarks.workloads import SEVEN, Workload, conv

EPOCHS = 3


def resnet_18() -> list[Any]:
    """The form for 32 pixels: a 3x3 stem, and no max-pool."""

    def normed(filters: int, stride: int = 1) -> list[Any]:
        return [conv(filters, 3, 1, stride) | {"bias": False}, "batch_norm"]

    layers = [*normed(64), "relu"]
    for width in 64, 128, 256, 512:
        for stride in 1 if width == 64 else 2, 1:
            branch = [*normed(width, stride), "relu", *normed(width)]
            layers += [{"type": "residual", "layers": branch}, "relu"]
    return [*layers, "global_avg_pool", "dense"]


WORKLOADS = {workload.name: replace(workload, samples=60_000) for workload in SEVEN} | {
    "resnet-18": Workload("resnet-18", "cifar10", resnet_18(), 128, "sgd", 5120)
}


def our_rate(config: Path, backend: str) -> float:
    """Of `nirtrain train`, leaving out the first epoch, in which kernels compile."""
    command = *processes.NIRTRAIN, "train", config, "--backend", backend, "--json"
    lines = processes.run(*command, folder=config.parent).records[1:]
    return sum(line["samples"] for line in lines) / sum(line["seconds"] for line in lines)


def main(name: str, backend: str, data: Path, rounds: int, steps: int, tf32: bool) -> None:
    from benchmarks.peers.torch_gpu import GpuPeer, open_device

    workload = WORKLOADS[name]
    steps = steps or workload.samples // workload.batch
    workload = replace(workload, samples=steps * workload.batch)
    device = "cuda" if backend == "cuda" else "cpu"
    description = open_device(device, tf32)
    with tempfile.TemporaryDirectory() as scratch:
        arrays = write_arrays(workload, data, Path(scratch))
        settings = workload.config(*arrays, 1 + EPOCHS)
        config = processes.write_config(settings, Path(scratch, "net.yaml"))
        peer = GpuPeer(workload, arrays, device)
        for _ in range(rounds):
            rates = {"ours": our_rate(config, backend), "theirs": peer.rate(EPOCHS)}
            print(json.dumps(rates | {"peer": description}), flush=True)


if __name__ == "__main__":
    name, backend, data, rounds, steps, precision = sys.argv[1:]
    main(name, backend, Path(data), int(rounds), int(steps), precision == "tf32")
