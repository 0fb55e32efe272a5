"""Compares the published backbones with their publishers' code in float64.

It downloads the models. Each figure is the largest difference in a feature, divided by the largest
feature.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file, save_file

import nirtrain
from benchmarks.peers.backbones import Features, downloaded, fine_tune
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.speed.backbones import MODELS
from nirtrain.backends import open_backend
from nirtrain.data.samples import Samples
from nirtrain.model.backbone.frozen import FrozenBackbone
from nirtrain.model.weights import apart
from nirtrain.runs.folder import RunFolder

SIZE = (98, 126)
SAMPLES = 8
STEPS = 3
RATE = 0.001
MOMENTUM = 0.9
FACTOR = 0.1


def ours(config: dict[str, object], pixels: np.ndarray, out: Path) -> np.ndarray:
    folder = nirtrain.train(config, out=out).folder
    problem = RunFolder(folder).record().schema.problem()
    weights = apart(load_file(folder / "model.safetensors"))[0]
    frozen = FrozenBackbone(problem, weights, open_backend("compiled"))
    return frozen.samples(Samples(pixels, None, np.arange(len(pixels)))).inputs[:, 0, 0]


def compare(name: str, pixels: np.ndarray, folder: Path) -> list[str]:
    labels = np.arange(SAMPLES) % 2
    peers = Features(downloaded(name)).double(), Features(downloaded(name))
    features = torch.no_grad()(lambda peer: peer(pixels).numpy())
    before = features(peers[0])
    weight = np.random.default_rng(0).normal(0, 0.01, (2, before.shape[1])).astype(np.float32)
    head = {"layers.0.weight": weight, "layers.0.bias": np.zeros(2, np.float32)}
    start = folder / "head.safetensors"
    save_file(head, start)
    for peer in peers:
        fine_tune(peer, head, (pixels, labels), STEPS, (RATE * FACTOR, RATE), MOMENTUM)
    after, in_float32 = map(features, peers)
    model = {"pretrained": name, "weights": start, "backbone_lr_factor": FACTOR}
    model["freeze_statistics"] = False  # the peer is in train() mode
    config = {
        "epochs": STEPS,
        "data": {"train": (pixels, labels), "validation": 0, "augment": {}},
        "optimizer": {"type": "sgd", "momentum": MOMENTUM},
        "lr": RATE,
    }
    pairs = []
    for freeze, expected in (True, before), (False, after):
        config["model"] = model | {"freeze": freeze, "layers": ["dense"]}
        pairs.append((ours(config, pixels, folder / str(freeze)), expected))
    pairs += (in_float32, after), (after, before)
    return [f"{np.abs(a - b).max() / np.abs(b).max():.1e}" for a, b in pairs]


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("folder", type=Path, help="with a folder of photographs for each class")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*/*"))
    chosen = paths[:: len(paths) // SAMPLES][:SAMPLES]
    pixels = np.array([Image.open(path).convert("RGB").resize(SIZE[::-1]) for path in chosen])
    print_header(
        "Backbone", "Frozen", "Fine-tuned", "PyTorch in float32", "The steps moved them by"
    )
    for name, _ in map(MODELS.get, options.only):
        with tempfile.TemporaryDirectory() as scratch:
            print_row(name, *compare(name, pixels, Path(scratch)))


if __name__ == "__main__":
    main()
