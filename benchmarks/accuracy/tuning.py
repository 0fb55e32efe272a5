"""Compares the settings that `tune` chooses with the winner of a 25-point sweep.

The sweep picks its winner on validation data. Both settings then train with a new seed in each
round.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import fmean

from benchmarks.accuracy.problems import (
    HELD_OUT,
    OPTIMIZERS,
    Problem,
    Result,
    difference,
    problem_options,
)
from benchmarks.reporting import medians, print_header, print_row
from nirtrain.config.load import dump_config
from nirtrain.jobs.sweep.grid import build_grid
from nirtrain.jobs.sweep.search import sweep
from nirtrain.jobs.tune.recommend import tune

EPOCHS = 5
SIZES = "minibatch.size=32,64,128,256,512"
RATES = {"sgd": "lr.base=0.003,0.01,0.03,0.1,0.3", "adam": "lr.base=3e-4,1e-3,3e-3,1e-2,3e-2"}


def against_sweep(name: str, problem: Problem, optimizer: str, options: argparse.Namespace) -> None:
    settings = {"epochs": EPOCHS, "optimizer": OPTIMIZERS[optimizer]}
    loaded = problem.load(**settings, lr={"schedule": options.schedule})
    chosen = tune(loaded, problem.backend, dataset=problem.dataset).chosen
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.yaml")
        path.write_text(dump_config(loaded.config))
        grid = build_grid([path], [SIZES, RATES[optimizer]], [], seeds=1)
        size, rate = sweep(grid, 1, path.parent, threads=options.threads).rows[0].settings.values()

    def runs(size: int, rate: float) -> list[Result]:
        lr = {"base": rate, "schedule": options.schedule}
        seeds = range(1, options.rounds + 1)
        return [problem.train(**settings, lr=lr, minibatch=size, seed=s) for s in seeds]

    swept = runs(int(size), float(rate))
    tuned = runs(chosen.batch_size, chosen.lr)
    print_row(
        name,
        optimizer,
        options.schedule,
        f"{size}, {float(rate):g}: {fmean(run.accuracy for run in swept):.2f}%",
        f"{chosen.batch_size}, {chosen.lr:g}",
        difference(swept, tuned),
    )


def against_clock(name: str, problem: Problem, optimizer: str, options: argparse.Namespace) -> None:
    settings = {"epochs": 3, "optimizer": OPTIMIZERS[optimizer]}

    def tuning() -> float:
        started = time.perf_counter()
        tune(problem.load(**settings), problem.backend, dataset=problem.dataset)
        return time.perf_counter() - started

    tuning()  # Fills the kernel cache.
    measures = {"tune": tuning, "train": lambda: problem.train(**settings).seconds}
    tuned, trained = medians(measures, options.rounds).values()
    print_row(name, optimizer, f"{tuned:.3f}", f"{trained:.3f}", f"{3 * tuned / trained:.1f}")


def main() -> None:
    parser = problem_options(__doc__, rounds=3)
    parser.add_argument("--schedule", choices=("constant", "cosine"), default="cosine")
    parser.add_argument("--time", action="store_true", help="time tune beside three epochs instead")
    options = parser.parse_args()
    if options.time:
        print_header("Problem", "Optimizer", "tune, s", "Three epochs, s", "tune, in epochs")
    else:
        print_header("Problem", "Optimizer", "Schedule", "Sweep's winner", "tune", "Difference")
    for name in options.problems or HELD_OUT:
        problem = Problem(name, options)
        for optimizer in options.optimizers:
            (against_clock if options.time else against_sweep)(name, problem, optimizer, options)


if __name__ == "__main__":
    main()
