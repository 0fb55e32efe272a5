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
from nirtrain.display.report.curves import run_charts, without_gaps
from nirtrain.display.report.page import Report, render
from nirtrain.display.scores import MOST_CLASSES_IN_MATRIX, commonest_mistakes, remarks, totals
from nirtrain.jobs.report.facts import RunFacts
from nirtrain.jobs.report.mistakes import Examined
from nirtrain.nn.loss import choose_loss
from nirtrain.nn.network import Network
from nirtrain.scoring.metrics import Scores

LARGEST_THUMBNAIL = 128


def run_page(run: RunFacts, examined: dict[str, Examined], notes: list[str]) -> Report:
    record, schema, history = run.record, run.record.schema, run.history
    with run.loaded.locating():
        problem = choose_loss(run.config.loss, schema.problem())
        network = Network(run.config.model, problem)
    facts = [
        counted(network.parameter_count, "parameter"),
        counted(history[-1]["epoch"] if history else 0, "epoch"),
        counted(len(run.steps), "update"),
        f"{duration(sum(line['seconds'] for line in history))} on {record.backend}",
    ]
    notes = [*run.loaded.notes, *notes]
    if record.state != "finished":
        notes = [record.failure or f"Unfinished: it is to run {record.epochs:,} epochs.", *notes]
        if record.finish:
            notes.insert(
                1, f"The scores are of the finished model, from epoch {record.kept_epoch}."
            )
    results: list[dict[str, Any]] = [
        {"target": name, "label": name or schema.target.source} | _results(own, schema, name)
        for name, own in examined.items()
    ]
    charts = run_charts(run)
    charts += [x for name, own in examined.items() for x in _decision_charts(own.scores, name)]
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
    scores = {name: own.scores for name, own in examined.items()}
    figures = {"kept": run.kept_line or None, "scores": scores.get("", scores or None)}
    return Report(
        page, charts + [each["overview"] for each in results if each["overview"]], figures
    )


def _results(examined: Examined, schema: Schema, target: str) -> dict[str, Any]:
    scores, mistakes = examined.scores, examined.mistakes
    chart, commonest = None, []
    of = f": {target}" if target else ""
    if scores["task"] == "regression":
        chart = scatter_chart(f"Predicted against true{of}", examined.true, examined.predicted)
    elif scores["confusion"] and len(scores["classes"]) > MOST_CLASSES_IN_MATRIX:
        chart = matrix_chart(f"Confusion matrix{of}", np.array(scores["confusion"]))
        commonest = commonest_mistakes(scores)
    return {
        "scores": scores,
        "totals": totals(scores),
        "remarks": remarks(scores),
        "explained": examined.explained,
        "bars": bars(examined.explained) if examined.explained else [],
        "overview": chart,
        "commonest": commonest,
        "mistakes": mistakes,
        "decimals": max(0, 3 - math.floor(math.log10(scores.get("baseline_rmse") or 1))),
        "pictures": [_picture(m.image, schema) for m in mistakes if m.image is not None],
    }


def _decision_charts(scores: Scores, target: str) -> list[Chart]:
    charts: list[Chart | None] = []
    of = target and f": {target}"
    if bins := scores.get("calibration"):
        whose = "positive" if "positive_class" in scores else "predicted"
        charts.append(calibration_chart(f"Calibration of the {whose} class{of}", bins))
    if rows := scores.get("thresholds"):
        x, *ys = (
            np.array([row[key] for row in rows], np.float64)
            for key in ("threshold", "precision", "recall")
        )
        each = zip(ys, COLORS, ("precision", "recall"), strict=False)
        curves = [Curve(*without_gaps(x, y), color, "curve", label) for y, color, label in each]
        charts.append(line_chart(f"Along the threshold{of}", curves, "share", "threshold", "share"))
    return [chart for chart in charts if chart]


def _picture(image: NDArray[Any], schema: Schema) -> str:
    """A PNG in a data URL. Of other than three channels it shows the first three, or the first."""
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
