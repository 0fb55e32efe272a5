"""One line in the right shape for each part of the config that is easy to get wrong."""

from nirtrain.errors import Key

STEP = "schedule: {type: step, every: 3, factor: 2}"
EXPLICIT = "schedule: {type: explicit, steps: [{after_epoch: 2, size: 64}]}"
MINIBATCH = f"minibatch: {{size: 32, {STEP}}}"
RATE = "lr: {base: 0.1, schedule: cosine}"
DROP = "schedule: {type: drop, every: 3, factor: 10}"
LAYERS = "layers: [{type: dense, units: 64}, relu, dense]"

# By the key's path without list positions, and then the section's type if that matters.
EXAMPLES = {
    "data": "data: {train: table.csv, target: price}",
    "model": f"model: {{{LAYERS}}}",
    "model.layers": LAYERS,
    "model.layers conv": "{type: conv, filters: 16, kernel: 3}",
    "model.layers residual": "{type: residual, layers: [{type: dense, units: 64}, relu]}",
    "optimizer": "optimizer: {type: sgd, momentum: 0.9}",
    "lr": RATE,
    "lr.base": RATE,
    "lr.schedule": "schedule: {type: cosine, target_factor: 100}",
    "lr.schedule drop": DROP,
    "lr.schedule.after_epochs": "after_epochs: [30, 60]",
    "minibatch": MINIBATCH,
    "minibatch.size": MINIBATCH,
    "minibatch.schedule": EXPLICIT,
    "minibatch.schedule step": STEP,
    "minibatch.schedule explicit": EXPLICIT,
    "minibatch.schedule.steps": "steps: [{after_epoch: 2, size: 64}, {after_epoch: 4, lr: 0.2}]",
    "early_stopping": "early_stopping: {patience: 5}",
}


def example_of(key: Key, section_type: str | None = None) -> str | None:
    """Return a line that is valid at `key`, for a section of this type if one is given."""
    path = ".".join(part for part in key if isinstance(part, str))
    return EXAMPLES.get(f"{path} {section_type}" if section_type else path)
