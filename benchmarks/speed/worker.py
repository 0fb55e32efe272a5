"""Runs one contender on one workload. The process is idle until it is asked for a timing.

Each line of input is a task and a span in seconds. The answer is samples per second and peak bytes.
"""

import itertools
import math
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from benchmarks.layers import LayerList, walk
from benchmarks.speed.contenders import OURS, in_precision
from benchmarks.workloads import Workload, named

# Work is handed over in pieces of about this long, so that a slow peer stops soon after its span.
_PIECE_SECONDS = 0.03


class Peer(Protocol):
    def train(self, batches: NDArray[np.int64]) -> float:
        """Take a step for each row of sample numbers, wait for the result, and return a loss."""

    def evaluate(self, start: int, batch: int, batches: int) -> float:
        """Score consecutive batches, wait for the result, and return a loss."""


Pieces = Iterator[tuple[int, float]]
"""An endless iterator. Each item does a piece of work, and gives its samples and its loss."""


def open_peer(name: str, workload: Workload, paths: list[Path]) -> Peer:
    stored, labels = (np.load(path, mmap_mode="r") for path in paths)
    inputs = stored.astype(np.float32)
    if stored.dtype == np.uint8:
        inputs /= 255
    if workload.traced[0].kind in ("dense", "embedding"):
        inputs = inputs.reshape(len(inputs), -1)
    workload = replace(workload, layers=pool_first(workload.layers))
    if name.startswith("jax"):
        from benchmarks.peers.jax_peer import JaxPeer

        return JaxPeer(workload, inputs, np.array(labels), scan=name == "jax-scan")
    import torch

    from benchmarks.peers.torch_peer import TorchPeer

    torch.set_flush_denormal(True)
    return TorchPeer(workload, inputs, np.array(labels), compiled="compiled" in name)


def pool_first(layers: LayerList) -> LayerList:
    """Move each max-pool before its activation. With a rising activation, that only saves work."""
    ordered = list(layers)
    for index, (layer, following) in enumerate(itertools.pairwise(layers)):
        pooled = isinstance(following, dict) and following["type"] == "max_pool"
        if pooled and layer in ("relu", "leaky_relu", "sigmoid", "tanh"):
            ordered[index : index + 2] = following, layer
    return ordered


def training(peer: Peer, workload: Workload) -> Pieces:
    steps = min(
        math.ceil(_PIECE_SECONDS / workload.step_seconds), workload.samples // workload.batch
    )
    piece = steps * workload.batch
    chance = np.random.default_rng(0)
    while True:
        order = chance.permutation(workload.samples)
        for batches in order[: len(order) // piece * piece].reshape(-1, steps, workload.batch):
            yield piece, peer.train(batches)


def evaluation(peer: Peer, workload: Workload, batch: int) -> Pieces:
    wanted = 3 * _PIECE_SECONDS / workload.step_seconds * workload.batch
    batches = min(math.ceil(wanted / batch), workload.samples // batch)
    piece = batches * batch
    for start in itertools.cycle(range(0, workload.samples - piece + 1, piece)):
        yield piece, peer.evaluate(start, batch, batches)


def evaluation_batch(workload: Workload) -> int:
    """Return a batch size at which the widest layer fits in cache, where peers are fastest.

    The batch size does not change a score, so a peer is free to choose it.
    """
    widest = max(math.prod(layer.output) for layer in walk(workload.traced))
    return min(2 ** round(math.log2(2**20 / widest)), 4096, workload.samples)


def our_evaluation(workload: Workload, paths: list[Path]) -> Pieces:
    from nirtrain.backends import open_backend
    from nirtrain.config.load import load_config
    from nirtrain.data.dataset import load_dataset
    from nirtrain.model.model import Model
    from nirtrain.model.predictor import Predictor

    config = load_config(workload.config(paths[0], paths[1], epochs=1)).config
    dataset = load_dataset(config.data)
    model = Model(config, dataset.schema.problem(), open_backend("compiled"))
    model.initialize(config.seed)
    predictor = Predictor(model)
    while True:
        for piece in predictor.pieces(dataset.train):
            yield len(piece.losses), float(piece.losses.mean())


def throughput(pieces: Pieces, span: float) -> float:
    samples = 0
    start = time.perf_counter()
    while True:
        count, loss = next(pieces)
        if not math.isfinite(loss):
            raise ArithmeticError("the loss is not finite, so this timing would mean nothing")
        samples += count
        if (seconds := time.perf_counter() - start) >= span:
            return samples / seconds


def peak_bytes() -> int:
    # getrusage would count the parent's peak too.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def main(contender: str, workload_name: str, *files: str) -> None:
    workload = in_precision(named(workload_name), contender)
    paths = [Path(file) for file in files]
    if contender in OURS:
        tasks = {"eval": our_evaluation(workload, paths)}
    else:
        peer = open_peer(contender, workload, paths)
        scoring = evaluation(peer, workload, evaluation_batch(workload))
        tasks = {"train": training(peer, workload), "eval": scoring}
    for line in sys.stdin:
        task, span = line.split()
        print(throughput(tasks[task], float(span)), peak_bytes(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
