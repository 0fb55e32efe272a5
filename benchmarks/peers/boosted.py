"""The peers for tables, with their defaults. Run it in a table's folder, with PEER TARGET TASK.

It writes its predictions to PEER.csv. It prints the CPU and wall seconds of only fitting and
predicting, so importing and reading are not counted against it.
"""

import sys
import time

import pandas as pd


def estimator(peer, regression, categories):
    if peer == "catboost":
        import catboost

        kind = catboost.CatBoostRegressor if regression else catboost.CatBoostClassifier
        return kind(cat_features=categories, verbose=0, allow_writing_files=False)
    import lightgbm

    return (lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier)(verbose=-1)


def main():
    peer, target, task = sys.argv[1:]
    regression = task == "regression"
    train, test = (
        pd.read_csv(name, dtype=None if regression else {target: str})
        for name in ("train.csv", "test.csv")
    )
    inputs = pd.concat([train, test]).drop(columns=target)
    categories = [name for name in inputs if not pd.api.types.is_numeric_dtype(inputs[name])]
    inputs[categories] = inputs[categories].fillna("missing").astype(str).astype("category")
    model = estimator(peer, regression, categories)
    cpu, wall = time.process_time(), time.perf_counter()
    model.fit(inputs[: len(train)], train[target])
    later = inputs[len(train) :]
    outputs = model.predict(later) if regression else model.predict_proba(later)
    print(time.process_time() - cpu, time.perf_counter() - wall)
    columns = [target] if regression else model.classes_
    pd.DataFrame(outputs, columns=columns).to_csv(f"{peer}.csv", index=False)


if __name__ == "__main__":
    main()
