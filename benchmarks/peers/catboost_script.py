"""CatBoost from a CSV file to a CSV file, through Arrow, which is the quickest way found.

Run `fit FILE` and then `predict FILE`, in a folder of their own. The target is `label`.
"""

import sys

import catboost
import pyarrow as pa
from pyarrow import csv

MODEL = "model.cbm"


def main(action: str, path: str) -> None:
    table = csv.read_csv(path, convert_options=csv.ConvertOptions(auto_dict_encode=True))
    inputs = table.drop_columns("label").to_pandas()
    if action == "fit":
        categories = list(inputs.select_dtypes("category"))
        model = catboost.CatBoostClassifier(cat_features=categories, allow_writing_files=False)
        model.fit(inputs, table["label"].to_pylist(), verbose=False).save_model(MODEL)
        return
    model = catboost.CatBoostClassifier().load_model(MODEL)
    is_second = model.predict(inputs, prediction_type="RawFormulaVal") > 0
    labels = pa.array(model.classes_.tolist()).take(is_second.astype("int8"))
    csv.write_csv(pa.table({"label": labels}), "catboost.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
