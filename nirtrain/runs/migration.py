"""Bringing the record of an older run up to the present format, as it is opened."""

from typing import Any

from nirtrain.data.columns.kinds import LARGEST_VALUE
from nirtrain.data.target import are_integers

Fields = dict[str, Any]

# Format 1 did not record how numbers were written, so any one notation is taken, as it was then.
UNRECORDED = {"unit": None, "thousandths": None}
UNBOUNDED = {"least": -LARGEST_VALUE, "most": LARGEST_VALUE}


def from_format_1(record: Fields) -> Fields:
    """The schema that gives format 1's features, byte for byte."""
    old = record["preprocessing"]
    mean, reach = old["target_mean"], 3 * old["target_std"]
    schema = old | {
        "label_type": "integer" if old["classes"] and are_integers(old["classes"]) else "text",
        "target_notation": UNRECORDED | {"low": mean - reach, "high": mean + reach},
        "white": _white(old["dtype"], old["high"]),
        "resize": "crop",
    }
    if table := old["table"]:
        columns = list(map(_column, table["columns"]))
        schema["table"] = table | {"columns": columns, "encoding": "cp1252"}
    return record | {"format_version": 2, "preprocessing": schema}


def _white(dtype: str, high: float) -> float:
    if (16 if dtype == "uint8" else 127) < high <= 255:
        return 255
    return 65535 if dtype == "uint16" and high > 32767 else high


def _column(old: Fields) -> Fields:
    if old["type"] == "number":
        return (
            old | UNRECORDED | {"unit": old["unit"] or None, "scaling": old["scaling"] | UNBOUNDED}
        )
    if old["type"] == "category":
        return old
    time = old["parts"]["time"]
    # Only for counting dates that are far off. Unscaled dates have no recorded spread.
    reach = 3 * time["std"] if time["mean"] else LARGEST_VALUE
    return old | {
        "parts": {name: scaling | UNBOUNDED for name, scaling in old["parts"].items()},
        "low": time["mean"] - reach,
        "high": time["mean"] + reach,
        "zoned": None,
        "century": 1969,
    }
