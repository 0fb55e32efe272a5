"""pandas' periods in Parquet and Arrow, which store each as a count of periods since 1970."""

import importlib
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.errors import InputError

EXTENSION = "pandas.period"


def frequency_of(field: Any) -> str | None:
    """Return the frequency of an Arrow field of periods, such as "M", or None for another field.

    Once pandas has registered its extension type, the type has it. Until then the metadata does.
    """
    if getattr(field.type, "extension_name", None) == EXTENSION:
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == EXTENSION.encode():
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def period_starts(name: str, counts: NDArray[np.int64], frequency: str) -> NDArray[np.float64]:
    """Return when each period begins, in seconds. Only pandas knows all of its calendars."""
    try:
        pandas = importlib.import_module("pandas")
        periods = pandas.arrays.PeriodArray(counts, dtype=pandas.PeriodDtype(frequency))
        starts = np.asarray(periods.to_timestamp())
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(
            f'column "{name}" holds pandas\' periods, which cannot be read here ({error}); install '
            "pandas, or save the column as dates, with .dt.to_timestamp()"
        ) from None
    return np.asarray((starts - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
