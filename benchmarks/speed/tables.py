"""Tables: training on adult beside scikit-learn, loading a million rows, and predicting on them."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.processes import NIRTRAIN, PYTHON, run
from benchmarks.reporting import command_line, medians, megabytes, print_header, print_row
from nirtrain.config.data import DataConfig
from nirtrain.config.load import load_config
from nirtrain.data.dataset import load_dataset


def write_table(path: Path, rows: int) -> Path:
    """30 columns: 20 of numbers (4 with gaps), 4 of whole numbers, 5 of categories, a target."""
    chance = np.random.default_rng(0)
    numbers = [chance.uniform(0, 1000, rows).round(3) for _ in range(16)]
    gappy = [
        pa.array(x.round(2), mask=chance.random(rows) < 0.02)
        for x in chance.uniform(0, 1000, (4, rows))
    ]
    kinds = pa.array([f"kind {k}" for k in range(8)])
    columns = [*numbers, *gappy, *chance.integers(0, 500, (4, rows))]
    columns += map(kinds.take, chance.integers(0, 8, (5, rows)))
    label = np.where(numbers[0] + numbers[1] > 1000, "yes", "no")
    table = pa.table([*columns, label], names=[*(f"x{k}" for k in range(29)), "label"])
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return path


def adult(folder: Path, data: Path, rounds: int) -> None:
    files = data / "adult.data", data / "adult.test"
    run(*NIRTRAIN, "init", files[0], "--test", files[1], folder=folder)
    config = load_config(folder / "adult.yaml").config
    peer = "-m", "benchmarks.peers.sklearn_script", *files, config.epochs, config.minibatch.size
    measures = {
        "ours": lambda: run(*NIRTRAIN, "train", "adult.yaml", folder=folder).seconds,
        "peer": lambda: run(*PYTHON, *peer, config.lr.base, folder=folder).seconds,
    }
    measures["ours"]()  # Fills the kernel cache.
    ours, theirs = medians(measures, rounds).values()
    print_header("Whole process", "nirtrain", "scikit-learn", "Ratio")
    print_row("adult", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")


def loading(folder: Path, rounds: int) -> None:
    path = write_table(folder / "large.csv", 1_000_000)

    def seconds(work) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    config = DataConfig(train=path, target="label")
    measures = {
        "ours": lambda: seconds(lambda: load_dataset(config)),
        "peer": lambda: seconds(lambda: csv.read_csv(path)),
    }
    ours, theirs = medians(measures, rounds).values()
    print_header("1,000,000 x 30 CSV", "To encoded features", "Arrow's bare read", "Ratio")
    size = megabytes(path.stat().st_size)
    print_row(size, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")


def predicting(folder: Path) -> None:
    run(*NIRTRAIN, "init", write_table(folder / "small.csv", 10_000), folder=folder)
    run(*NIRTRAIN, "train", "small.yaml", folder=folder)
    print_header("`predict`, rows", "Seconds", "Peak memory")
    for rows in 10_000, 1_000_000, 2_000_000:
        path = write_table(folder / "new.csv", rows)
        done = run(*NIRTRAIN, "predict", path, "--out", "predictions.csv", folder=folder)
        print_row(f"{rows:,}", f"{done.seconds:.2f}", megabytes(done.peak_bytes))


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("--adult", type=Path, help="the folder with adult.data and adult.test")
    parser.add_argument("--parts", nargs="*", default=("load", "predict"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.adult:
            adult(Path(scratch), options.adult.resolve(), options.rounds)
        if "load" in options.parts:
            loading(Path(scratch), options.rounds)
        if "predict" in options.parts:
            predicting(Path(scratch))


if __name__ == "__main__":
    main()
