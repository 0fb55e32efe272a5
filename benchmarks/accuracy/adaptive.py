"""Compares the `adaptive` schedule, from a batch of 32, with the best fixed batch size.

Each round has another seed. Each fixed size has the learning rate that `adaptive` would give it,
and the best size is chosen on validation data. The rate follows a cosine over 12 epochs.
"""

import argparse
from statistics import fmean

from benchmarks.accuracy.problems import (
    HELD_OUT,
    OPTIMIZERS,
    Problem,
    Result,
    difference,
    problem_options,
)
from benchmarks.reporting import print_header, print_row
from nirtrain.schedules.stages import scaling_power
from nirtrain.training.fit import DivergedError

SIZES = 32, 128, 512
RATES = {"sgd": 0.02, "adam": 0.002}


def compare(name: str, problem: Problem, optimizer: str, options: argparse.Namespace) -> None:
    def runs(size: int, schedule: str) -> list[Result]:
        rate = RATES[optimizer] * (size / SIZES[0]) ** scaling_power(None, optimizer)
        settings = {
            "epochs": 12,
            "optimizer": OPTIMIZERS[optimizer],
            "lr": {"base": rate, "schedule": "cosine"},
            "minibatch": {"size": size, "schedule": schedule},
        }
        return [problem.train(**settings, seed=seed) for seed in range(options.rounds)]

    fixed = {}
    for size in SIZES:
        try:
            fixed[size] = runs(size, "constant")
        except DivergedError:
            continue
    best = max(fixed, key=lambda size: fmean(run.validated for run in fixed[size]))
    grown = runs(SIZES[0], "adaptive")
    steps = fmean(run.steps for run in grown)
    print_row(
        name,
        optimizer,
        f"{best}: {fmean(run.accuracy for run in fixed[best]):.2f}%",
        difference(fixed[best], grown),
        *(f"{steps / fixed[size][0].steps:.0%}" for size in (best, SIZES[0])),
    )


def main() -> None:
    options = problem_options(__doc__, rounds=3).parse_args()
    print_header("Problem", "Optimizer", "Best fixed", "adaptive", "Its updates", "Those of 32")
    for name in options.problems or HELD_OUT:
        problem = Problem(name, options)
        for optimizer in options.optimizers:
            compare(name, problem, optimizer, options)


if __name__ == "__main__":
    main()
