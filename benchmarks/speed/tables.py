"""Times commands on table files: adult, long tables, wide tables, and tables of growing size."""

import tempfile
from pathlib import Path

from benchmarks.made_tables import write_table
from benchmarks.processes import NIRTRAIN, PYTHON, run, write_config
from benchmarks.reporting import command_line, medians, megabytes, print_header, print_row

PLAIN = {
    "model": {"layers": [{"type": "dense", "units": 64}, "relu"] * 2 + ["dense"]},
    "optimizer": "adam",
    "lr": 0.001,
    "minibatch": 64,
}
"""A small model, which scikit-learn's peer also uses."""

MOST_CATBOOST_COLUMNS = 100
"""CatBoost takes minutes to fit a much wider table."""


def adult(folder: Path, data: Path, rounds: int) -> None:
    train = data / "adult.data"
    test = data / "adult.test"
    epochs = 10
    sources = {"train": str(train), "test": str(test), "target": 15, "validation": 0.1}
    config = write_config({"epochs": epochs, "data": sources, **PLAIN}, folder / "adult.yaml")
    peer = "-m", "benchmarks.peers.sklearn_script", train, test, epochs, PLAIN["minibatch"]
    measures = {
        "ours": lambda: run(*NIRTRAIN, "train", config, folder=folder).seconds,
        "peer": lambda: run(*PYTHON, *peer, PLAIN["lr"], folder=folder).seconds,
    }
    measures["ours"]()  # Fills the kernel cache.
    ours, theirs = medians(measures, rounds).values()
    print_header("Whole process", "nirtrain", "scikit-learn", "Ratio")
    print_row("adult", f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")


def plain_config(table: Path) -> Path:
    data = {"train": str(table), "target": "label"}
    return write_config({"epochs": 1, "data": data, **PLAIN}, table.with_name("plain.yaml"))


def predicting(folder: Path, rows: int, columns: int, rounds: int) -> None:
    """Time `predict`. The plain model shows the file's cost, and `init`'s adds a larger model's."""
    table = write_table(folder / "new.csv", rows, columns)
    known = write_table(folder / "known.csv", min(rows, 10_000), columns)
    run(*NIRTRAIN, "init", known, "--target", "label", "--force", folder=folder)
    commands = {"pandas, reading": (*PYTHON, "-c", "import pandas; pandas.read_csv('new.csv')")}
    if columns <= MOST_CATBOOST_COLUMNS:
        peer = *PYTHON, "-m", "benchmarks.peers.catboost_script"
        run(*peer, "fit", known, folder=folder)
        commands["CatBoost"] = *peer, "predict", table
    models = {
        "`predict`, plain": [plain_config(known)],
        "`init`'s": ["known.yaml"],
        "`init`'s, in bfloat16": ["known.yaml", "--set", "precision=bfloat16"],
    }
    for name, config in models.items():
        out = folder / f"run-{columns}-{len(commands)}"
        run(*NIRTRAIN, "train", *config, "--set", "epochs=1", "--out", out, folder=folder)
        commands[name] = *NIRTRAIN, "predict", out, table, "--out", "out.csv", "--force"
    peaks = {name: run(*command, folder=folder).peak_bytes for name, command in commands.items()}
    seconds = medians(
        {name: lambda c=c: run(*c, folder=folder).seconds for name, c in commands.items()}, rounds
    )
    title = f"{rows:,} x {columns:,}, {megabytes(table.stat().st_size)}"
    print_header(title, "Seconds", "Ratio", "Peak memory")
    for name, taken in seconds.items():
        ratio = taken / seconds["pandas, reading"]
        print_row(name, f"{taken:.2f}", f"{ratio:.2f}", megabytes(peaks[name]))


def growth(folder: Path) -> None:
    print_header("Table, plain model", "`init`", "`train`, one epoch", "`predict`", "Peak memory")
    for rows, columns in (1000, 1000), (1000, 10_000), (100_000, 26), (1_000_000, 26):
        table = write_table(folder / "grown.csv", rows, columns)
        commands = [
            ("init", table, "--target", "label", "--force"),
            ("train", plain_config(table)),
            ("predict", table, "--out", "out.csv", "--force"),
        ]
        done = [run(*NIRTRAIN, *command, folder=folder) for command in commands]
        peak = megabytes(max(each.peak_bytes for each in done))
        print_row(f"{rows:,} x {columns:,}", *(f"{each.seconds:.2f}" for each in done), peak)


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parts = ("long", "wide", "growth")
    parser.add_argument("--adult", type=Path, help="the folder with adult.data and adult.test")
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.adult:
            adult(Path(scratch), options.adult.resolve(), options.rounds)
        if "long" in options.parts:
            predicting(Path(scratch), 1_000_000, 26, options.rounds)
        if "wide" in options.parts:
            predicting(Path(scratch), 1000, 4000, options.rounds)
        if "growth" in options.parts:
            growth(Path(scratch))


if __name__ == "__main__":
    main()
