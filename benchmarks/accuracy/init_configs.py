"""What the configs that `nirtrain init` writes reach, unedited, on each data set that is found."""

import random
import statistics
import tempfile
from pathlib import Path

from benchmarks.processes import NIRTRAIN, run
from benchmarks.reporting import command_line, print_header, print_row

# The arguments of `init`, its paths within the data folder; and the score to show.
SETS = {
    "adult": (["adult.data", "--test", "adult.test"], "accuracy"),
    "adult-thinned": (["adult.data", "--test", "adult.test"], "recall"),
    "penguins": (["penguins.csv", "--target=species"], "accuracy"),
    "iris": (["iris.data"], "accuracy"),
    "red-wine": (["winequality-red.csv", "--task=regression"], "rmse"),
    "mnist": (["mnist"], "accuracy"),
    "fashion-mnist": (["fashion-mnist"], "accuracy"),
}


def thinned(path: Path, folder: Path) -> Path:
    """A copy of an adult file with one positive in twenty."""
    lines = path.read_text().splitlines(keepends=True)
    positives = [index for index, line in enumerate(lines) if ">50K" in line]
    kept = random.Random(0).sample(positives, sum("<=50K" in line for line in lines) // 19)
    dropped = set(positives) - set(kept)
    copy = folder / path.name
    copy.write_text("".join(line for index, line in enumerate(lines) if index not in dropped))
    return copy


def measure(name: str, data: Path, seeds: int, folder: Path) -> None:
    words, metric = SETS[name]
    arguments = [word if word.startswith("--") else data / word for word in words]
    if not Path(arguments[0]).exists():
        return
    if name == "adult-thinned":
        arguments = [thinned(a, folder) if isinstance(a, Path) else a for a in arguments]
    run(*NIRTRAIN, "init", *arguments, "--out", f"{name}.yaml", folder=folder)
    scores, seconds = [], []
    for seed in range(seeds):
        # The split moves too, so that a validation score does not rest on one lucky draw.
        options = "--set", f"seed={seed}", "--set", f"data.split_seed={seed}"
        seconds.append(run(*NIRTRAIN, "train", f"{name}.yaml", *options, folder=folder).seconds)
        (result,) = run(*NIRTRAIN, "eval", "--json", folder=folder).records
        rare = result.get("confusion", [[]])[-1]
        scores.append(rare[-1] / sum(rare) if metric == "recall" else result[metric])
    style = ".3f" if metric == "rmse" else ".2%"
    mean, worst = statistics.mean(scores), (max if metric == "rmse" else min)(scores)
    figures = f"{mean:{style}}", f"{worst:{style}}", f"{statistics.median(seconds):.1f}"
    print_row(name, f"{result['split']} {metric}", *figures)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("sets", nargs="*", help=f"by default: {', '.join(SETS)}")
    options = parser.parse_args()
    print_header("Data", "Score", f"Mean of {options.rounds}", "Worst", "Seconds, whole process")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets or SETS:
            measure(name, options.data, options.rounds, Path(scratch))


if __name__ == "__main__":
    main()
