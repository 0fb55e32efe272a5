"""Measures the test loss that bfloat16 or int8 costs, on `init`'s models or on a wide dense net."""

import logging
import statistics
import tempfile
from pathlib import Path
from typing import Any

import yaml

import nirtrain
from benchmarks.arrays import idx_paths
from benchmarks.processes import NIRTRAIN, run
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.tables import sets
from benchmarks.workloads import named


def config_for(name: str, data: Path, folder: Path) -> dict[str, Any]:
    if name == "fashion-mnist":
        config = named("mlp-1024").config(*idx_paths(data / name, "train"), epochs=3)
        test = dict(
            zip(("inputs", "labels"), map(str, idx_paths(data / name, "t10k")), strict=True)
        )
        return config | {
            "data": config["data"] | {"test": test},
            "lr": {"base": 0.001, "schedule": "cosine"},
        }
    if name not in sets.SUITE:
        run(*NIRTRAIN, "init", Path(name).resolve(), "--out", "init.yaml", folder=folder)
        return yaml.safe_load((folder / "init.yaml").read_text())
    table = sets.SUITE[name]
    sets.write(table, folder)
    options = "--target", table.target, "--out", "init.yaml"
    run(*NIRTRAIN, "init", "train.csv", *options, folder=folder)
    config = yaml.safe_load((folder / "init.yaml").read_text())
    splits = {split: str(folder / f"{split}.csv") for split in ("train", "test")}
    return config | {"data": config["data"] | splits}


def losses_by_seed(
    config: dict[str, Any], seeds: int, folder: Path, threads: int | None
) -> list[float]:
    losses = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory(dir=folder) as out:
            trained = nirtrain.train(config | {"seed": seed}, out=out, threads=threads)
            losses.append(trained.evaluate()["loss"])
    return losses


def main() -> None:
    parser = command_line(__doc__)
    add = parser.add_argument
    add("names", nargs="+", help="fashion-mnist, the suite's tables, or folders of photographs")
    add("--precision", choices=("bfloat16", "int8"), default="bfloat16")
    add("--backbone", help="in place of the one that `init` chooses")
    add("--side", type=int, help="of the pictures, in place of the one that `init` chooses")
    add("--threads", type=int)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print_header("Mean test loss", "float32", options.precision, "Change", "Deviation of seeds")
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            config = config_for(name, options.data, Path(scratch))
            if options.backbone:
                config["model"]["pretrained"] = options.backbone
            if options.side:
                config["data"]["size"] = [options.side] * 2
            settings = options.rounds, Path(scratch), options.threads
            exact = losses_by_seed(config | {"precision": "float32"}, *settings)
            rounded = losses_by_seed(config | {"precision": options.precision}, *settings)
        before, after = statistics.mean(exact), statistics.mean(rounded)
        change = after / before - 1
        deviation = statistics.stdev(exact) / before
        print_row(
            Path(name).name, f"{before:.4f}", f"{after:.4f}", f"{change:+.1%}", f"{deviation:.1%}"
        )


if __name__ == "__main__":
    main()
