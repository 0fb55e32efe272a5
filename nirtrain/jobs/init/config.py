"""A first config for a user's data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nirtrain.config.data import DataConfig, Task
from nirtrain.config.load import load_config
from nirtrain.data.dataset import Dataset, new_dataset, refits_by_default
from nirtrain.data.examples import Examples
from nirtrain.data.kinds.goals import MANY_GOALS, MOST_GOALS, goal_counts
from nirtrain.data.labelled import parse_examples
from nirtrain.data.paths import check_paths
from nirtrain.data.read import names
from nirtrain.data.read.files import COMPRESSED_SUFFIXES, suggesting_set
from nirtrain.data.read.sources import included_splits, open_source, with_pictures
from nirtrain.data.read.table import Table
from nirtrain.data.roles import training_roles
from nirtrain.data.split import cut_by_time
from nirtrain.errors import InputError
from nirtrain.jobs.destination import Destination
from nirtrain.jobs.init.discovery import discover, picture_column
from nirtrain.jobs.init.forecast_recipe import for_forecasts, forecast_members
from nirtrain.jobs.init.guesses import Guesses
from nirtrain.jobs.init.hints import metric_hints, splitting_hints, task_hints
from nirtrain.jobs.init.photographs import (
    INT8,
    MOST_FOLDS,
    Choice,
    choose_backbone,
    forecast,
    photograph_recipe,
    reading_for,
)
from nirtrain.jobs.init.recipe import Recipe, for_images, survives_mirroring
from nirtrain.jobs.init.series import find_series, forecast_hints
from nirtrain.jobs.init.table_recipe import choose_folds, for_features
from nirtrain.jobs.init.text import config_text
from nirtrain.progress import Progress

USUAL_TARGETS = ("target", "label", "class", "y")
FEW_SAMPLES = 5500
"""With fewer samples than this and no test data, a fifth is held out in place of a tenth."""
SMALLEST_CONVOLVED = 8
"""Images with a shorter side than this are treated as a table of features."""


@dataclass(frozen=True)
class Request:
    targets: Sequence[str] = ()
    overrides: Sequence[str] = ()
    from_scratch: bool = False
    guesses: bool = True
    """Whether to guess. If not, `init` only finds text and settles what could not be read."""
    trains: bool = False
    """Whether a model will train on the draft's dataset. If not, text is left unfitted."""

    def states(self, key: str) -> bool:
        return any(override.startswith(f"data.{key}=") for override in self.overrides)


@dataclass(frozen=True)
class Draft:
    text: str
    dataset: Dataset
    """The data as that config splits and encodes it."""


def default_config_path(path: Path) -> Path:
    unpacked = path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path
    name = path.resolve().name if path.is_dir() else unpacked.stem
    return Path(f"{name or 'config'}.yaml")


def sources_at(path: Path, labels: Path | None, test: Path | None, task: Task | None) -> DataConfig:
    keys: dict[str, Any] = {**discover(path, labels), "task": task}
    if test:
        keys["test"] = discover(test, None)["train"]
    return DataConfig(**keys)


def write_config(
    data: DataConfig, request: Request, out: Destination, progress: Progress
) -> Dataset:
    with suggesting_set():
        draft = draft_config(data, request, out.path, progress)
    out.write(draft.text.encode())
    return draft.dataset


def draft_config(data: DataConfig, request: Request, out: Path, progress: Progress) -> Draft:
    """Return a first config. The data is read as in training, so that a fault shows now."""
    data = _with_overrides(data, request.overrides)
    check_paths(data)
    hint = {"target": request.targets[0]} if request.targets else {}
    guesses = Guesses(data.model_copy(update=hint))
    table = guesses.settling(partial(open_source, data.train, "train")).loaded()
    if table.has_cells and request.guesses:
        table = _with_columns_chosen(table, guesses, request, progress)
    elif request.targets:
        raise InputError(f"--target names a table's column, but {table.origin} is not a table")
    backbone = None if request.from_scratch else choose_backbone(table, guesses.config)
    if backbone:
        guesses.config = reading_for(backbone, guesses.config)
        roles = training_roles(table, guesses.config, None)
        taken = {*roles.inputs, *roles.targets, *roles.listed}
        others = [name for at, name in enumerate(table.names) if at not in taken]
        if others and table.has_cells and not request.states("beside"):
            guesses.add("inputs beside the pictures", beside=others)

    def parse(config: DataConfig) -> Examples:
        return parse_examples(table, training_roles(table, config, None), config, progress)

    # Guesses are made from the table's rows, before those become forecasts.
    stated = guesses.config
    guesses.config = stated.model_copy(update={"series": None, "horizon": None})
    if stated.horizon:
        guesses.config = guesses.config.model_copy(update={"task": stated.task or "regression"})
    examples = guesses.settling(parse)
    if guesses.sort_words(examples, may_ignore=request.guesses):
        examples = guesses.settling(parse)
    if request.guesses and guesses.examine(examples):
        examples = guesses.settling(parse)
    may_guess = request.guesses and (stated.horizon or not request.states("horizon"))
    if find_series(guesses, examples, stated, may_guess=bool(may_guess)):
        del examples  # first, as a table of series may be long
        examples = guesses.settling(parse)
    data, folds = _split(guesses.config, examples, backbone)
    dataset = new_dataset(
        examples, data, progress, folds, refit=None, is_preview=not request.trains
    )
    unused = set(data.beside) - {column.name for column in dataset.schema.columns}
    if unused:
        used = {"beside": [name for name in data.beside if name not in unused]}
        data = data.model_copy(update=used)
        guesses.config = data
    dataset.notes.extend(guesses.notes())
    if request.guesses:
        dataset.notes.extend(_hints(data, examples, dataset, backbone))
    recipe = _recipe(dataset, backbone)
    return Draft(config_text(data, guesses.reasons, dataset, recipe, folds, out), dataset)


