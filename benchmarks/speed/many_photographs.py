"""Measures the time and peak memory of training on many photographs, and on a tenth of them.

It starts with no cached pictures. The photographs are different crops of those in a folder. They
take about 1 GB, and decoded they take `count` x `side` x `side` x 3 bytes more.
"""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import NIRTRAIN, run, write_config
from benchmarks.reporting import command_line, megabytes, print_header, print_row
from nirtrain.data import cache

SIDE = 256
SMALL_CNN = {"layers": [{"type": "conv", "filters": 8, "kernel": 8, "stride": 8}, "relu", "dense"]}
"""A model that reads pixels as fast as any does, which is the worst case for memory."""


def write_copies(source: Path, folder: Path, count: int) -> None:
    """Write different crops of the originals to many/, and link the first tenth into few/."""
    paths = sorted(source.glob("*/*"))

    def copy(first: int) -> None:
        whole = Image.open(paths[first]).convert("RGB").resize((SIDE + 64, SIDE + 64))
        corners = np.random.default_rng(first).permutation(64 * 64).tolist()
        for turn, index in enumerate(range(first, count, len(paths))):
            top, left = divmod(corners[turn], 64)
            many, few = (folder / name / paths[first].parent.name for name in ("many", "few"))
            many.mkdir(parents=True, exist_ok=True)
            few.mkdir(parents=True, exist_ok=True)
            whole.crop((left, top, left + SIDE, top + SIDE)).save(many / f"{index}.jpg")
            if index < count // 10:
                (few / f"{index}.jpg").hardlink_to(many / f"{index}.jpg")

    with ThreadPoolExecutor() as pool:
        list(pool.map(copy, range(len(paths))))


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("folder", type=Path, help="with a folder for each class")
    parser.add_argument("--count", type=int, default=50_000)
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--backbone", default="timm/mobilenetv3_large_100.ra_in1k")
    options = parser.parse_args()
    print_header("Training", "Photographs", "Decoded", "Peak memory", "Seconds")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "kernels").symlink_to(cache.folder().with_name("kernels"))
        write_copies(options.folder, folder, options.count)

        def train(title: str, name: str, count: int, epochs: int, model: object) -> float:
            data = {"train": name, "size": [options.side] * 2, "color": "rgb"}
            config = {"epochs": epochs, "data": data, "model": model}
            command = *NIRTRAIN, "train", write_config(config, folder / "photos.yaml")
            done = run(*command, folder=folder, settings={"NIRTRAIN_CACHE_DIR": scratch})
            sizes = map(megabytes, (count * options.side**2 * 3, done.peak_bytes))
            print_row(title, f"{count:,}", *sizes, f"{done.seconds:.1f}")
            return done.seconds

        frozen = {"pretrained": options.backbone, "layers": ["dense"]}
        few = train("Frozen", "few", options.count // 10, 10, frozen)
        shutil.rmtree(folder / "data")
        many = train("Frozen", "many", options.count, 10, frozen)
        print_row("Ratio", "", "", "", f"{many / few:.1f}")
        train("Again, from the cache", "many", options.count, 10, frozen)
        train("An epoch of a small CNN, from the cache", "many", options.count, 1, SMALL_CNN)


if __name__ == "__main__":
    main()
