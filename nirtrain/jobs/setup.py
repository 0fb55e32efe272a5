"""Loading a config's data, and building a training loop for it."""

import zlib
from typing import TYPE_CHECKING

from nirtrain.backends import open_backend
from nirtrain.backends.base import Backend
from nirtrain.config.load import LoadedConfig
from nirtrain.config.lr import PlateauConfig
from nirtrain.config.model import ActivationConfig
from nirtrain.config.root import Config, runs_once
from nirtrain.data.copies import Membership, trained_folds
from nirtrain.data.dataset import Dataset, Earlier, changed_data, load_dataset, training_examples
from nirtrain.data.paths import other_sources
from nirtrain.data.read.names import find_column
from nirtrain.errors import InputError, Key, SettingError
from nirtrain.jobs.backbone import check_same_backbone, starting_weights, with_backbone
from nirtrain.jobs.weights import starter, starting_run, starting_schema
from nirtrain.model.model import Model
from nirtrain.model.weights import Weights
from nirtrain.progress import SILENT, Progress
from nirtrain.ranks import ALONE, INDEPENDENT, Ranks
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.plugins import require_repeatable, used_plugins
from nirtrain.runs.record import RunRecord
from nirtrain.runs.settings import deciding_settings
from nirtrain.training.fit import Fit
from nirtrain.training.members import Members
from nirtrain.version import __version__

if TYPE_CHECKING:
    from nirtrain.model.backbone.frozen import FrozenBackbone


def load_data(loaded: LoadedConfig, progress: Progress = SILENT) -> Dataset:
    """Load the config's data. If `model.weights` names a run, prepare the data as that run did."""
    config = loaded.config
    if config.folds and config.data.asks_for_random_share:
        progress.say(
            "data.validation has no effect, as folds validates on every row; "
            "set folds to null to hold out a share."
        )
    with loaded.locating():
        run = config.model.weights and starting_run(config.model.weights, progress)
        if run:
            schema = starting_schema(run, config.data, progress)
            check_same_backbone(config, schema.backbone)
            membership = _seen_by(RunFolder(run), config)
            earlier = Earlier(schema, membership, is_same_run=False)
            return load_dataset(
                config.data, earlier, progress, folds=config.folds, refit=config.refit
            )
        data, backbone = with_backbone(config, progress)
        return load_dataset(
            data,
            progress=progress,
            folds=config.folds,
            refit=config.refit,
            backbone=backbone,
        )


def _seen_by(folder: RunFolder, config: Config) -> Membership:
    """Return what the run in `model.weights` trained on, with its groups of this `data.group`."""
    membership = folder.membership()
    data = config.data
    is_split = config.folds or (data.validation and "validation" not in other_sources(data))
    if data.group is None or not is_split:
        return membership
    record = folder.record()
    loaded = folder.config()
    names = record.schema.names
    grouped_by = loaded.config.data.group
    column = find_column(names, data.group)
    is_recorded = membership.groups.size and grouped_by and find_column(names, grouped_by) == column
    if column is None or is_recorded:
        return membership

    # Its table had the column, but the run did not record its groups, so read them again.
    regrouped = loaded.config.data.model_copy(update={"group": data.group})
    try:
        same_data(folder, loaded, record, SILENT)
        examples = training_examples(regrouped, folder.earlier(), SILENT)
    except InputError:
        raise SettingError(
            ("data", "group"),
            f'the run in model.weights has no record of its groups in "{names[column]}", and its '
            "training data is gone or changed, so they could not be kept out of validation; put "
            "that data back, or name a file of new groups as data.validation and remove folds",
        ) from None
    assert examples.group_keys is not None
    folds = trained_folds(membership.places, loaded.config.folds, bool(loaded.config.refit))
    return membership.with_groups(examples.group_keys, folds)


def same_data(
    folder: RunFolder,
    loaded: LoadedConfig,
    record: RunRecord,
    progress: Progress,
    keep_frames: bool = False,
) -> Dataset:
    """Load a run's data again, and refuse it if the training or validation samples have changed."""
    earlier = folder.earlier()
    with loaded.locating():
        config = loaded.config
        dataset = load_dataset(
            config.data,
            earlier,
            progress,
            folds=config.folds,
            refit=bool(config.refit),
            keep_frames=keep_frames,
        )
        for split in "train", "validation":
            if dataset.fingerprints.get(split) != record.fingerprints.get(split):
                raise changed_data(split)
    return dataset