def _with_overrides(data: DataConfig, overrides: Sequence[str]) -> DataConfig:
    for override in overrides:
        if not override.startswith("data."):
            raise InputError(f"--set {override}: init takes only data keys; edit the config after")
    stand_in = {"epochs": 1, "data": data, "model": {"layers": ["dense"]}}
    changed = load_config(stand_in, overrides).config.data if overrides else data
    return changed.holding(data.objects)


def _with_columns_chosen(
    table: Table, guesses: Guesses, request: Request, progress: Progress
) -> Table:
    """Choose a table's column of pictures and its targets, and put them in `guesses`."""

    def key(index: int) -> str | int:
        return table.names[index] if table.named else index + 1

    data = guesses.config
    at = None if request.states("pictures") else picture_column(table, data.picture_folder)
    if at is not None:
        other = "; `--set data.pictures=null` reads it as text" if len(table.names) > 2 else ""
        progress.say(f'Taking the pictures that "{table.names[at]}" names as input{other}.')
        data = data.model_copy(update={"pictures": key(at)})
        table = with_pictures(table, data)
    wanted = request.targets or list(map(str, data.targets))
    if wanted:
        places = list(dict.fromkeys(names.option_column(table, x, "--target") for x in wanted))
    else:
        places = [*table.targets] or [_usual_target(table, progress)]
    targets = list(map(key, places))
    update: dict[str, Any] = {"target": targets if len(targets) > 1 else targets[0]}
    guesses.config = data.model_copy(update={"target": None} if table.targets else update)
    if not (table.targets or data.task or data.tags or data.categorical):
        for column in table.frame(places).columns:
            guesses.find_tags(column)
    return table


def _usual_target(table: Table, progress: Progress) -> int:
    others = [at for at in range(len(table.names)) if at != table.tensor]
    usual = (names.find_column(table.names, name) for name in USUAL_TARGETS)
    index = next((at for at in usual if at in others), None)
    if index is None:
        if table.tensor is not None and len(others) != 1:
            choices = names.listed([table.names[at] for at in others])
            raise InputError(f"{table.origin}: name the labels with --target, one of {choices}")
        index = others[-1]
    progress.say(f'Taking "{table.names[index]}" as the target; --target picks another.')
    return index


def _split(
    data: DataConfig, examples: Examples, backbone: Choice | None
) -> tuple[DataConfig, int | None]:
    """Return the config with the share to hold out, and the number of folds."""
    count = len(examples)
    if examples.forecasts:
        return data, forecast_members(count)
    tensor = examples.tensor
    asks_for_share = data.asks_for_random_share
    has_test = data.test or "test" in included_splits(data.train)
    if data.validation == 0.1 and count < FEW_SAMPLES and not has_test:
        # With so few samples, and none to test on, a tenth would give too rough a score.
        data = data.model_copy(update={"validation": 0.2 if count >= 22 else 0.0})
    if asks_for_share or (tensor and tensor.kind.is_image and not backbone):
        return data, None
    groups = examples.copies.groups
    if examples.times is not None and isinstance(data.validation, float):
        groups = groups[cut_by_time(examples.times, data.validation, groups) == 0]
    width = tensor.kind.shape[2] if tensor else _column_count(examples, data)
    group_count = 1 + int(np.count_nonzero(np.diff(np.sort(groups))))
    folds = choose_folds(count, width, group_count)
    if folds and refits_by_default(examples, data):
        folds = max(folds // 2, 2)  # as each member is trained twice
    if folds and backbone:
        folds = min(folds, MOST_FOLDS)
    return data, folds


def _column_count(examples: Examples, data: DataConfig) -> int:
    """Return the number of inputs, in which a text with many scores counts as that many."""
    classes = [head.classes for target in examples.targets for head in target.heads]
    goals = sum(goal_counts(classes))
    extra = len(data.text) * (goals - 1) if MANY_GOALS <= goals <= MOST_GOALS else 0
    return len(examples.features) + extra


def _recipe(dataset: Dataset, backbone: Choice | None) -> Recipe:
    schema = dataset.schema
    train = dataset.train
    problem = schema.problem()
    is_validated = bool(dataset.validation)
    if schema.history:
        return for_forecasts(schema.history, len(train))
    if backbone:
        recipe = photograph_recipe(backbone, len(train), problem.classifies)
        if not schema.columns:
            return recipe
        features = replace(problem, shape=(1, 1, schema.width))
        as_table = for_features(features, len(train), is_validated)
        return replace(
            as_table,
            model=[*recipe.model[:2], *as_table.model],
            training=[*as_table.training, INT8],
        )
    if min(schema.shape[:2]) >= SMALLEST_CONVOLVED:
        mirrored = survives_mirroring(train, schema)
        return for_images(schema.shape, len(train), problem.classifies, mirrored)
    return for_features(problem, len(train), is_validated)


def _hints(
    data: DataConfig, examples: Examples, dataset: Dataset, backbone: Choice | None
) -> list[str]:
    schema = dataset.schema
    if schema.history:
        return forecast_hints(schema)
    is_settled = schema.classes or data.task or len(schema.targets) > 1
    hints = [] if is_settled else task_hints(examples.labels[0])
    hints += splitting_hints(data, schema, examples)
    hints += [hint for target in schema.targets for hint in metric_hints(target)][:1]
    if backbone:
        hints.append(forecast(backbone, schema.shape, len(examples) + len(dataset.test or ())))
    return hints
