"""Measures what `metric` and calibration gain on test data, with the configs that `init` writes."""

import random
import statistics
import tempfile
from pathlib import Path

from benchmarks.processes import NIRTRAIN, run
from benchmarks.reporting import command_line, print_header, print_row

OVERFITTING = "epochs=40", "keep=last", "early_stopping=null", "folds=null", "data.validation=0.1"
SETTINGS = {
    "`init`'s config": (),
    "`metric: f1`": ("metric=f1",),
    "`metric: balanced_accuracy`": ("metric=balanced_accuracy",),
    "One model, the last of 40 epochs": OVERFITTING,
}
SCORES = {
    "F1": "f1_score",
    "Balanced accuracy": "balanced_accuracy",
    "Log loss, uncalibrated": "loss",
    "Calibrated": "log_loss",
}


def thinned(path: Path, folder: Path) -> Path:
    """Write a copy of an adult file in which one row in twenty is positive."""
    lines = path.read_text().splitlines(keepends=True)
    positives = [index for index, line in enumerate(lines) if ">50K" in line]
    kept = random.Random(0).sample(positives, sum("<=50K" in line for line in lines) // 19)
    dropped = set(positives) - set(kept)
    copy = folder / path.name
    copy.write_text("".join(line for index, line in enumerate(lines) if index not in dropped))
    return copy


def main() -> None:
    options = command_line(__doc__).parse_args()
    print_header("Setting", *SCORES)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train, test = (thinned(options.data / f"adult.{end}", folder) for end in ("data", "test"))
        run(*NIRTRAIN, "init", train, "--test", test, "--out", "adult.yaml", folder=folder)
        for name, overrides in SETTINGS.items():
            results = []
            for seed in range(options.rounds):
                keys = *overrides, f"seed={seed}", f"data.split_seed={seed}"
                run(*NIRTRAIN, "train", "adult.yaml", *(f"--set={k}" for k in keys), folder=folder)
                results += run(*NIRTRAIN, "eval", "--json", folder=folder).records
            means = (statistics.mean(each[key] for each in results) for key in SCORES.values())
            print_row(name, *(f"{mean:.4f}" for mean in means))


if __name__ == "__main__":
    main()
