"""Times one workload beside PyTorch, and prints a line of JSON for each round."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import processes
from benchmarks.arrays import write_arrays
from benchmarks.layers import Shape
from benchmarks.workloads import SEVEN, Workload, resnet

EPOCHS = 3
ZOOM = 7


class Enlarged(Workload):
    """A workload on CIFAR-10's pictures, enlarged to 224 pixels."""

    @property
    def shape(self) -> Shape:
        height, width, channels = super().shape
        return ZOOM * height, ZOOM * width, channels


WORKLOADS = {workload.name: replace(workload, samples=60_000) for workload in SEVEN} | {
    "resnet-18": Enlarged("resnet-18", "cifar10", resnet((2, 2, 2, 2), 128), 32, "sgd", 1280)
}


def our_rate(config: Path, backend: str) -> float:
    """Return the samples per second of `nirtrain train`, after the first epoch has compiled."""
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
        if isinstance(workload, Enlarged):
            np.save(arrays[0], np.load(arrays[0]).repeat(ZOOM, 1).repeat(ZOOM, 2))
        settings = workload.config(*arrays, 1 + EPOCHS)
        config = processes.write_config(settings, Path(scratch, "net.yaml"))
        peer = GpuPeer(workload, arrays, device)
        for _ in range(rounds):
            rates = {"ours": our_rate(config, backend), "theirs": peer.rate(EPOCHS)}
            print(json.dumps(rates | {"peer": description}), flush=True)


if __name__ == "__main__":
    name, backend, data, rounds, steps, precision = sys.argv[1:]
    main(name, backend, Path(data), int(rounds), int(steps), precision == "tf32")
