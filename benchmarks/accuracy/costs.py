"""Compares the threshold that `metric: cost` chooses with the best one for the new rows."""

import logging
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import nirtrain
from benchmarks.reporting import command_line, print_header, print_row

FALSE_POSITIVE = 1
FALSE_NEGATIVE = 20
NEGATIVES_PER_POSITIVE = 19
NEW_ROWS = 100_000

Split = tuple[pd.DataFrame, pd.DataFrame]
"""The training rows and the new ones. Their column `y` is "yes" for the rare class."""


def payments(rows: int, chance: np.random.Generator) -> pd.DataFrame:
    """Return made-up payments. Large ones at night are the likeliest frauds."""
    amount = chance.lognormal(3, 1, rows).round(2)
    hour = chance.integers(24, size=rows)
    is_fraud = chance.random(rows) < amount / np.where(hour < 6, 220, 2200)
    return pd.DataFrame({"amount": amount, "hour": hour, "y": np.where(is_fraud, "yes", "no")})


def measurements(rows: int, chance: np.random.Generator) -> pd.DataFrame:
    """Return ten made-up measurements, of which four decide a rare outcome."""
    x = chance.normal(size=(rows, 10)).round(3)
    log_odds = 1.5 * x[:, 0] - x[:, 1] + x[:, 2] * x[:, 3] - 4.5
    is_rare = chance.logistic(size=rows) < log_odds
    return pd.DataFrame(x).add_prefix("x").assign(y=np.where(is_rare, "yes", "no"))


def made_up(
    draw: Callable[[int, np.random.Generator], pd.DataFrame], rows: int
) -> Callable[[np.random.Generator], Split]:
    return lambda chance: (draw(rows, chance), draw(NEW_ROWS, chance))


def thinned_adult(path: Path, chance: np.random.Generator) -> pd.DataFrame:
    """Return the rows of an adult file, with the positives thinned to one in twenty."""
    table = pd.read_csv(path, header=None, comment="|", skipinitialspace=True).add_prefix("x")
    is_positive = table.pop("x14").str.startswith(">50K").to_numpy()
    share = (~is_positive).sum() / NEGATIVES_PER_POSITIVE / is_positive.sum()
    is_kept = ~is_positive | (chance.random(len(table)) < share)
    return table.assign(y=np.where(is_positive, "yes", "no"))[is_kept]


def mean_cost(is_called: NDArray[np.bool_], is_positive: NDArray[np.bool_]) -> float:
    alarms = np.mean(is_called & ~is_positive)
    misses = np.mean(~is_called & is_positive)
    return float(FALSE_POSITIVE * alarms + FALSE_NEGATIVE * misses)


def least_cost(chances: NDArray[np.float32], is_positive: NDArray[np.bool_]) -> float:
    """Return the mean cost at the threshold that is best on these very rows."""
    ranks = np.unique_inverse(-chances).inverse_indices
    changes = np.bincount(ranks, np.where(is_positive, -FALSE_NEGATIVE, FALSE_POSITIVE))
    missing_all = FALSE_NEGATIVE * is_positive.sum()
    return float(missing_all + min(np.cumsum(changes).min(), 0)) / len(chances)


def excess_costs(train: pd.DataFrame, new: pd.DataFrame, seed: int) -> tuple[float, float]:
    """Return how far the cost exceeds the least, at the run's threshold and at one half."""
    config = nirtrain.init(train, target="y")
    costs = {"false_positive": FALSE_POSITIVE, "false_negative": FALSE_NEGATIVE}
    config |= {"seed": seed, "costs": costs, "metric": "cost"}
    with tempfile.TemporaryDirectory() as scratch:
        run = nirtrain.train(config, out=Path(scratch, "run"))
        is_called = run.predict(new) == "yes"
        chances = run.predict(new, probabilities=True)[:, 1]
    is_positive = (new["y"] == "yes").to_numpy()
    least = least_cost(chances, is_positive)
    shipped = mean_cost(is_called, is_positive)
    return shipped / least - 1, mean_cost(chances >= 0.5, is_positive) / least - 1


def main() -> None:
    parser = command_line(__doc__)
    parser.set_defaults(rounds=10)
    options = parser.parse_args()
    logging.getLogger("nirtrain").setLevel(logging.ERROR)
    tables: dict[str, Callable[[np.random.Generator], Split]] = {
        "payments, 3,000 rows": made_up(payments, 3000),
        "measurements, 5,000 rows": made_up(measurements, 5000),
        "adult, thinned": lambda chance: (
            thinned_adult(options.data / "adult.data", chance),
            thinned_adult(options.data / "adult.test", chance),
        ),
    }
    print_header("Table", "Mean excess", "Worst seed", "At a threshold of 0.5")
    for name, draw in tables.items():
        seeds = range(options.rounds)
        results = [excess_costs(*draw(np.random.default_rng(seed)), seed) for seed in seeds]
        shipped, at_half = zip(*results, strict=True)
        figures = statistics.mean(shipped), max(shipped), statistics.mean(at_half)
        print_row(name, *(f"{figure:.1%}" for figure in figures))


if __name__ == "__main__":
    main()
