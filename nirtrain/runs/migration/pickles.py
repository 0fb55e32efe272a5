"""The attributes of an estimator that an older version pickled."""

from typing import Any

ADDED_IN_FORMAT_3 = {"epochs": None, "lr": None, "folds": None}


def migrated_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes, with the default of each parameter that has been added since."""
    return ADDED_IN_FORMAT_3 | state
