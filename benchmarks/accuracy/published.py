"""Trains the bundled MNIST configs, and compares four with their published results.

Each round has another seed.
"""

import statistics

from benchmarks.recipes import train_recipe
from benchmarks.reporting import command_line, print_header, print_row

PUBLISHED = {"ggml-mlp": 97.94, "ggml-cnn": 98.46, "keras-cnn": 99.22, "train-mnist-fast": 99.04}
UNSCORED = "tensorsharp-mlp", "tensorsharp-mlp-softmax", "tensorsharp-cnn"
ALLOWED_SHORTFALL = 0.25


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--recipes", nargs="+", choices=[*PUBLISHED, *UNSCORED], default=PUBLISHED)
    options = parser.parse_args()
    print_header("Config", "Published", "nirtrain", "Difference", "Each seed")
    missed = []
    for name in options.recipes:
        seeds = range(options.rounds)
        scores = [100 * train_recipe(name, options.data, f"seed={seed}")[1] for seed in seeds]
        mean = statistics.mean(scores)
        published = PUBLISHED.get(name)
        each = ", ".join(f"{score:.2f}" for score in scores)
        theirs, gap = (f"{published}%", f"{mean - published:+.2f}") if published else ("", "")
        print_row(f"`{name}.yaml`", theirs, f"{mean:.2f}%", gap, each)
        if published and mean < published - ALLOWED_SHORTFALL:
            missed.append(name)
    if missed:
        raise SystemExit(f"more than {ALLOWED_SHORTFALL} points short: {', '.join(missed)}")


if __name__ == "__main__":
    main()
