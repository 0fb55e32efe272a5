"""The page of one run."""

import base64
import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nirtrain.config.load import dump_config
from nirtrain.data.preprocessing import Preprocessing
from nirtrain.display.figures import counted, duration
from nirtrain.display.report.charts import matrix_chart, scatter_chart
from nirtrain.display.report.curves import run_charts
from nirtrain.display.report.page import render
from nirtrain.display.scores import MOST_CLASSES_IN_MATRIX, commonest_mistakes, totals
from nirtrain.jobs.report.facts import RunFacts
from nirtrain.jobs.report.mistakes import Examined
from nirtrain.nn.loss import choose_loss
from nirtrain.nn.network import Network

LARGEST_THUMBNAIL = 128


def run_page(run: RunFacts, examined: Examined | None, notes: list[str]) -> bytes:
    record, known, history = run.record, run.record.preprocessing, run.history
    with run.loaded.locating():
        _, problem = choose_loss(run.config.loss, known.problem())
        network = Network(run.config.model, known.shape, problem.outputs)
    facts = [
        counted(network.parameter_count, "parameter"),
        counted(len(history), "epoch"),
        counted(sum(line["steps"] for line in history), "update"),
        f"{duration(sum(line['seconds'] for line in history))} on {record.backend}",
    ]
    notes = [*run.loaded.notes, *notes]
    if record.state != "finished":
        notes = [record.failure or f"Unfinished: it is to run {record.epochs:,} epochs.", *notes]
    return render(
        "run.html",
        title=run.folder.path.resolve().name,
        facts=facts,
        notes=notes,
        charts=run_charts(history),
        layers=network.layers,
        config=dump_config(run.config).splitlines(),
        known=known,
        **(_results(examined, known) if examined else {"scores": None}),
    )


def _results(examined: Examined, known: Preprocessing) -> dict[str, Any]:
    scores, mistakes = examined.scores, examined.mistakes
    chart, commonest = None, []
    if known.classes is None:
        chart = scatter_chart("Predicted against true", examined.true, examined.predicted)
    elif scores["confusion"] and len(known.classes) > MOST_CLASSES_IN_MATRIX:
        chart = matrix_chart("Confusion matrix", np.array(scores["confusion"]))
        commonest = commonest_mistakes(scores)
    return {
        "scores": scores,
        "totals": totals(scores),
        "overview": chart,
        "commonest": commonest,
        "mistakes": mistakes,
        "decimals": max(0, 3 - math.floor(math.log10(scores.get("baseline_rmse") or 1))),
        "pictures": [_picture(m.image, known) for m in mistakes if m.image is not None],
    }


def _picture(image: NDArray[Any], known: Preprocessing) -> str:
    """A PNG in a data URL. Of other than three channels it shows the first three, or the first."""
    low, high = (
        (0.0, 255.0) if known.dtype == "uint8" and known.high > 127 else (known.low, known.high)
    )
    shown = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    shares = np.clip((shown.astype(np.float64) - low) / (high - low or 1), 0, 1)
    picture = Image.fromarray(np.rint(shares * 255).astype(np.uint8))
    picture.thumbnail((LARGEST_THUMBNAIL, LARGEST_THUMBNAIL))
    file = io.BytesIO()
    picture.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
