"""Preparing to train on a pretrained backbone: the form of the data, and the starting weights."""

from typing import TYPE_CHECKING

import numpy as np

from nirtrain.backends.base import Backend
from nirtrain.config.backbone import PREFIX, Backbone
from nirtrain.config.data import DataConfig
from nirtrain.config.load import LoadedConfig
from nirtrain.config.root import Config, runs_once
from nirtrain.data.dataset import Dataset
from nirtrain.data.paths import check_paths
from nirtrain.errors import InputError, SettingError
from nirtrain.jobs.weights import read_start
from nirtrain.model.weights import Weights, apart, check_fit
from nirtrain.progress import SILENT, Progress
from nirtrain.ranks import ALONE, Ranks
from nirtrain.runs.folder import RunFolder

if TYPE_CHECKING:
    from nirtrain.model.backbone.frozen import FrozenBackbone


def with_backbone(config: Config, progress: Progress) -> tuple[DataConfig, Backbone | None]:
    """Return the config's backbone, if any, and its `data` adjusted for that backbone.

    Pictures are read at the backbone's size and in colour, unless the config says otherwise.
    """
    if not config.model.pretrained:
        return config.data, None

    from nirtrain.model.backbone.published import describe

    data = config.data
    check_paths(data)
    backbone = describe(str(config.model.pretrained), progress)
    form = {"size": data.size or [backbone.side] * 2, "color": data.color or "rgb"}
    return data.model_copy(update=form), backbone


def check_same_backbone(config: Config, earlier: Backbone | None) -> None:
    """Refuse a `model.pretrained` that differs from the backbone of the run in `model.weights`."""
    name = earlier.name if earlier else ""
    if name != str(config.model.pretrained or ""):
        has = "has no backbone; remove this key"
        if name:
            has = f"has the backbone {name}; name the same one here"
        raise SettingError(("model", "pretrained"), f"the run in model.weights {has}")


def starting_weights(config: Config, backbone: Backbone, progress: Progress) -> Weights:
    """Return the backbone's weights from `model.weights`, or else the published ones."""
    from nirtrain.model.backbone.published import published_weights

    if path := config.model.weights:
        try:
            weights, _ = read_start(path, None, SILENT)
            found, _ = apart(weights)
            if found:
                check_fit(found, {PREFIX + n: shape for n, shape in backbone.shapes.items()}, path)
                return {name: array.astype(np.float32) for name, array in found.items()}
        except InputError as error:
            raise SettingError(("model", "weights"), str(error)) from None
    return published_weights(backbone, progress)


def frozen_backbone(
    loaded: LoadedConfig,
    dataset: Dataset,
    backend: Backend,
    progress: Progress = SILENT,
    ranks: Ranks = ALONE,
    run: RunFolder | None = None,
) -> "FrozenBackbone | None":
    """Return the config's backbone if it is frozen and runs only once, or else None.

    A `run` that has already begun supplies the weights that it saved.
    """
    problem = dataset.schema.problem()
    if not (runs_once(loaded.config) and problem.backbone):
        return None

    from nirtrain.model.backbone.frozen import FrozenBackbone

    with loaded.locating():
        if run:
            weights = ranks.from_first(run.frozen_backbone)
        else:
            weights = starting_weights(loaded.config, problem.backbone, progress)
        return FrozenBackbone(problem, weights, backend, ranks, loaded.config.precision)
