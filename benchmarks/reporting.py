"""The benchmarks' common options, alternating rounds, and Markdown tables."""

import argparse
import statistics
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path


def command_line(description: str | None, reads_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if reads_data:
        parser.add_argument(
            "--data",
            type=lambda text: Path(text).resolve(),
            default="data",
            help="the folder that holds mnist/, fashion-mnist/ and cifar10/ (default: data)",
        )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each (default: %(default)s)")
    return parser


def medians(measures: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Return each measure's median. They take turns, so a slow spell affects them all alike."""
    taken = [[measure() for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(statistics.median, zip(*taken, strict=True)), strict=True))


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(titles: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    print_header(*titles)
    for row in rows:
        print_row(*row)


def thousands(rate: float) -> str:
    if rate >= 100_000:
        return f"{rate / 1000:,.0f}k"
    decimals = 1 if rate >= 10_000 else 2
    return f"{rate / 1000:,.{decimals}f}k"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"
