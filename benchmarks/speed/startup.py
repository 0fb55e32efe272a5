"""Times short commands beside bare imports, and what compiling adds to a first run."""

import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.processes import CACHE_VARIABLES, NIRTRAIN, PYTHON, ROOT, Finished, run
from benchmarks.recipes import config_path
from benchmarks.reporting import command_line, medians, print_header, print_row

TINY = *NIRTRAIN, "train", config_path("tiny-mnist")
OTHER_MODEL = (
    "model.layers=[{type: conv, filters: 20, kernel: 5}, relu, {type: max_pool, size: 2}, "
    "{type: dense, units: 50}, relu, dense]"
)


def short_commands(folder: Path, rounds: int) -> None:
    def seconds(*command: object, status: int = 0) -> float:
        return run(*command, folder=folder, status=status).seconds

    seconds(*TINY)  # Fills the kernel cache.
    table = "penguins.csv", "--target", "species", "--force"
    shutil.copy(ROOT / "data/fixtures/penguins.csv", folder)
    penguins = {"init": table, "train": ("penguins.yaml",), "predict": table[:1]}
    for verb, words in penguins.items():
        seconds(*NIRTRAIN, verb, *words)
    on_penguins = {
        f"`{verb}`, penguins": partial(seconds, *NIRTRAIN, verb, *words)
        for verb, words in penguins.items()
    }
    light = "import numpy, pydantic"
    heavy = "import torch"
    times = medians(
        {
            light: lambda: seconds(*PYTHON, "-c", light),
            "`--help`": lambda: seconds(*NIRTRAIN, "--help"),
            "A config error": lambda: seconds(*TINY, "--set", "epoch=1", status=2),
            heavy: lambda: seconds(*PYTHON, "-c", heavy),
            "Tiny MNIST": lambda: seconds(*TINY),
            **on_penguins,
        },
        rounds,
    )
    print_header("Warm cache", "Seconds", "Beside", "Seconds", "Ratio")
    for ours in "`--help`", "A config error", *on_penguins, "Tiny MNIST":
        other = light if ours in ("`--help`", "A config error") else heavy
        ratio = f"{times[ours] / times[other]:.2f}"
        print_row(ours, f"{times[ours]:.2f}", f"`{other}`", f"{times[other]:.2f}", ratio)


def first_runs(folder: Path) -> None:
    def train(cache: str, *options: str) -> Finished:
        settings = dict.fromkeys(CACHE_VARIABLES, str(folder / cache))
        return run(*TINY, *options, folder=folder, settings=settings)

    def report(title: str, first: Finished, again: Finished) -> None:
        times = (f"{s:.2f}" for s in (first.seconds, again.seconds, first.seconds - again.seconds))
        print_row(title, *times, "yes" if "compiling" in first.messages.lower() else "no")

    print_header("Tiny MNIST", "First, seconds", "Again", "Difference", "Says it is compiling")
    for title, options in {
        "Empty cache": (),
        "Then another batch size": ("--set", "minibatch=50"),
        "Then another model": ("--set", OTHER_MODEL),
    }.items():
        report(title, train("one", *options), train("one", *options))
    with ThreadPoolExecutor() as pool:
        slower = max(pool.map(train, ["both"] * 2), key=lambda done: done.seconds)
    report("Two at once on an empty cache", slower, train("both"))


def main() -> None:
    options = command_line(__doc__, reads_data=False).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        short_commands(Path(scratch), options.rounds)
        first_runs(Path(scratch))


if __name__ == "__main__":
    main()
