"""Measures the time and peak memory of a whole process that trains MNIST to 99% test accuracy."""

import statistics

from benchmarks.recipes import train_fast_recipe
from benchmarks.reporting import command_line, megabytes, print_header, print_row


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--peers", nargs="*", choices=("torch", "jax"), default=("torch", "jax"))
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args()
    names = "nirtrain", *options.peers
    train_fast_recipe("nirtrain", options.data, epochs=1, seed=0)  # Fills the kernel cache.
    rounds = [
        [train_fast_recipe(name, options.data, options.epochs, seed) for name in names]
        for seed in range(options.rounds)
    ]
    print_header("MNIST, whole process", "Seconds", "Peak memory", "Test accuracy by seed")
    for name, results in zip(names, zip(*rounds, strict=True), strict=True):
        seconds = statistics.median(done.seconds for done, _ in results)
        peak = statistics.median(done.peak_bytes for done, _ in results)
        accuracies = ", ".join(f"{accuracy:.2%}" for _, accuracy in results)
        print_row(name, f"{seconds:.2f}", megabytes(peak), accuracies)


if __name__ == "__main__":
    main()
