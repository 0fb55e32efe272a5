"""A run that is trained by `init`'s recipe and lives in memory, leaving no files behind."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import yaml

from nirtrain.backends import open_backend
from nirtrain.config.data import DataConfig, InMemory
from nirtrain.config.load import load_config
from nirtrain.errors import InputError
from nirtrain.jobs.init.config import Request, draft_config
from nirtrain.jobs.predict.predictions import predict_values
from nirtrain.jobs.train import train
from nirtrain.progress import LOGGED
from nirtrain.runs.names import CONFIG, MODEL, PREPROCESSING, RECORD
from nirtrain.runs.trained import TrainedModel, load_model


class PackedRun:
    """The files that predicting needs, as bytes. They are all that a pickle holds."""

    def __init__(self, files: Mapping[str, bytes], backend: str, threads: int | None) -> None:
        self._files = files
        self._backend = backend
        self._threads = threads
        self._model: TrainedModel | None = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedRun, (self._files, self._backend, self._threads)

    def predict(self, data: Any, probabilities: bool) -> Any:
        with self._lock, as_value_errors():
            if self._model is None:
                with TemporaryDirectory(prefix="nirtrain-") as folder:
                    for name, content in self._files.items():
                        Path(folder, name).write_bytes(content)
                    self._model = load_model(Path(folder), self._backend, self._threads)
            return predict_values(self._model, data, probabilities, LOGGED)


def train_packed(
    data: Any, keys: Mapping[str, Any], overrides: Sequence[str], backend: str, threads: int | None
) -> PackedRun:
    """Train on data in memory by `init`'s recipe. `keys` go into the config's `data` section."""
    with TemporaryDirectory(prefix="nirtrain-") as scratch, as_value_errors():
        folder = Path(scratch, "run")
        of_data = [override for override in overrides if override.startswith("data.")]
        config = DataConfig(train=InMemory.of(data), **keys)
        request = Request(overrides=of_data, guesses=False, trains=True)
        draft = draft_config(config, request, folder, LOGGED)
        for remark in draft.dataset.remarks():
            LOGGED.say(remark)
        loaded = load_config(yaml.safe_load(draft.text), overrides).holding({"train": data})
        is_drafted = not any(override.startswith(("folds", "refit")) for override in overrides)
        dataset = draft.dataset if is_drafted else None
        train(loaded, open_backend(backend, threads), out=folder, dataset=dataset, remember=False)
        paths = (folder / name for name in (CONFIG, RECORD, MODEL, PREPROCESSING))
        files = {path.name: path.read_bytes() for path in paths if path.exists()}
    return PackedRun(files, backend, threads)


@contextmanager
def as_value_errors() -> Iterator[None]:
    """Raise bad input as a `ValueError`, which scikit-learn's searches and pipelines expect."""
    try:
        yield
    except InputError as error:
        raise ValueError(str(error)) from error
