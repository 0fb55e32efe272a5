"""Times frozen backbones at 224 pixels, beside OpenVINO at its best settings.

The first run downloads the models, and converts and quantizes the publishers' code for OpenVINO.
The results are kept under `--data`.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from PIL import Image, ImageOps

from benchmarks.reporting import command_line, medians, print_header, print_row
from nirtrain.backends import open_backend
from nirtrain.data.samples import Head, Problem, Samples
from nirtrain.model.backbone.frozen import FrozenBackbone
from nirtrain.model.backbone.published import describe, published_weights
from nirtrain.progress import SILENT

SIDE = 224
MODELS = {
    "resnet18": ("timm/resnet18.a1_in1k", 32),
    "resnet50": ("timm/resnet50.a1_in1k", 32),
    "mobilenetv3": ("timm/mobilenetv3_large_100.ra_in1k", 64),
    "dinov2": ("facebook/dinov2-small", 16),
    "efficientnet": ("timm/efficientnet_b0.ra_in1k", 64),
    "vit": ("google/vit-base-patch16-224", 8),
    "transformers-resnet50": ("microsoft/resnet-50", 32),
}
"""Each model's name on the hub, and the number of pictures in one timing."""

PRECISIONS = ("float32", "bfloat16", "int8")
OURS = "nirtrain, int8"
Run = Callable[[np.ndarray], np.ndarray]


def noise(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)


def photographs(folder: Path, count: int) -> np.ndarray:
    paths = sorted(folder.rglob("*.jpg"))
    chosen = paths[:: len(paths) // count][:count]
    return np.array([ImageOps.fit(Image.open(x).convert("RGB"), (SIDE, SIDE)) for x in chosen])


def ours(name: str, precision: str) -> Run:
    backbone = describe(name, SILENT)
    offset = 255 * np.array(backbone.mean)
    scale = 1 / (255 * np.array(backbone.std, np.float32))
    problem = Problem((SIDE, SIDE, 3), [Head(2)], offset, scale, backbone=backbone)
    weights = published_weights(backbone, SILENT)
    backend = open_backend("compiled")
    frozen = FrozenBackbone(problem, weights, backend, precision=precision)
    return lambda x: frozen.samples(Samples(x, None, np.arange(len(x)))).inputs[:, 0, 0]


def contenders(name: str, pixels: np.ndarray, data: Path) -> dict[str, list[Run]]:
    """Return each contender's functions, one for each setting that is worth trying."""
    from benchmarks.peers import openvino_peer

    runs = {f"nirtrain, {each}": [ours(name, each)] for each in ("float32", "int8")}
    for who, path in openvino_peer.saved_models(name, pixels, data / "openvino").items():
        runs[who] = openvino_peer.at_each_setting(path)
    return runs


def pace(run: Run, pixels: np.ndarray) -> float:
    time.sleep(0.05)  # for the other side's threads to stop spinning
    start = time.perf_counter()
    run(pixels)
    return len(pixels) / (time.perf_counter() - start)


def compare(name: str, pixels: np.ndarray, data: Path, rounds: int) -> dict[str, float]:
    """Print and return each contender's pictures a second."""
    features = {}
    timings = {}
    for who, runs in contenders(name, pixels, data).items():
        for run in runs:
            features[who] = run(pixels)
        best = max(runs, key=lambda run: pace(run, pixels))
        timings[who] = partial(pace, best, pixels)
    paces = medians(timings, rounds)
    exact = features["nirtrain, float32"]
    print_header(name, "Pictures a second", "Ours in int8, over it", "Error in the features")
    for who, rate in paces.items():
        error = np.linalg.norm(features[who] - exact) / np.linalg.norm(exact)
        print_row(who, f"{rate:.1f}", f"{paces[OURS] / rate:.2f}x", f"{error:.1%}")
    return paces


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path, help="with at least 64 JPEG photographs, at any depth")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    over_default = []
    over_faster = []
    for name, count in map(MODELS.get, options.only):
        paces = compare(name, photographs(options.folder, count), options.data, options.rounds)
        over_default.append(paces[OURS] / paces["OpenVINO"])
        over_faster.append(paces[OURS] / max(paces["OpenVINO"], paces["OpenVINO, int8"]))
    print_header("Ours in int8, over", "Geometric mean", "Least")
    for peer, ratios in ("OpenVINO", over_default), ("Its faster precision", over_faster):
        print_row(peer, f"{geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x")


if __name__ == "__main__":
    main()
