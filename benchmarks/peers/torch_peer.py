"""The PyTorch peer, eager or compiled.

It has channels-last tensors, a fused optimizer, float32 data in memory, and autocast for bfloat16.
"""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers.torch_model import Model
from benchmarks.workloads import OPTIMIZERS, RATE, Workload


class TorchPeer:
    def __init__(
        self,
        workload: Workload,
        inputs: NDArray[np.float32],
        labels: NDArray[np.int64],
        compiled: bool,
    ) -> None:
        torch.manual_seed(0)
        self.compiled = compiled
        rounds = workload.precision == "bfloat16"
        self._autocast = partial(torch.autocast, "cpu", torch.bfloat16) if rounds else nullcontext
        self.inputs, self.labels = torch.from_numpy(inputs), torch.from_numpy(labels)
        self.model = Model(workload.traced, for_speed=True).to(memory_format=torch.channels_last)
        parameters = self.model.parameters()
        if workload.optimizer == "adam":
            self.optimizer = torch.optim.Adam(parameters, RATE, fused=True)
        else:
            momentum = OPTIMIZERS["sgd"]["momentum"]
            self.optimizer = torch.optim.SGD(parameters, RATE, momentum, fused=True)
        self.loss = torch.compile(self._loss, dynamic=False) if compiled else self._loss

    def train(self, batches: NDArray[np.int64]) -> float:
        for rows in torch.from_numpy(batches):
            self.optimizer.zero_grad()
            loss = self.loss(self.inputs.index_select(0, rows), self.labels.index_select(0, rows))
            loss.backward()
            self.optimizer.step()
        return loss.item()

    def evaluate(self, start: int, batch: int, batches: int) -> float:
        with torch.inference_mode(), self._autocast():
            for first in range(start, start + batch * batches, batch):
                rows = slice(first, first + batch)
                loss, _ = self._scorer(self.inputs[rows], self.labels[rows])
        return loss.item()

    def _loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        with self._autocast():
            return functional.cross_entropy(forward(self.model, inputs), labels)

    @cached_property
    def _scorer(self) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]:
        model = copy.deepcopy(self.model).eval()

        def score(inputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
            outputs = forward(model, inputs)
            return functional.cross_entropy(outputs, labels), (outputs.argmax(1) == labels).sum()

        if not self.compiled:
            return score
        # Freezing folds batch norm into the weights, and activations into oneDNN's products.
        return torch.compile(score, dynamic=False, options={"freezing": True})


def forward(model: nn.Module, inputs: Tensor) -> Tensor:
    """Run the model on rows, or on images stored as (samples, height, width, channels)."""
    return model(inputs.permute(0, 3, 1, 2) if inputs.dim() == 4 else inputs)
