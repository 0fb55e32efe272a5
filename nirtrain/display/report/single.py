"""The page of one run."""

import base64
import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nirtrain.config.load import dump_config
from nirtrain.data.schema import Schema
from nirtrain.display.figures import counted, duration
from nirtrain.display.importance import bars
from nirtrain.display.report.charts import (
    COLORS,
    Chart,
    Curve,
    calibration_chart,
    line_chart,
    matrix_chart,
    scatter_chart,
)
from nirtrain.display.report.curves import run_charts, without_nans
from nirtrain.display.report.page import Report, render
from nirtrain.display.report.series import series_chart
from nirtrain.display.score_text import remarks, totals
from nirtrain.display.scores import MOST_CLASSES_IN_MATRIX, commonest_mistakes
from nirtrain.jobs.report.facts import RunFacts
from nirtrain.jobs.report.mistakes import Examined
from nirtrain.metrics.scores import Details
from nirtrain.metrics.to_json import Json, scores_json, target_json
from nirtrain.nn.loss import choose_loss
from nirtrain.nn.network import Network

LARGEST_THUMBNAIL = 128


def run_page(run: RunFacts, examined: list[Examined], notes: list[str]) -> Report:
    record = run.record
    schema = record.schema
    history = run.history
    with run.loaded.locating():
        problem = choose_loss(run.config.loss, schema.problem())
        network = Network(run.config.model, problem)
    facts = [
        counted(network.parameter_count, "parameter"),
        counted(history[-1]["epoch"] if history else 0, "epoch"),
        counted(len(run.steps), "update"),
        f"{duration(sum(line['seconds'] for line in history))} on the {record.backend} back end",
    ]
    notes = [*run.loaded.notes, *notes]
    if record.state != "finished":
        notes = [record.failure or f"Unfinished: {record.epochs:,} epochs are planned.", *notes]
        if record.finish:
            notes.insert(
                1, f"The scores are of the finished model, from epoch {record.kept_epoch}."
            )
    results = [_results(each, schema) for each in examined]
    charts = run_charts(run)
    for each in examined:
        charts += _decision_charts(each.scores.details, _title_suffix(each))
    page = render(
        "run.html",
        title=run.folder.path.resolve().name,
        facts=facts,
        notes=notes,
        charts=charts,
        layers=network.layers,
        config=dump_config(run.config).splitlines(),
        results=results,
    )
    figures = {"kept": run.kept_line or None, "scores": _scores_json(examined)}
    for result in results:
        charts += filter(None, [result["overview"], *result["series"]])
    return Report(page, charts, figures)


def _scores_json(examined: list[Examined]) -> Json | None:
    if not examined:
        return None
    found = scores_json(examined[0].run)
    return dict(found["targets"]) if examined[0].run.has_several_targets else found


def _title_suffix(examined: Examined) -> str:
    return f": {examined.scores.name}" if examined.run.has_several_targets else ""


def _results(examined: Examined, schema: Schema) -> dict[str, Any]:
    """Return what the page's template shows of one target."""
    details = examined.scores.details
    suffix = _title_suffix(examined)
    matrix = details.confusion.matrix if details.confusion else None
    chart = None
    commonest = []
    if not details.classes:
        chart = scatter_chart(f"Predicted against true{suffix}", examined.true, examined.predicted)
    elif matrix and len(matrix) > MOST_CLASSES_IN_MATRIX:
        chart = matrix_chart(f"Confusion matrix{suffix}", np.array(matrix))
        commonest = commonest_mistakes(details)
    spread = float(np.std(examined.true))
    return {
        "target": examined.scores.name if examined.run.has_several_targets else "",
        "label": examined.scores.name,
        "scores": target_json(examined.run, examined.scores),
        "totals": totals(examined.scores),
        "remarks": remarks(examined.run, examined.scores),
        "explained": examined.explained,
        "bars": bars(examined.explained) if examined.explained else [],
        "overview": chart,
        "series": [series_chart(each, examined.scores.name) for each in examined.series],
        "commonest": commonest,
        "mistakes": examined.mistakes,
        "decimals": max(0, 3 - math.floor(math.log10(spread or 1))),
        "pictures": [_picture(m.image, schema) for m in examined.mistakes if m.image is not None],
    }


def _decision_charts(details: Details, suffix: str) -> list[Chart]:
    charts: list[Chart | None] = []
    if details.reliability:
        whose = "predicted" if details.positive_class is None else "positive"
        title = f"Calibration of the {whose} class{suffix}"
        charts.append(calibration_chart(title, details.reliability.bins))
    if details.thresholds:
        x = np.array([row.threshold for row in details.thresholds])
        precision = np.array([row.rates.precision for row in details.thresholds], np.float64)
        recall = np.array([row.rates.recall for row in details.thresholds], np.float64)
        curves = [
            Curve(*without_nans(x, precision), COLORS[0], "curve", "precision"),
            Curve(*without_nans(x, recall), COLORS[1], "curve", "recall"),
        ]
        title = f"Precision and recall by threshold{suffix}"
        charts.append(line_chart(title, curves, "share", "threshold", "share"))
    return [chart for chart in charts if chart]


def _picture(image: NDArray[Any], schema: Schema) -> str:
    """Return an image as a PNG in a data URL. It shows the first three channels, or the first."""
    tensor = schema.tensor
    assert tensor
    is_8_bit = tensor.dtype == "uint8" and tensor.high > 127
    low, high = (0.0, 255.0) if is_8_bit else (tensor.low, tensor.high)
    shown = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    shares = np.clip((shown.astype(np.float64) - low) / (high - low or 1), 0, 1)
    picture = Image.fromarray(np.rint(shares * 255).astype(np.uint8))
    picture.thumbnail((LARGEST_THUMBNAIL, LARGEST_THUMBNAIL))
    file = io.BytesIO()
    picture.save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
