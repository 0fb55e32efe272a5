"""Trains one epoch of a config on an npz file of pictures, by SGD in eager PyTorch."""

import sys
from pathlib import Path

import numpy as np
import torch
import yaml

from benchmarks.layers import trace
from benchmarks.peers.torch_model import Model
from benchmarks.peers.torch_peer import forward


def main(path: str) -> None:
    config = yaml.safe_load(Path(path).read_text())
    with np.load(config["data"]["train"]) as arrays:
        pictures, labels = (torch.from_numpy(arrays[name]) for name in "xy")
    layers = trace(config["model"]["layers"], pictures.shape[1:], int(labels.max()) + 1)
    model = Model(layers, for_speed=True).to(memory_format=torch.channels_last)
    momentum = config["optimizer"]["momentum"]
    batch = config["minibatch"]
    optimizer = torch.optim.SGD(model.parameters(), config["lr"], momentum, fused=True)
    for x, y in zip(pictures.split(batch), labels.split(batch), strict=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(model, x / 255), y).backward()
        optimizer.step()


if __name__ == "__main__":
    main(*sys.argv[1:])
