"""Times reading a folder of pictures beside a plain Pillow loop, and the cost of augmentation."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.processes import NIRTRAIN, run, write_config
from benchmarks.reporting import command_line, medians, print_header, print_row
from nirtrain.config.data import DataConfig
from nirtrain.data.dataset import load_dataset
from nirtrain.data.read.binary import read_array

AUGMENT = "data.augment={flip: true, shift: 2, cutout: 8}"
POOLED = "relu", {"type": "max_pool", "size": 2}
MODELS = {
    "Two convolutions, 32 and 64": [
        *({"type": "conv", "filters": 32, "kernel": 3}, *POOLED),
        *({"type": "conv", "filters": 64, "kernel": 3}, *POOLED),
        "dense",
    ],
    "Dense, 128": [{"type": "dense", "units": 128}, "relu", "dense"],
}


def pillow_loop(folder: Path, shape: tuple[int, ...]) -> np.ndarray:
    pictures = []
    for path in sorted(folder.glob("*/*")):
        with Image.open(path) as image:
            picture = image.convert("L" if shape[2] == 1 else "RGB")
        if picture.size != shape[1::-1]:
            picture = ImageOps.fit(picture, shape[1::-1], Image.Resampling.BILINEAR)
        pictures.append(np.asarray(picture))
    return np.stack(pictures)


def reading(title: str, folder: Path, rounds: int) -> None:
    def seconds(work) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    config = DataConfig(train=folder)
    count, *shape = load_dataset(config).train.inputs.shape
    measures = {
        "ours": lambda: seconds(lambda: load_dataset(config)),
        "peer": lambda: seconds(lambda: pillow_loop(folder, tuple(shape))),
    }
    ours, theirs = medians(measures, rounds).values()
    print_row(f"{count:,} {title}", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")


def write_pngs(source: dict[str, str], folder: Path) -> Path:
    images, labels = (read_array(Path(path))[:10_000] for path in source.values())
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{index}.png")
    return folder


def augmenting(source: dict[str, str], folder: Path, rounds: int) -> None:
    def epoch(*options: str) -> float:
        lines = run(*NIRTRAIN, "train", "model.yaml", "--json", *options, folder=folder).records
        return statistics.median(line["seconds"] for line in lines[1:])

    print_header("An epoch of Fashion-MNIST", "Plain", "Flip, shift and cutout", "Cost")
    for (title, layers), epochs in zip(MODELS.items(), (3, 12), strict=True):
        config = {"epochs": epochs, "data": {"train": source}, "model": {"layers": layers}}
        write_config({**config, "minibatch": 128}, folder / "model.yaml")
        measures = {"plain": epoch, "augmented": lambda: epoch("--set", AUGMENT)}
        plain, augmented = medians(measures, rounds).values()
        print_row(title, f"{plain:.3f} s", f"{augmented:.3f} s", f"{augmented / plain - 1:+.1%}")


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of class folders of photographs")
    parser.add_argument("--parts", nargs="*", default=("read", "augment"))
    options = parser.parse_args()
    source = {
        "inputs": str(options.data / "fashion-mnist" / "train-images-idx3-ubyte.gz"),
        "labels": str(options.data / "fashion-mnist" / "train-labels-idx1-ubyte.gz"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        if "read" in options.parts:
            print_header("Folder", "nirtrain", "Pillow loop", "Ratio")
            if options.photos:
                reading("photographs", options.photos, options.rounds)
            reading("PNGs of 28x28", write_pngs(source, Path(scratch, "png")), options.rounds)
        if "augment" in options.parts:
            augmenting(source, Path(scratch), options.rounds)


if __name__ == "__main__":
    main()
