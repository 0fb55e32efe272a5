"""The PyTorch peer on the GPU, with its whole step in a CUDA graph.

To rehearse the benchmark without a GPU, it runs eagerly on the CPU.
"""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peers.torch_model import Model
from benchmarks.peers.torch_peer import forward
from benchmarks.speed.worker import pool_first
from benchmarks.workloads import OPTIMIZERS, RATE, Workload


def open_device(device: str, tf32: bool) -> str:
    """Set PyTorch up for the device, and return a description of what will be timed."""
    name = f"PyTorch {torch.__version__}"
    if device == "cpu":
        return f"eager {name} on the CPU"
    if not torch.cuda.is_available():
        raise SystemExit(f"{name} cannot use the GPU; install a CUDA build of it")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
    precision = "TF32" if tf32 else "float32"
    return f"{name} with CUDA graphs and {precision} on {torch.cuda.get_device_name()}"


class GpuPeer:
    """A trainer with channels-last tensors, a fused optimizer, and float32 data on the GPU."""

    def __init__(self, workload: Workload, arrays: tuple[Path, Path], device: str) -> None:
        self.device = device
        captured = device == "cuda"
        torch.manual_seed(0)
        stored, self.labels = (torch.from_numpy(np.load(path)).to(device) for path in arrays)
        self.inputs = stored / 255 if stored.dtype == torch.uint8 else stored
        if workload.traced[0].kind == "dense":
            self.inputs = self.inputs.flatten(1)
        layers = replace(workload, layers=pool_first(workload.layers)).traced
        self.model = Model(layers, for_speed=True).to(device, memory_format=torch.channels_last)
        parameters = self.model.parameters()
        if workload.optimizer == "adam":
            self.optimizer = torch.optim.Adam(parameters, RATE, fused=True, capturable=captured)
        else:
            momentum = OPTIMIZERS["sgd"]["momentum"]
            self.optimizer = torch.optim.SGD(parameters, RATE, momentum, fused=True)
        self.batch = workload.batch
        self.step = self._capture() if captured else self._step
        self.rate(1)

    def _step(self, rows: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        outputs = forward(self.model, self.inputs.index_select(0, rows))
        loss = functional.cross_entropy(outputs, self.labels.index_select(0, rows))
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _capture(self):
        fixed_rows = torch.arange(self.batch, device=self.device)
        # Capture must follow a few steps on a side stream, which also create the optimizer's state.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                self._step(fixed_rows)
        torch.cuda.current_stream().wait_stream(side)
        self.optimizer.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            loss = self._step(fixed_rows)

        def replay(rows: Tensor) -> Tensor:
            fixed_rows.copy_(rows)
            graph.replay()
            return loss

        return replay

    def rate(self, epochs: int) -> float:
        """Train, and return the samples per second. It waits for the GPU once in each epoch."""
        start = time.perf_counter()
        for _ in range(epochs):
            for rows in torch.randperm(len(self.labels), device=self.device).view(-1, self.batch):
                loss = self.step(rows)
            if not loss.isfinite().item():
                raise ArithmeticError("the loss is not finite, so this timing would mean nothing")
        return epochs * len(self.labels) / (time.perf_counter() - start)
