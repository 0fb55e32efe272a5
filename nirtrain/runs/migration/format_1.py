"""Upgrade format 1 to format 2, which recorded how each column was written, and its range."""

from pathlib import Path
from typing import Any

from nirtrain.data.kinds.number import LARGEST_VALUE
from nirtrain.data.tasks.classification import are_integers

Fields = dict[str, Any]

# Format 1 did not record how numbers were written, so any one notation is taken, as it was then.
UNRECORDED = {"unit": None, "thousandths": None}
UNBOUNDED = {"least": -LARGEST_VALUE, "most": LARGEST_VALUE}


def upgrade(record: Fields, folder: Path) -> Fields:
    old = record["preprocessing"]
    mean = old["target_mean"]
    reach = 3 * old["target_std"]
    schema = old | {
        "label_type": "integer" if old["classes"] and are_integers(old["classes"]) else "text",
        "target_notation": UNRECORDED | {"low": mean - reach, "high": mean + reach},
        "white": _white(old["dtype"], old["high"]),
        "resize": "crop",
    }
    if old["table"]:
        columns = [_bounded_column(column) for column in old["table"]["columns"]]
        schema["table"] = old["table"] | {"columns": columns, "encoding": "cp1252"}
    return record | {"preprocessing": schema}


def _white(dtype: str, high: float) -> float:
    """Return the value of a white pixel, as format 1 guessed it from the highest value."""
    dimmest_white = 16 if dtype == "uint8" else 127
    if dimmest_white < high <= 255:
        return 255
    return 65535 if dtype == "uint16" and high > 32767 else high


def _bounded_column(old: Fields) -> Fields:
    if old["type"] == "number":
        scaling = old["scaling"] | UNBOUNDED
        return old | UNRECORDED | {"unit": old["unit"] or None, "scaling": scaling}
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
