"""Scores the unedited configs that `nirtrain init` writes, on each data set that is found."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.processes import NIRTRAIN, ROOT, run
from benchmarks.reporting import command_line, print_header, print_row

# The arguments of `init`, with paths relative to the data folder, and the score to show.
SETS = {
    "penguins": (["penguins.csv", "--target=species"], "accuracy"),
    "iris": (["iris.data"], "accuracy"),
    "red-wine": (["winequality-red.csv", "--task=regression"], "rmse"),
    "clothing": (["clothing", "--from-scratch"], "accuracy"),
    "mnist": (["mnist"], "accuracy"),
    "fashion-mnist": (["fashion-mnist"], "accuracy"),
}


def measure(name: str, data: Path, seeds: int, checkouts: list[Path], folder: Path) -> None:
    words, metric = SETS[name]
    arguments = [word if word.startswith("--") else data / word for word in words]
    if not Path(arguments[0]).exists():
        return

    def trial(checkout: Path, seed: int) -> tuple[str, float, float]:
        nirtrain = partial(run, *NIRTRAIN, folder=folder, settings={"PYTHONPATH": str(checkout)})
        Path(folder, f"{name}.yaml").unlink(missing_ok=True)
        nirtrain("init", *arguments, "--out", f"{name}.yaml")
        # The split moves too, so that a validation score does not rest on one lucky draw.
        options = "--set", f"seed={seed}", "--set", f"data.split_seed={seed}"
        seconds = nirtrain("train", f"{name}.yaml", *options).seconds
        (result,) = nirtrain("eval", "--json").records
        return result["split"], result[metric], seconds

    rounds = [[trial(checkout, seed) for checkout in checkouts] for seed in range(seeds)]
    for checkout, trials in zip(checkouts, zip(*rounds, strict=True), strict=True):
        splits, scores, seconds = zip(*trials, strict=True)
        style = ".3f" if metric == "rmse" else ".2%"
        mean = statistics.mean(scores)
        worst = (max if metric == "rmse" else min)(scores)
        figures = f"{mean:{style}}", f"{worst:{style}}", f"{statistics.median(seconds):.1f}"
        label = name if checkout == ROOT else f"{name}, in {checkout}"
        print_row(label, f"{splits[0]} {metric}", *figures)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("sets", nargs="*", help=f"by default: {', '.join(SETS)}")
    parser.add_argument("--beside", type=Path, help="another checkout, to take turns with")
    options = parser.parse_args()
    checkouts = [ROOT, options.beside.resolve()] if options.beside else [ROOT]
    print_header("Data", "Score", f"Mean of {options.rounds}", "Worst", "Seconds, whole process")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets or SETS:
            measure(name, options.data, options.rounds, checkouts, Path(scratch))


if __name__ == "__main__":
    main()
