"""Measures how the critical batch size varies with the seed, and whether its intervals cover that.

Each round has another seed, and runs a whole sweep. It trains a 784-64-10 net on Fashion-MNIST to
84% accuracy.
"""

import json
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.accuracy.problems import OPTIMIZERS, data_section
from benchmarks.processes import NIRTRAIN, run
from benchmarks.reporting import command_line, print_header, print_row

RATES = {"adam": "0.001,0.003,0.01", "sgd": "0.02,0.07,0.25"}
BUDGETS = {"32": 2000, "128,512": 700, "2048,8192": 220}
"""The number of steps for each list of batch sizes."""


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--optimizer", choices=RATES, default="adam")
    parser.set_defaults(rounds=4)
    options = parser.parse_args()
    found = {}
    config = {
        "validate_every": 5,
        "data": data_section(options.data, "fashion-mnist"),
        "model": {"layers": [{"type": "dense", "units": 64}, "relu", "dense"]},
        "optimizer": OPTIMIZERS[options.optimizer],
    }
    for seed in range(options.first_seed, options.first_seed + options.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            nirtrain = partial(run, *NIRTRAIN, folder=Path(scratch))
            for sizes, steps in BUDGETS.items():
                settings = config | {"seed": seed, "steps": steps}
                Path(scratch, "net.yaml").write_text(json.dumps(settings, default=str))
                grid = f"--vary=minibatch={sizes}", f"--vary=lr={RATES[options.optimizer]}"
                nirtrain("sweep", "net.yaml", *grid, "--out", sizes)
            [report] = nirtrain("report", *BUDGETS, "--target-score=0.84", "--json").records
            found[seed] = report["critical_batch_size"]
    middle = median(each["value"] for each in found.values())
    print_header("Seed", "Critical size", "Low", "High", "Holds the median")
    for seed, each in found.items():
        sizes = (f"{each[key]:.0f}" for key in ("value", "low", "high"))
        print_row(str(seed), *sizes, "yes" if each["low"] <= middle <= each["high"] else "no")


if __name__ == "__main__":
    main()
