"""Reasons for rows of 30 columns, beside the permutation explainer of the `shap` package.

Both get `init`'s model and the same background. `shap` calls the model on rows that are already
encoded, which is its quickest way.
"""

import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shap

import nirtrain
from benchmarks.accuracy.reasons import features_of, relative_error, values_by
from benchmarks.reporting import command_line, print_header, print_row
from benchmarks.tables import sets
from nirtrain.jobs.predict.reasons import Explainer
from nirtrain.runs.trained import TrainedModel, load_model
from nirtrain.scoring.shapley import sampled_orders

TABLE = sets.SMALL["tumours"]
CHECKED_ROWS = 16
REFERENCE_PAIRS = 64
SHAP_PAIRS = 1, 2, 4, 8, 16
"""By default `shap` makes 500 evaluations, which are 8 pairs of orders for 30 columns."""


def by_shap(model: TrainedModel, features: np.ndarray, pairs: int) -> np.ndarray:
    ours = Explainer(model)
    positive = model.scorers[0].head.positive

    def predict(rows: np.ndarray) -> np.ndarray:
        return ours.outputs(rows.astype(np.float32, copy=False))[0][:, positive]

    masker = shap.maskers.Independent(ours.background, max_samples=len(ours.background))
    explainer = shap.explainers.Permutation(predict, masker, seed=0)
    evaluations = pairs * (2 * len(ours.columns) + 1)
    rows = features[:, 0, 0]
    return explainer(rows, max_evals=evaluations, batch_size=evaluations, silent=True).values


def timed(explain: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the values, and the milliseconds for each row."""
    start = time.perf_counter()
    values = explain()
    return values, (time.perf_counter() - start) / len(values) * 1000


def main() -> None:
    parser = command_line(__doc__, reads_data=False)
    parser.add_argument("--rows", type=int, default=10_000, help="(default: %(default)s)")
    options = parser.parse_args()
    logging.getLogger("nirtrain").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sets.write(TABLE, folder)
        config = nirtrain.init(folder / "train.csv", target=TABLE.target)
        run = nirtrain.train(config, out=folder / "run")
        test = pd.read_csv(folder / "test.csv").drop(columns=TABLE.target)
        rows = test.iloc[np.arange(options.rows) % len(test)]
        compare(run, rows)


def compare(run: nirtrain.Run, rows: pd.DataFrame) -> None:
    model = load_model(run.folder)
    features = features_of(model, rows)
    # Reversed, the background's rows get other orders than they do in the estimate.
    background = model.summary.background[::-1]
    design = sampled_orders(rows.shape[1], len(background), REFERENCE_PAIRS)
    reference = values_by(model, features[:CHECKED_ROWS], design, background)

    def error(values: np.ndarray) -> str:
        return f"{relative_error(values[:CHECKED_ROWS], reference):.1%}"

    def ours(data: object) -> np.ndarray:
        return run.contributions(data)["values"]

    dicts = rows[:CHECKED_ROWS].to_dict("records")
    # Compile each size of batch before anything is timed.
    run.predict(rows)
    ours(dicts[0])
    by_shap(model, features[:1], pairs=1)
    alone = np.median([timed(partial(ours, row))[1] for row in dicts])
    print(f"One row as a dict: {alone:.1f} ms")

    print_header("Explainer", "Milliseconds a row", "Ratio", "Error")
    values, own_time = timed(partial(ours, rows))
    print_row("nirtrain", f"{own_time:.1f}", "", error(values))
    for pairs in SHAP_PAIRS:
        values, its_time = timed(partial(by_shap, model, features, pairs))
        figures = f"{its_time:.1f}", f"{its_time / own_time:.1f}x", error(values)
        print_row(f"shap, {pairs} pairs of orders", *figures)


if __name__ == "__main__":
    main()
