"""`plan`: previewing a training, with the same objects that would carry it out."""

import numpy as np

from nirtrain.config.load import LoadedConfig
from nirtrain.data.dataset import Dataset
from nirtrain.jobs.setup import checked_fit, load_data
from nirtrain.optim.average import gains
from nirtrain.progress import SILENT, Progress
from nirtrain.training.fit import Fit


def plan(loaded: LoadedConfig, progress: Progress = SILENT) -> tuple[Dataset, Fit]:
    """Return the data and a loop to inspect. Refuse all that `train` would refuse at its start."""
    dataset = load_data(loaded, progress)
    return dataset, checked_fit(loaded, dataset, progress)


def describe_updates(fit: Fit) -> list[str]:
    """Return a sentence for each part of a step that the table of epochs does not show."""
    config = fit.plan.config
    sentences = []
    if config.optimizer.type == "muon":
        names = ", ".join(parameter.name for parameter in fit.model.groups.orthogonalized)
        sentences.append(f"Muon trains {names or 'no matrix'}; AdamW trains the rest.")
    if config.average:
        steps = sum(line["steps"] for line in fit.plan.preview())
        span = 1 / float(gains(config.average.decay, np.array(steps)))
        sentences.append(f"The kept weights are an average over about the last {span:,.0f} steps.")
    if config.minibatch.measures_noise:
        sentences.append("Each epoch measures the gradient noise scale.")
    return sentences
