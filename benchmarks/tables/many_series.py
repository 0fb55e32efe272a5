"""The CPU time and memory of `init` and `train` on made-up daily series of two years."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.reporting import print_header, print_row

DAYS = 730
SERIES_AT_ONCE = 1000
WEEK = np.array([0.9, 0.8, 0.9, 1.0, 1.1, 1.5, 0.8])
COMMANDS = {
    "init": "init sales.csv --target units --set data.time=date",
    "train": "train sales.yaml --out run --threads 1",
}


def write_table(path: Path, count: int) -> None:
    chance = np.random.default_rng(0)
    dates = np.datetime64("2023-01-01") + np.arange(DAYS)
    with path.open("wb") as file:
        for start in range(0, count, SERIES_AT_ONCE):
            numbers = np.arange(start, min(start + SERIES_AT_ONCE, count))
            rates = chance.lognormal(2, 1, (len(numbers), 1)) * np.resize(WEEK, DAYS)
            columns = {
                "store": numbers.repeat(DAYS) // 1000,
                "item": numbers.repeat(DAYS) % 1000,
                "date": np.tile(dates, len(numbers)),
                "units": chance.poisson(rates).ravel(),
            }
            options = pyarrow.csv.WriteOptions(include_header=start == 0)
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def measured(command: str, folder: str) -> tuple[float, float]:
    """Return a command's CPU seconds, and its peak memory in GB."""
    arguments = [sys.executable, "-m", "nirtrain", *command.split()]
    process = subprocess.Popen(arguments, cwd=folder, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`nirtrain {command}` failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[3000, 30_000])
    print_header("Series", "Command", "CPU seconds", "Peak GB")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "sales.csv"), count)
            for name, command in COMMANDS.items():
                seconds, memory = measured(command, folder)
                print_row(f"{count:,}", name, f"{seconds:.1f}", f"{memory:.2f}")


if __name__ == "__main__":
    main()
