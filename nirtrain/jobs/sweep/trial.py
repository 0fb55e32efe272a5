"""One trial of a sweep: an ordinary run, in a folder that is named after all that decides it.

A trial leaves its result only in that folder, so any process may train any trial.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nirtrain.backends.base import Backend
from nirtrain.config.load import LoadedConfig
from nirtrain.data.dataset import Dataset
from nirtrain.jobs.backbone import starting_weights
from nirtrain.jobs.resume import resume
from nirtrain.jobs.train import Listener, train
from nirtrain.model.weights import checksum
from nirtrain.progress import SILENT
from nirtrain.runs.folder import RunFolder
from nirtrain.runs.names import RECORD
from nirtrain.runs.plugins import used_plugins
from nirtrain.runs.settings import deciding_settings
from nirtrain.training.fit import DivergedError, Fit
from nirtrain.version import __version__


@dataclass(frozen=True)
class Trial:
    loaded: LoadedConfig
    path: Path

    @property
    def has_begun(self) -> bool:
        return (self.path / RECORD).exists()

    @property
    def has_ended(self) -> bool:
        return self.has_begun and RunFolder(self.path).record().state != "unfinished"

    def run(
        self,
        dataset: Dataset,
        backend: Backend,
        threads: int | None,
        listeners: Sequence[Listener] = (),
    ) -> None:
        """Train the trial, or resume it. A divergence is recorded in its folder."""
        with suppress(DivergedError):
            if self.has_begun:
                resume(
                    self.path,
                    backend=backend.name,
                    threads=threads,
                    listeners=listeners,
                    remember=False,
                )
            else:
                train(
                    self.loaded,
                    backend,
                    out=self.path,
                    dataset=dataset,
                    listeners=listeners,
                    remember=False,
                )


def starting_point(fit: Fit, loaded: LoadedConfig, dataset: Dataset) -> list[str]:
    """Return checksums of all that a run depends on besides its settings, which omit paths."""
    sums = [dataset.fingerprints["train"], dataset.fingerprints["validation"], __version__]
    sums.append(dataset.schema.model_dump_json())
    sums += [each.checksum for each in used_plugins(loaded.config, dataset.schema.problem())]
    if loaded.config.model.weights:
        weights = fit.snapshot().weights
        sums += [hashlib.sha256(weights[name].tobytes()).hexdigest() for name in sorted(weights)]
    backbone = dataset.schema.backbone
    if backbone and loaded.config.model.weights:
        with loaded.locating():
            sums.append(checksum(starting_weights(loaded.config, backbone, SILENT)))
    elif backbone:
        sums.append(backbone.sha256)
    return sums


def name_trial(loaded: LoadedConfig, start: list[str], sweep_folder: Path) -> Trial:
    identity = json.dumps([deciding_settings(loaded.config), start], sort_keys=True)
    return Trial(loaded, sweep_folder / hashlib.sha256(identity.encode()).hexdigest()[:12])
