"""The recipe for photographs: a frozen backbone, and a linear head on its features."""

import statistics
from dataclasses import dataclass

from nirtrain.backends.threads import available_cores
from nirtrain.config.data import DataConfig
from nirtrain.data.read.table import Table
from nirtrain.jobs.init.recipe import Line, Recipe

SMALLEST_SIDE = 96
"""Smaller pictures are learnt quickly from scratch, and a backbone would see mostly blur."""

BATCH = 32
STEPS = 1000
FEWEST_EPOCHS = 10
MOST_EPOCHS = 100
MOST_FOLDS = 5

INT8: Line = "precision: int8", "faster features for training; the saved model is float32"
"""The int8 setting suits all of `CHOICES`. Check a new one with `benchmarks.speed.precision`."""


@dataclass(frozen=True)
class Choice:
    name: str
    side: int
    most_pictures: float
    """The most pictures for which training takes only a few minutes on two cores."""

    megabytes: int
    pace: float
    """Pictures a second on each core, in int8, at a side of 224."""


DINOV2 = "facebook/dinov2-small"
CHOICES = (
    Choice(DINOV2, 224, 5_000, 88, 25),
    Choice(DINOV2, 168, 15_000, 88, 25),
    Choice("timm/mobilenetv3_large_100.ra_in1k", 224, float("inf"), 22, 400),
)


def choose_backbone(table: Table, data: DataConfig) -> Choice | None:
    """Return the backbone for a set of photographs, or None.

    Small pictures get none. Neither does a config whose `normalize` a backbone cannot use.
    """
    if table.tensor is None or data.normalize not in (None, "scale"):
        return None
    frame = table.frame([table.tensor])
    if frame.columns[0].holds != "pictures":
        return None

    from nirtrain.data.kinds.picture import paths_in
    from nirtrain.data.read.picture import size_of

    files = paths_in(frame.take(slice(None, None, len(frame) // 32 + 1)))
    side = statistics.median(min(size_of(file)) for file in files)
    if min([side, *(data.size or ())]) < SMALLEST_SIDE:
        return None
    return next(choice for choice in CHOICES if len(frame) <= choice.most_pictures)


def reading_for(choice: Choice, data: DataConfig) -> DataConfig:
    form = {"size": data.size or [choice.side] * 2, "color": data.color or "rgb"}
    return data.model_copy(update=form)


def photograph_recipe(choice: Choice, samples: int, classifies: bool) -> Recipe:
    other = CHOICES[-1] if choice.name == DINOV2 else CHOICES[0]
    trade = "faster, and less accurate" if other.pace > choice.pace else "slower, and more accurate"
    times = max(other.pace / choice.pace, choice.pace / other.pace)
    model = [
        (f"pretrained: {choice.name}", ""),
        (f"# pretrained: {other.name}", f"about {times:.0f} times {trade}"),
        ("freeze: true", "false fine-tunes it too, far more slowly: try 5 epochs"),
        ("init: {type: normal, std: 0.001}", "for the layers below, not the backbone"),
    ]
    training = [
        ("optimizer: adamw", ""),
        ("lr: {base: 0.0015, schedule: cosine}", ""),
        (f"minibatch: {BATCH}", ""),
        INT8,
    ]
    epochs = min(max(5 * round(STEPS * BATCH / samples / 5), FEWEST_EPOCHS), MOST_EPOCHS)
    dropout = f"{{type: dropout, rate: {0.5 if classifies else 0.2}}}"
    # Backbones' features differ in scale twentyfold. Once they are normalized, one rate suits all.
    return Recipe(epochs, [], ["layer_norm", dropout], training, model)


def forecast(choice: Choice, shape: tuple[int, int, int], pictures: int) -> str:
    seconds = 3 + pictures * shape[0] * shape[1] / 224**2 / choice.pace / available_cores()
    time = f"{max(round(seconds, -1), 5):.0f} seconds"
    if seconds > 90:
        time = f"{seconds / 60:.0f} minutes"
    return (
        f"train will download {choice.name} from Hugging Face once ({choice.megabytes} MB, "
        f"Apache-2.0), and should then take about {time}; --from-scratch needs no download"
    )
