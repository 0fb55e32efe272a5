"""Compares a run that has a schedule or an option with the same run without it.

Each round has another seed.
"""

import argparse
from statistics import fmean, median
from typing import Any

from benchmarks.accuracy.problems import OPTIMIZERS, Problem, difference, problem_options
from benchmarks.reporting import print_header, print_row

Settings = dict[str, Any]


def replace_decay(optimizer: str) -> tuple[Settings, Settings]:
    drops = {"type": "drop", "after_epochs": [3, 6, 8], "factor": 5}
    lr = {"base": {"sgd": 0.03, "adam": 0.003}[optimizer], "schedule": drops}
    usual = {"epochs": 10, "lr": lr, "minibatch": 64}
    return usual, usual | {"minibatch": {"size": 64, "schedule": "replace_decay"}}


def average(optimizer: str) -> tuple[Settings, Settings]:
    usual = {"epochs": 5, "lr": {"sgd": 0.03, "adam": 0.003}[optimizer], "minibatch": 128}
    return usual, usual | {"average": 0.999}


def average_cosine(optimizer: str) -> tuple[Settings, Settings]:
    usual, averaged = average(optimizer)
    annealed = {"lr": {"base": usual["lr"], "schedule": "cosine"}}
    return usual | annealed, averaged | annealed


def measuring(optimizer: str) -> tuple[Settings, Settings]:
    """Return the settings without and with `measure_noise`, to show its cost."""
    usual = {"epochs": 3, "lr": {"sgd": 0.01, "adam": 0.001}[optimizer], "minibatch": 128}
    return usual, usual | {"minibatch": {"size": 128, "measure_noise": True}}


FASHION = ["fashion-mlp", "fashion-cnn"]
COMPARISONS = {
    "replace-decay": (replace_decay, FASHION),
    "average": (average, FASHION),
    "average-cosine": (average_cosine, FASHION),
    "measuring": (measuring, [*FASHION, "adult"]),
}


def compare(name: str, options: argparse.Namespace) -> None:
    pair, problems = COMPARISONS[name]
    print_header("Problem", "Optimizer", "Baseline", name, "Difference", "Updates", "Time")
    for problem_name in options.problems or problems:
        problem = Problem(problem_name, options)
        for optimizer in options.optimizers:
            both = [settings | {"optimizer": OPTIMIZERS[optimizer]} for settings in pair(optimizer)]
            problem.train(**both[0] | {"epochs": 1})  # Fills the kernel cache.
            rounds = [
                [problem.train(**s, seed=seed) for s in both] for seed in range(options.rounds)
            ]
            print_row(
                problem_name,
                optimizer,
                *(f"{fmean(r.accuracy for r in side):.2f}%" for side in zip(*rounds, strict=True)),
                difference(*zip(*rounds, strict=True)),
                f"{fmean(new.steps / old.steps for old, new in rounds):.0%}",
                f"{median(new.seconds / old.seconds for old, new in rounds):.1%}",
            )


def main() -> None:
    parser = problem_options(__doc__, rounds=5)
    parser.add_argument("comparison", choices=COMPARISONS)
    options = parser.parse_args()
    compare(options.comparison, options)


if __name__ == "__main__":
    main()
