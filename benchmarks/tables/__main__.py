"""Runs `init`, `train` and `predict` on tables, beside default CatBoost and LightGBM."""

import tempfile
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.processes import NIRTRAIN, PYTHON, run
from benchmarks.reporting import command_line, megabytes, print_header, print_row
from benchmarks.tables import sets

GROUPS = {"suite": sets.SUITE, "extra": sets.EXTRA, "unseen": sets.UNSEEN, "small": sets.SMALL}
REAL = {name: table for group in GROUPS.values() for name, table in group.items()}
CONTENDERS = "nirtrain", "catboost", "lightgbm"


@dataclass(frozen=True)
class Result:
    loss: float
    cpu_seconds: float
    seconds: float
    peak_bytes: int


def prepare(name: str, data: Path, folder: Path, split: int = 0) -> tuple[str, str]:
    """Write the table's train.csv and test.csv, and return its target and its task."""
    if name == "million":
        sets.write_made(folder)
        return "y", "classification"
    if name == "adult":
        sets.write_adult(data / "adult", folder)
        return "income", "classification"
    table = REAL[name]
    sets.write(table, folder, split)
    return table.target, "regression" if table.regression else "classification"


def held_out_loss(predictions: Path, target: str, task: str) -> float:
    """Return the RMSE for regression, and the log loss for classification."""
    found = pd.read_csv(predictions)
    test = predictions.with_name("test.csv")
    if task == "regression":
        return float(np.sqrt(np.mean((pd.read_csv(test)[target] - found[target]) ** 2)))
    true = pd.read_csv(test, dtype=str)[target]
    chances = found[list(true.unique())].to_numpy()[np.arange(len(true)), true.factorize()[0]]
    return float(-np.log(chances.clip(1e-7, 1)).mean())


def measure(contender: str, target: str, task: str, folder: Path) -> Result:
    """Train and score one contender.

    nirtrain's times cover three whole processes. A peer's cover only its fitting and predicting.
    """
    if contender == "nirtrain":
        out = tempfile.mkdtemp(dir=folder)
        options = ["--probabilities"] if task == "classification" else []
        commands = (
            ("init", "train.csv", "--target", target, "--task", task, "--force"),
            ("train", "train.yaml", "--out", out),
            ("predict", out, "test.csv", "--out", "nirtrain.csv", "--force", *options),
        )
        done = [run(*NIRTRAIN, *command, folder=folder) for command in commands]
        times = sum(each.cpu_seconds for each in done), sum(each.seconds for each in done)
    else:
        peer = "-m", "benchmarks.peers.boosted", contender, target, task
        done = [run(*PYTHON, *peer, folder=folder)]
        times = map(float, done[0].output.split())
    loss = held_out_loss(folder / f"{contender}.csv", target, task)
    return Result(loss, *times, max(each.peak_bytes for each in done))


def contest(name: str, split: int, options: Namespace) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        question = *prepare(name, options.data, Path(scratch), split), Path(scratch)
        # The last round counts, so that more than one shows a warm kernel cache.
        *_, ours = (measure("nirtrain", *question) for _ in range(options.rounds))
        return [ours, *(measure(peer, *question) for peer in CONTENDERS[1:])]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument(
        "tables",
        nargs="*",
        default=["suite"],
        help=f"{', '.join(GROUPS)}, adult, million, or one of the groups' tables",
    )
    parser.add_argument("--splits", type=int, default=1, help="random splits of each table")
    parser.set_defaults(rounds=1)
    options = parser.parse_args()
    print_header(
        "Table",
        "CatBoost's loss",
        "Ours over it",
        "LightGBM's over it",
        "CPU seconds: ours / CatBoost / LightGBM",
        "Wall seconds",
        "Our peak memory",
    )
    for group in options.tables:
        rows = []
        for name in GROUPS.get(group, [group]):
            splits = [contest(name, split, options) for split in range(options.splits)]
            show(name, f"{geometric_mean(row[1].loss for row in splits):.4g}", splits)
            rows += splits
        if group in GROUPS:
            show(f"All of {group}", "", rows)


def show(name: str, loss: str, rows: list[list[Result]]) -> None:
    ratios = (geometric_mean(row[at].loss / row[1].loss for row in rows) for at in (0, 2))
    times = (
        " / ".join(f"{sum(getattr(row[at], clock) for row in rows):.1f}" for at in range(3))
        for clock in ("cpu_seconds", "seconds")
    )
    peak = megabytes(max(row[0].peak_bytes for row in rows))
    print_row(name, loss, *(f"{ratio:.3f}" for ratio in ratios), *times, peak)


if __name__ == "__main__":
    main()
