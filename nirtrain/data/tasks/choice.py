"""The list of tasks, and which of them a column of labels gets."""

from typing import Annotated

from pydantic import Field

from nirtrain.config.data import Task
from nirtrain.data.cells import Column
from nirtrain.data.parser import Parser
from nirtrain.data.read.lists import seems_to_list_tags
from nirtrain.data.tasks.base import as_labels
from nirtrain.data.tasks.classification import Classification
from nirtrain.data.tasks.forecast import Forecast
from nirtrain.data.tasks.guess import guess_task
from nirtrain.data.tasks.regression import Regression
from nirtrain.data.tasks.tags import Tags

AnyTarget = Annotated[Classification | Regression | Tags | Forecast, Field(discriminator="task")]

LISTED_TASKS: dict[str | None, Task] = {"numeric": "regression", "categorical": "classification"}


def infer_target(column: Column, parser: Parser, listed: str | None) -> AnyTarget:
    """Return the target of a column. `listed` is the key of `data` that names it, if one does."""
    if parser.config.horizon:
        return Forecast.infer(as_labels(column), parser, is_listed=listed == "numeric")
    if listed == "tags":
        return Tags.infer(column, parser)
    is_stated = parser.config.task or listed in LISTED_TASKS
    if column.holds == "lists" or (not is_stated and seems_to_list_tags(column)):
        error = parser.error(column, 0, "is not one value; list the column under data.tags")
        raise parser.doubt(error, tags={column.name: "|"})
    column = as_labels(column)
    task = parser.config.task or LISTED_TASKS.get(listed) or guess_task(column, parser)
    if task == "classification":
        return Classification.infer(column, parser, is_listed=listed == "categorical")
    return Regression.infer(column, parser, is_listed=listed == "numeric")
