"""Format 3 had one shape of target for every task, and a target for each tag."""

from itertools import groupby
from pathlib import Path
from typing import Any

Fields = dict[str, Any]

CLASSIFICATION_KEYS = ("column", "label_type", "counts")
REGRESSION_KEYS = ("column", "mean", "std", "log_shift", "never_negative")


def upgrade(record: Fields, folder: Path) -> Fields:
    schema = record["preprocessing"]
    by_column = groupby(schema["targets"], lambda target: target["column"]["name"])
    targets = [_target(list(parts)) for _, parts in by_column]
    return record | {"preprocessing": schema | {"targets": targets}}


def _target(parts: list[Fields]) -> Fields:
    first = parts[0]
    if first.get("tag"):
        return {
            "task": "tags",
            "column": first["column"]["name"],
            "separator": first["separator"],
            "tags": [part["tag"] for part in parts],
            "counts": [part["counts"] for part in parts],
        }
    if first["column"]["type"] == "category":
        return {"task": "classification"} | {key: first[key] for key in CLASSIFICATION_KEYS}
    return {"task": "regression"} | {key: first[key] for key in REGRESSION_KEYS}
