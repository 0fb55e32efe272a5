"""What a training would do, from the very objects that would do it."""

from nirtrain.backends import open_backend
from nirtrain.config.load import LoadedConfig
from nirtrain.data.dataset import Dataset
from nirtrain.jobs.setup import load_data, new_fit
from nirtrain.progress import SILENT, Progress
from nirtrain.training.fit import Fit


def plan(loaded: LoadedConfig, progress: Progress = SILENT) -> tuple[Dataset, Fit]:
    """It refuses whatever `train` would refuse before its first step."""
    dataset = load_data(loaded, progress)
    return dataset, new_fit(loaded, dataset, open_backend("numpy"), progress)
