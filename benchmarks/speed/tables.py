"""Tables: training on adult beside scikit-learn, loading a million rows, and predicting on them."""

import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.processes import NIRTRAIN, PYTHON, run
from benchmarks.reporting import command_line, medians, megabytes, print_header, print_row
from nirtrain.config.data import DataConfig
from nirtrain.config.load import load_config
from nirtrain.data.dataset import load_dataset


def write_table(path: Path, rows: int) -> Path:
    """30 columns: 20 of numbers (4 with gaps), 4 of whole numbers, 5 of categories, a target."""
    columns = [f"round(hash(i, {k}) % 1000000 / 997, 3) AS x{k}" for k in range(16)]
    columns += [
        f"if(hash(i, {k}) % 50 = 0, NULL, hash(i, {k}) % 100000 / 100) AS x{k}"
        for k in range(16, 20)
    ]
    columns += [f"hash(i, {k}) % 500 AS x{k}" for k in range(20, 24)]
    columns += [f"'kind ' || hash(i, {k}) % 8 AS x{k}" for k in range(24, 29)]
    columns.append("if(x0 + x1 > 1000, 'yes', 'no') AS label")
    duckdb.sql(f"SELECT {', '.join(columns)} FROM range({rows}) AS t(i)").write_csv(str(path))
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

    def bare_read() -> None:
        with duckdb.connect() as database:
            database.read_csv(str(path)).create("cells")

    config = DataConfig(train=path, target="label")
    measures = {
        "ours": lambda: seconds(lambda: load_dataset(config)),
        "peer": lambda: seconds(bare_read),
    }
    ours, theirs = medians(measures, rounds).values()
    print_header("1,000,000 x 30 CSV", "To encoded features", "DuckDB's bare read", "Ratio")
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
