"""`model.weights`: starting from the weights and the schema of a file or an earlier run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nirtrain.config.backbone import PREFIX
from nirtrain.config.data import DataConfig
from nirtrain.data.schema import Schema
from nirtrain.errors import InputError, SettingError
from nirtrain.model.model import Model
from nirtrain.model.weights import Weights, apart, check_fit, read_tensors
from nirtrain.nn.network import Network, member_prefix
from nirtrain.progress import Progress
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.kept import kept_model
from nirtrain.runs.names import MODEL, RECORD


def starting_run(path: Path, progress: Progress) -> Path | None:
    """Return the run that `model.weights` names, by its folder or by its model's file."""
    if path.is_dir():
        return path
    if path.name == MODEL and (path.parent / RECORD).exists():
        return path.parent
    progress.say(
        f"{path} has no run beside it to tell which samples it was trained on; if it saw some of "
        "the validation samples, the validation scores will be too good."
    )
    return None


def starting_schema(path: Path, data: DataConfig, progress: Progress) -> Schema:
    """Return the schema of the run in `model.weights`, or refuse if `data` conflicts with it."""
    with _errors_at_weights_key():
        folder = RunFolder.find(path)
        schema = folder.training_schema()
        normalize = folder.config().config.data.normalize
    for key, fact in _conflicts(data, schema):
        raise SettingError(
            ("data", key), f"the run in model.weights {fact}; remove this key, or model.weights"
        )
    if data.normalize not in (None, normalize):
        progress.say(f"data.normalize has no effect: inputs are normalized as in {path}.")
    return schema


def _conflicts(data: DataConfig, schema: Schema) -> Iterator[tuple[str, str]]:
    """Yield each key of `data` that the schema cannot follow, with what the schema does."""
    if schema.columns:
        from nirtrain.data.read.names import find_column

        types = {column.name: column.type for column in schema.columns}
        asked = {"ignore": None, "categorical": "category", "numeric": "number", "text": "text"}
        for key, wanted in asked.items():
            for column in getattr(data, key):
                index = find_column(schema.names, column)
                if index is None:
                    continue
                name = schema.names[index]
                if types.get(name) not in (None, wanted):
                    yield key, f'reads "{name}" as a {types[name]}'
    elif schema.is_image:
        height, width, channels = schema.shape
        if data.size not in (None, [height, width]):
            yield "size", f"takes pictures of {height}x{width}"
        color = "gray" if channels == 1 else "rgb"
        if data.color not in (None, color):
            yield "color", f"takes {color} pictures"


def starter(path: Path, schema: Schema, progress: Progress) -> Callable[[Model, int], None]:
    """Read `model.weights`, and return a function that loads them into a numbered member."""
    with _errors_at_weights_key():
        found, has_other_classes = read_start(path, schema, progress)
    if schema.backbone:  # its tensors are loaded already
        found = apart(found)[1]
    members = len({name.split(".")[1] for name in found if name.startswith("members.")})
    if members:
        progress.say(
            f"{path} is an ensemble of {members} networks; each network here starts from one."
        )

    def start(model: Model, member: int) -> None:
        fresh = model.weights
        prefix = member_prefix(member % members) if members else ""
        weights = {n.removeprefix(prefix): found[n] for n in found if n.startswith(prefix)}
        # Training takes its target means and its dates from the new samples, so inference must too.
        weights |= {n: fresh[n] for n in fresh if n.endswith((".target_means", "time.last"))}

        # A last layer that was made for other outputs keeps its fresh weights.
        last = _last_layer(model.network)
        is_resized = any(n in weights and weights[n].shape != fresh[n].shape for n in last)
        if has_other_classes or is_resized:
            weights = {n: weights[n] for n in weights if ".scores.gain." not in n}
            weights |= {name: fresh[name] for name in last}
            reason = "was trained for other classes" if has_other_classes else "has another size"
            layer = last[0].rpartition(".")[0]
            if member == 0:
                progress.say(f"The last layer ({layer}) starts afresh: in {path} it {reason}.")

        shapes = model.network.shapes
        with _errors_at_weights_key():
            check_fit(weights, {n: shapes[n] for n in shapes if not n.startswith(PREFIX)}, path)
        model.load(weights)

    return start


@contextmanager
def _errors_at_weights_key() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise SettingError(("model", "weights"), str(error)) from None


def read_start(path: Path, schema: Schema | None, progress: Progress) -> tuple[Weights, bool]:
    """Return the weights at `path`, and whether they were trained for other targets."""
    if path.is_dir():
        folder = RunFolder.find(path)
        record = folder.record()
        differs = schema is not None and _outputs(record.schema) != _outputs(schema)
        return kept_model(folder, record, progress).weights, differs
    # PyTorch's batch norm also saves a step counter, which nothing here needs.
    found = read_tensors(path)
    return {n: found[n] for n in found if not n.endswith(".num_batches_tracked")}, False


def _outputs(schema: Schema) -> list[object]:
    return [(target.task, target.classes) for target in schema.targets]


def _last_layer(network: Network) -> list[str]:
    """Return the names in the last dense or conv layer, and in any batch norm after it."""

    def position(name: str) -> int:
        return int(name.split(".")[1]) if name.startswith("layers.") else -1

    last = max((position(p.name) for p in network.parameters if p.role == "weight"), default=0)
    return [p.name for p in network.parameters if position(p.name) >= last]
