"""One rank of the tuned PyTorch peer under DistributedDataParallel, over Gloo.

Each line of input is a number of steps; the answer is the samples per second of all ranks.
"""

import math
import sys
import time
from pathlib import Path

import numpy as np
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from benchmarks.peers.torch_peer import TorchPeer
from benchmarks.speed.worker import open_peer
from benchmarks.workloads import named


def main(name: str, workload_name: str, inputs: str, labels: str, store: str, *place: str) -> None:
    workload, (rank, size) = named(workload_name), map(int, place)
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    peer = open_peer(name, workload, [Path(inputs), Path(labels)])
    assert isinstance(peer, TorchPeer)
    # Gradients are reduced where they lie, and only the first step looks for them.
    peer.model = DistributedDataParallel(
        peer.model, gradient_as_bucket_view=True, static_graph=True
    )
    chance = np.random.default_rng(0)
    for line in sys.stdin:
        batches = chance.integers(workload.samples, size=(int(line), workload.batch))
        share = np.ascontiguousarray(np.array_split(batches, size, axis=1)[rank])
        distributed.barrier()
        start = time.perf_counter()
        if not math.isfinite(peer.train(share)):
            raise ArithmeticError("the loss is not finite, so this timing would mean nothing")
        print(batches.size / (time.perf_counter() - start), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
