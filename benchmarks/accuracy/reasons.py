"""Reasons beside exact Shapley values, for `init`'s model on real tables and on a known formula.

It also counts the test rows that are called unfamiliar.
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import nirtrain
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.tables import sets
from nirtrain.config.data import InMemory
from nirtrain.data.unlabelled import Unlabelled
from nirtrain.jobs.predict.reasons import Explainer
from nirtrain.model.predictor import Outputs
from nirtrain.progress import SILENT
from nirtrain.runs.trained import TrainedModel, load_model
from nirtrain.scoring.shapley import Design, every_set, sampled_orders

TABLES = sets.SUITE | sets.EXTRA | sets.UNSEEN | sets.SMALL
NAMES = "diamonds", "computers", "wages", "votes", "seats", "cars", "glass"
MOST_TRAINING_ROWS = 2000


def features_of(model: TrainedModel, rows: pd.DataFrame) -> np.ndarray:
    reader = Unlabelled(model.schema, model.config.data, SILENT)
    return np.concatenate([piece.inputs for piece in reader.pieces(InMemory.of(rows))])


def values_by(
    model: TrainedModel, features: np.ndarray, design: Design, background: np.ndarray
) -> np.ndarray:
    """Return the Shapley values by a design and a background of the caller's choice."""
    explainer = Explainer(model)
    explainer.design = design
    explainer.background = background
    predicted = Outputs.joined(model.predict(features))
    [found] = explainer.contributions(features, predicted)
    return found.values


def relative_error(values: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(values - exact) / np.linalg.norm(exact))


def measure(name: str, folder: Path, count: int) -> list[str]:
    sets.write(TABLES[name], folder)
    train = pd.read_csv(folder / "train.csv")[:MOST_TRAINING_ROWS]
    test = pd.read_csv(folder / "test.csv")
    run = nirtrain.train(nirtrain.init(train, target=TABLES[name].target), out=folder / "run")
    found = run.contributions(test[:count])
    values = found["values"]
    columns = len(found["columns"])

    model = load_model(run.folder)
    features = features_of(model, test[:count])
    background = model.summary.background
    exact = values_by(model, features, every_set(columns, len(background)), background)
    worst = max(map(relative_error, values, exact))

    real = features_of(model, train)[:, 0, 0]
    by_real = values_by(model, features, sampled_orders(columns, len(real), 1), real)
    shares = relative_error(values, exact), worst, relative_error(values, by_real)
    unfamiliar = run.unfamiliar(test).mean()
    return [str(columns), *(f"{share:.1%}" for share in (*shares, unfamiliar))]


def additive_error(folder: Path) -> float:
    """Return how far the values are from the terms of a sum, each less its mean."""
    x = np.random.default_rng(0).uniform(-2, 2, (4000, 6))
    a, b, c, d, e, unused = x.T
    terms = np.stack([3 * a, b**2, 2 * np.sin(2 * c), np.abs(d), e > 0, 0 * unused], axis=1)
    table = pd.DataFrame(x).add_prefix("x").assign(y=terms.sum(axis=1))
    run = nirtrain.train(nirtrain.init(table[200:], target="y"), out=folder / "run")
    wanted = terms[:200] - terms[200:].mean(axis=0)
    return relative_error(run.contributions(table[:200])["values"], wanted)


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("tables", nargs="*", default=NAMES)
    parser.add_argument("--rows", type=int, default=20, help="to explain (default: %(default)s)")
    options = parser.parse_args()
    logging.getLogger("nirtrain").setLevel(logging.ERROR)
    print_header(
        "Table", "Columns", "Error", "Worst row", "Against training rows", "Called unfamiliar"
    )
    for name in options.tables:
        with tempfile.TemporaryDirectory() as scratch:
            print_row(name, *measure(name, Path(scratch), options.rows))
    with tempfile.TemporaryDirectory() as scratch:
        print(f"\nAgainst the terms of an additive formula: {additive_error(Path(scratch)):.1%}")


if __name__ == "__main__":
    main()
