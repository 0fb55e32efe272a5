"""Upgrade format 2 to format 3, whose schema has a list of targets and a list of columns."""

from pathlib import Path
from typing import Any

Fields = dict[str, Any]

CLOCK_ZERO = -2_208_988_800
"""Formats 1 and 2 counted a time of day or a duration in seconds from 1900-01-01."""

SECONDS_IN_A_YEAR = 3e7

TENSOR_KEYS = (
    "type",
    "name",
    "shape",
    "dtype",
    "channels_first",
    "offset",
    "scale",
    "low",
    "high",
    "dimmest",
    "white",
    "resize",
    "bounds",
    "backbone",
)


def upgrade(record: Fields, folder: Path) -> Fields:
    old = record["preprocessing"]
    if old["table"]:
        columns = [_column(column) for column in old["table"]["columns"]]
        schema = old["table"] | {"columns": columns}
    else:
        data = record["settings"].get("data", {})
        names = [data.get("pictures"), old["target"], data.get("weight")]
        schema = {
            "names": [name for name in names if isinstance(name, str)],
            "tensor": {key: old[key] for key in TENSOR_KEYS if key in old},
        }
    schema["targets"] = [_target(old, record["class_counts"])]
    return record | {"preprocessing": schema}


def _target(old: Fields, class_counts: list[float] | None) -> Fields:
    if old["classes"]:
        column = {"type": "category", "values": old["classes"], "any_case": True}
    else:
        column = old["target_notation"] | {"type": "number"}
    return {
        "column": column | {"name": old["target"]},
        "label_type": old["label_type"],
        "counts": class_counts or [],
        "mean": old["target_mean"],
        "std": old["target_std"],
        "log_shift": old.get("target_log_shift"),
        "never_negative": old.get("never_negative", False),
    }


def _column(old: Fields) -> Fields:
    if old["type"] == "category":
        return old | {"any_case": True}
    if old["type"] == "number":
        return old
    is_clock = abs(old["parts"]["time"]["median"] - CLOCK_ZERO) <= SECONDS_IN_A_YEAR
    return _clock_from_zero(old) if is_clock else old


def _clock_from_zero(old: Fields) -> Fields:
    time = old["parts"]["time"]
    time = time | {key: time[key] - CLOCK_ZERO for key in ("median", "mean", "least", "most")}
    return old | {
        "clock": True,
        "low": old["low"] - CLOCK_ZERO,
        "high": old["high"] - CLOCK_ZERO,
        "gap_codes": [code - CLOCK_ZERO for code in old.get("gap_codes", ())],
        "parts": old["parts"] | {"time": time},
    }
