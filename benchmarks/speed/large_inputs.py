"""Times large inputs: ten times the samples, a file larger than memory, and one huge batch."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.arrays import write_arrays
from benchmarks.processes import NIRTRAIN, run, write_config
from benchmarks.reporting import command_line, medians, megabytes, print_header, print_row
from benchmarks.workloads import Workload, named

# RLIMIT_DATA counts a process's own memory, but not the files that it maps to read.
MEMORY_CAP = 600_000_000


def prepare(workload: Workload, data: Path, folder: Path) -> tuple[object, ...]:
    """Write the data and the config, and return a command whose second epoch has no start-up."""
    folder.mkdir()
    config = workload.config(*write_arrays(workload, data, folder), epochs=2)
    return *NIRTRAIN, "train", write_config(config, folder / "workload.yaml"), "--json"


def many_samples(data: Path, folder: Path, rounds: int) -> None:
    sizes = {f"{count:,}": replace(named("mlp-small"), samples=count) for count in (10**5, 10**6)}
    commands = {name: prepare(sizes[name], data, folder / name) for name in sizes}
    walls: dict[str, float] = {}

    def epoch_seconds(name: str) -> float:
        done = run("prlimit", f"--data={MEMORY_CAP}", *commands[name], folder=folder)
        walls[name] = min(done.seconds, walls.get(name, done.seconds))
        return float(done.records[1]["seconds"])

    epochs = medians({name: partial(epoch_seconds, name) for name in sizes}, rounds)
    title = f"mlp-small, memory capped at {megabytes(MEMORY_CAP)}"
    print_header(title, "File", "Epoch, seconds", "Whole process, best")
    for name in sizes:
        size = megabytes((folder / name / "inputs.npy").stat().st_size)
        print_row(f"{name} samples", size, f"{epochs[name]:.2f}", f"{walls[name]:.2f}")
    ratios = (f"{max(times.values()) / min(times.values()):.1f}x" for times in (epochs, walls))
    print_row("Ratio", "10x", *ratios)


def huge_batch(data: Path, folder: Path) -> None:
    print_header("cnn-keras, 60,000 samples", "Peak memory", "Epoch, seconds")
    for batch in 128, 60_000:
        workload = replace(named("cnn-keras"), samples=60_000, batch=batch)
        done = run(*prepare(workload, data, folder / f"batch-{batch}"), folder=folder)
        seconds = done.records[1]["seconds"]
        print_row(f"Batch of {batch:,}", megabytes(done.peak_bytes), f"{seconds:.2f}")


def main() -> None:
    options = command_line(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        many_samples(options.data, Path(scratch), options.rounds)
        huge_batch(options.data, Path(scratch))


if __name__ == "__main__":
    main()