def new_fit(
    loaded: LoadedConfig,
    dataset: Dataset,
    backend: Backend,
    progress: Progress = SILENT,
    *,
    from_start: bool = True,
    ranks: Ranks = ALONE,
    frozen: "FrozenBackbone | None" = None,
    steps: int | None = None,
) -> Fit:
    """Return a training loop for the config and its data.

    Without `from_start`, a checkpoint will supply the weights, so `model.weights` is not read.
    A backbone that runs only once must be passed as `frozen`. Then only its head is trained.
    """
    config = loaded.config
    schema = dataset.schema
    with loaded.locating():
        key = _key_that_needs_validation(config)
        if key and dataset.validation is None:
            advice = "raise data.validation"
            if config.model.weights and config.data.validation:
                advice = "add samples that the run in model.weights has not trained on"
            raise SettingError(key, f"needs validation data, and none was held out; {advice}")
        if not all(target.classes for target in schema.targets):
            _require_unbounded_output(config)
        problem = schema.problem()
        if frozen:
            _require_same_ranks(config, dataset, frozen.weights, ranks)
            problem = frozen.head_problem
            dataset = frozen.dataset(dataset, config, progress)
        if problem.beside:
            raise SettingError(
                ("data", "beside"),
                "needs a frozen model.pretrained, and no augmentation but flip",
            )
        members = Members(config, problem, backend, dataset.train, ranks, dataset.is_refitted)
        fit = Fit(members, config, dataset.validation, steps)
        require_repeatable(config, schema.problem())
        if from_start:
            load_weights = (
                starter(config.model.weights, schema, progress) if config.model.weights else None
            )

            def start(model: Model, member: int) -> None:
                if problem.backbone:
                    model.load(starting_weights(config, problem.backbone, progress))
                if load_weights:
                    load_weights(model, member)

            members.initialize(start)
    if ranks.size > 1:
        _require_same_ranks(config, dataset, fit.snapshot().weights, ranks)
    return fit


def checked_fit(loaded: LoadedConfig, dataset: Dataset, progress: Progress = SILENT) -> Fit:
    """Return a loop to inspect, not to run: it compiles nothing, and runs no frozen backbone."""
    backend = open_backend("numpy")
    frozen = None
    if runs_once(loaded.config):
        from nirtrain.model.backbone.frozen import FrozenBackbone

        with loaded.locating():
            frozen = FrozenBackbone(dataset.schema.problem(), {}, backend)
    return new_fit(loaded, dataset, backend, progress, frozen=frozen)


def _require_same_ranks(config: Config, dataset: Dataset, tensors: Weights, ranks: Ranks) -> None:
    """Refuse MPI ranks that differ in config, data or weights, as their gradients are summed."""
    if ranks.size == 1:
        return
    weights = {name: zlib.crc32(array.tobytes()) for name, array in tensors.items()}
    plugins = [each.checksum for each in used_plugins(config, dataset.schema.problem())]
    ranks.require_same(
        {
            "have different versions of nirtrain; install the same one": __version__,
            f"have different configs; {INDEPENDENT}": deciding_settings(config),
            "have different plug-ins; give every host the same files": plugins,
            "read different data; give every host the same files": dataset.fingerprints,
            "start from different weights; give every host the same files": weights,
        }
    )


def _require_unbounded_output(config: Config) -> None:
    """Refuse a regression whose last layer is an activation, which limits its predictions."""
    *earlier, last = config.model.layers
    if isinstance(last, ActivationConfig):
        raise SettingError(
            ("model", "layers", len(earlier)),
            f"a regression's target is standardized to a mean of 0, so a last {last.type} would "
            "put many of its values out of reach; remove this layer",
        )


def _key_that_needs_validation(config: Config) -> Key | None:
    if config.metric:
        return ("metric",)
    if config.early_stopping:
        return ("early_stopping",)
    if isinstance(config.lr.schedule, PlateauConfig):
        return ("lr", "schedule")
    return ("keep",) if config.keep == "best" else None
