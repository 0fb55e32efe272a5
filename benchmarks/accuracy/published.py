"""Four published MNIST results, reproduced from the bundled configs. A round is a seed."""

import statistics

from benchmarks.recipes import train_recipe
from benchmarks.reporting import command_line, print_header, print_row

PUBLISHED = {"ggml-mlp": 97.94, "ggml-cnn": 98.46, "keras-cnn": 99.22, "train-mnist-fast": 99.04}
ALLOWED_SHORTFALL = 0.25


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--recipes", nargs="+", choices=PUBLISHED, default=PUBLISHED)
    options = parser.parse_args()
    print_header("Config", "Published", "nirtrain", "Difference", "Each seed")
    missed = []
    for name in options.recipes:
        seeds = range(options.rounds)
        scores = [100 * train_recipe(name, options.data, f"seed={seed}")[1] for seed in seeds]
        mean, published = statistics.mean(scores), PUBLISHED[name]
        each = ", ".join(f"{score:.2f}" for score in scores)
        print_row(
            f"`{name}.yaml`", f"{published}%", f"{mean:.2f}%", f"{mean - published:+.2f}", each
        )
        if mean < published - ALLOWED_SHORTFALL:
            missed.append(name)
    if missed:
        raise SystemExit(f"more than {ALLOWED_SHORTFALL} points short: {', '.join(missed)}")


if __name__ == "__main__":
    main()
