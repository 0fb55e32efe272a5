"""Upgrade the columns of format 3, in which None meant that a fact had not been recorded."""

from pathlib import Path
from typing import Any

Fields = dict[str, Any]


def upgrade(record: Fields, folder: Path) -> Fields:
    schema = record["preprocessing"]
    columns = [_column(column) for column in schema.get("columns", [])]
    targets = [target | {"column": _column(target["column"])} for target in schema["targets"]]
    return record | {"preprocessing": schema | {"columns": columns, "targets": targets}}


def _column(old: Fields) -> Fields:
    column = dict(old)
    if old["type"] == "category":
        # Format 1 gave rare and unseen values a last slot of their own.
        has_rare_slot = column.pop("rare_slot", False)
        column["slots"] = 0 if old.get("indexed") else len(old["values"]) + has_rare_slot
    elif old["type"] == "number":
        if old.get("unit", "") is None:
            column |= {"unit": "", "takes_any_unit": True}
        thousandths = column.pop("thousandths", False)
        if thousandths is None:
            column["usual_marks"] = ["decimal", "thousands"]
        else:
            column["usual_marks"] = ["decimal" if thousandths else "thousands"]
    elif old["type"] == "date" and old.get("zoned", False) is None:
        column |= {"zoned": False, "ignores_offset": True}
    return column
