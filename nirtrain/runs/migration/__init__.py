"""Bringing an older run up to the present format as it is opened.

Only this package knows old formats. The rest of nirtrain imports it when it meets an old run.

A step is a function in a file of its own, listed in `STEPS` under the format that it reads. It
takes the fields of run.json and the run's folder, and returns new fields. It writes nothing, and
the run must predict afterwards as it did before.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from nirtrain.runs.migration import (
    columns,
    format_1,
    format_2,
    history,
    settings,
    tasks,
    text,
    weightless,
)

Step = Callable[[dict[str, Any], Path], dict[str, Any]]

STEPS: dict[int, list[Step]] = {
    1: [format_1.upgrade],
    2: [settings.upgrade, format_2.upgrade],
    3: [
        settings.upgrade,
        columns.upgrade,
        text.upgrade,
        tasks.upgrade,
        weightless.upgrade,
        history.upgrade,
    ],
}


def migrated(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the fields of an older run.json in the present format."""
    record = {"first_format": record["format_version"]} | record
    while record["format_version"] in STEPS:
        version = record["format_version"]
        for step in STEPS[version]:
            record = step(record, folder)
        record = record | {"format_version": version + 1}
    return record
