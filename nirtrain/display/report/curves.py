"""Charts of runs' scores and schedules."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nirtrain.display.report.charts import COLORS, PALE, Chart, Curve, Scale, Values, line_chart
from nirtrain.display.report.norms import norm_charts
from nirtrain.jobs.report.facts import Entry, RunFacts
from nirtrain.metrics.table import METRICS
from nirtrain.schedules.notes import place

Trace = Callable[[RunFacts], tuple[Values, Values]]

MEASURES: dict[str, tuple[str, Scale]] = {
    "loss": ("loss", "error"),
    **{name: (each.label, "share" if each.is_share else "error") for name, each in METRICS.items()},
}
SPLITS = {"val": "validation", "train": "training"}
COSTS = {"updates": "steps", "samples": "samples", "seconds": "seconds"}
SCHEDULED: dict[str, tuple[str, Scale]] = {
    "lr": ("learning rate", "rate"),
    "batch_size": ("batch size", "positive"),
    "momentum": ("momentum", "positive"),
}
NOISE = "gradient noise scale"
MOST_DRAWN = 100


def color_of(position: int) -> str | None:
    if position >= MOST_DRAWN:
        return None
    return COLORS[position] if position < len(COLORS) else PALE


def run_charts(run: RunFacts) -> list[Chart]:
    along = _clock([run])
    kept = _kept_mark(run, along)
    charts = []
    for key, (name, scale) in MEASURES.items():
        curves = [
            Curve(*_of_scores(f"{split}_{key}", along, run), color, "curve", label)
            for color, (split, label) in zip(COLORS, SPLITS.items(), strict=False)
        ]
        charts.append(line_chart(_title(name), curves, scale, along, name, kept=kept))
    noise = Curve(*_of_scores("noise_scale", along, run), COLORS[1], "curve", NOISE)
    for key, (name, scale) in SCHEDULED.items():
        curves = [Curve(*_of_steps(key, along, run), COLORS[0], "curve", name, is_stepped=True)]
        ticks: set[float] = set()
        if key == "batch_size":
            curves = [replace(curves[0], dotted=_are_short(curves[0].y)), noise]
            ticks = set() if len(noise.x) else _sizes([run])
        charts.append(line_chart(_title(name), curves, scale, along, name, ticks))
    charts += norm_charts(run, along)
    return [chart for chart in charts if chart]


def compared_charts(entries: Sequence[Entry]) -> list[Chart]:
    def curves(trace: Trace, is_stepped: bool = False) -> list[Curve]:
        found = []
        for position, entry in enumerate(entries):
            color = color_of(position)
            if color:
                x, y, band = _over_seeds([trace(run) for run in entry.runs])
                found.append(Curve(x, y, color, f"entry-{position}", entry.name, band, is_stepped))
        return found

    def scores(split: str, key: str, along: str, by: str = "") -> Chart | None:
        label, scale = MEASURES[key]
        name = f"{SPLITS[split]} {label}"
        drawn = curves(partial(_of_scores, f"{split}_{key}", along))
        return line_chart(_title(name) + by, drawn, scale, along, name, are_rivals=True)

    runs = [run for entry in entries[:MOST_DRAWN] for run in entry.runs]
    along = _clock(runs)
    charts = [scores(split, key, along) for key in MEASURES for split in SPLITS]
    other_clocks = [clock for clock in ("epoch", "updates", "samples") if clock != along]
    charts += [scores("train", "loss", clock, f" by {clock}") for clock in other_clocks]
    for key in "accuracy", "rmse", "mase":
        charts += [scores("val", key, cost, f" by {cost}") for cost in COSTS if cost != along]
    for key, (name, scale) in SCHEDULED.items():
        drawn = curves(partial(_of_full_steps, key, along), is_stepped=True)
        ticks = _sizes(runs) if key == "batch_size" else ()
        charts.append(line_chart(_title(name), drawn, scale, along, name, ticks))
    drawn = curves(partial(_of_scores, "noise_scale", along))
    charts.append(line_chart(_title(NOISE), drawn, "positive", along, NOISE))
    return [chart for chart in charts if chart]


def _kept_mark(run: RunFacts, along: str) -> tuple[float, str] | None:
    """Return where on the x axis the saved weights are from, if the run chose the best."""
    line = run.kept_line
    if not line or run.config.keep != "best" or run.record.state != "finished":
        return None
    position = line["epoch"] if along == "epoch" else line["step"]
    return position, f"kept: {place(line, run.config)}"


def _title(name: str) -> str:
    return name[0].upper() + name[1:]


def _clock(runs: Sequence[RunFacts]) -> str:
    """Return the usual x axis of these runs' charts."""
    counts_steps = any(run.config.steps or run.config.validate_every for run in runs)
    return "updates" if counts_steps else "epoch"


def _sizes(runs: Sequence[RunFacts]) -> set[float]:
    keys = "batch_size", "batch_size_end"
    return {line[key] for run in runs for line in run.history for key in keys if line.get(key)}


def _of_scores(key: str, along: str, run: RunFacts) -> tuple[Values, Values]:
    """Return a score at each validation, and where on the x axis that was."""
    scores = run.column(key)
    if along != "epoch":
        return without_nans(run.column(COSTS[along]).cumsum(), scores)
    if not run.config.validate_every:
        return without_nans(run.column("epoch"), scores)
    # An epoch then gets the mean, by samples, of the rows of scores that end in it.
    epochs, owners = np.unique(run.column("epoch"), return_inverse=True)
    samples = run.column("samples")
    means = np.bincount(owners, scores * samples) / np.bincount(owners, samples)
    return without_nans(epochs, means)


def _of_steps(key: str, along: str, run: RunFacts) -> tuple[Values, Values]:
    """Return each step's value, placed at the step's end."""
    x = np.arange(1.0, len(run.steps) + 1)
    if along == "epoch":
        samples = np.append(0, run.steps["batch_size"].cumsum(dtype=np.float64))
        ends = samples[np.append(0, run.column("step")).astype(int)]
        x = np.interp(samples[1:], ends, np.arange(len(ends)))
    return without_nans(x, run.steps[key].astype(np.float64))


def _of_full_steps(key: str, along: str, run: RunFacts) -> tuple[Values, Values]:
    x, y = _of_steps(key, along, run)
    return without_nans(x, np.where(_are_short(y), np.nan, y)) if key == "batch_size" else (x, y)


def _are_short(sizes: Values) -> NDArray[np.bool_]:
    """Return which batches are an epoch's short last ones, with larger ones on both sides."""
    around = np.concatenate([[0, 0], sizes, [np.inf, np.inf]])
    pairs = np.maximum(around[:-1], around[1:])
    return np.asarray(sizes < np.minimum(pairs[:-3], pairs[3:]))


def without_nans(x: Values, y: Values) -> tuple[Values, Values]:
    return x[~np.isnan(y)], y[~np.isnan(y)]


def _over_seeds(
    traces: list[tuple[Values, Values]],
) -> tuple[Values, Values, tuple[Values, Values] | None]:
    """Return the seeds' mean and range, at the points of the seed that ends first."""
    traces = [trace for trace in traces if len(trace[0])]
    x, y = min(traces, key=lambda trace: trace[0][-1], default=(np.zeros(0), np.zeros(0)))
    seeds = np.array([np.interp(x, *trace) for trace in traces])
    if (seeds == y).all():
        return x, y, None
    return x, seeds.mean(axis=0), (seeds.min(axis=0), seeds.max(axis=0))
