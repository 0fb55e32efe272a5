"""Times the prediction for one dict of 30 cells, by `init`'s model and by default CatBoost."""

import logging
import tempfile
import time
from pathlib import Path

from catboost import CatBoostClassifier

import nirtrain
from benchmarks.made_tables import made_table, write_table
from benchmarks.processes import NIRTRAIN, run
from benchmarks.reporting import command_line, medians, print_header, print_row

ROWS = 2000
COLUMNS = 31


def main() -> None:
    options = command_line(__doc__, reads_data=False).parse_args()
    logging.getLogger("nirtrain").setLevel(logging.ERROR)
    table = made_table(ROWS, COLUMNS)
    inputs = table.drop_columns("label")
    names = inputs.column_names
    rows = inputs.to_pylist()
    words = [name for name in names if isinstance(rows[0][name], str)]
    peer = CatBoostClassifier(cat_features=words, verbose=False, allow_writing_files=False)
    peer.fit(inputs.to_pandas(), table["label"].to_pylist())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run(*NIRTRAIN, "init", write_table(folder / "rows.csv", ROWS, COLUMNS), folder=folder)
        ours = nirtrain.train(folder / "rows.yaml", out=folder / "run")
        ours.predict(rows[0])

    def microseconds(predict) -> float:
        start = time.perf_counter()
        for row in rows:
            predict(row)
        return (time.perf_counter() - start) / len(rows) * 1e6

    contenders = {
        "nirtrain": lambda row: ours.predict(row, probabilities=True),
        # CatBoost takes no dict. A list, on one thread, is its quickest way.
        "CatBoost": lambda row: peer.predict_proba([row[name] for name in names], thread_count=1),
    }
    measures = {name: lambda p=predict: microseconds(p) for name, predict in contenders.items()}
    mine, theirs = medians(measures, options.rounds).values()
    print_header("One row, microseconds", *contenders, "Ratio")
    print_row("A dict of 30 cells", f"{mine:.0f}", f"{theirs:.0f}", f"{theirs / mine:.2f}x")


if __name__ == "__main__":
    main()
