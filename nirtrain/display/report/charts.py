"""Charts as inline SVG. They hold none of the user's text: the page has the titles and legends."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from nirtrain.jobs.report.critical import Scaling

# Tableau's ten colours, with its grey last.
COLORS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#bcbd22", "#17becf", "#555555"),
)
PALE = "#c4c9d0"
MOST_POINTS = 2000
MOST_MARKED = 12
WIDE_RANGE = 30
"""Values that span more than this factor get a logarithmic axis."""

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nirtrain",
    "font.size": 9,
    "axes.edgecolor": PALE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.labelcolor": "#57606a",
    "xtick.color": "#57606a",
    "ytick.color": "#57606a",
    "xtick.bottom": False,
    "ytick.left": False,
    "grid.color": "#e8ebee",
    "path.simplify_threshold": 0.3,
}

Values = NDArray[np.float64]
Scale = Literal["share", "positive", "rate"]


@dataclass(frozen=True)
class Line:
    """NaN breaks it."""

    x: Values
    y: Values
    color: str
    mark: str
    """Its CSS class, by which a legend or a table row can pick it out."""

    label: str = ""


@dataclass
class Chart:
    title: str
    svg: Markup = field(default_factory=Markup)
    legend: list[Line] = field(default_factory=list)


def line_chart(
    title: str, lines: Sequence[Line], scale: Scale = "positive", along: str = "epoch"
) -> Chart | None:
    """None if there is nothing to draw."""
    if not (lines := [line for line in lines if np.isfinite(line.y).any()]):
        return None
    chart = Chart(title, legend=[line for line in lines if line.label])
    with _drawing(chart, height=2.6) as axes:
        # The first line, which in a sweep is the best, goes on top.
        for line in reversed(lines):
            marker = "o" if np.count_nonzero(np.diff(line.x) > 0) < MOST_MARKED else ""
            marker = marker if line.x[0] else ""
            axes.plot(line.x, line.y, color=line.color, gid=line.mark, marker=marker, markersize=3)
        xs, ys = (np.concatenate([getattr(line, name) for line in lines]) for name in "xy")
        if along not in ("epoch", "threshold") and _is_wide(xs):
            axes.set_xscale("log")
        if scale != "share":
            _fit_heights(axes, ys, np.array([np.nanmax(line.y) for line in lines]), scale)
        _ticks(axes.xaxis, whole=along not in ("seconds", "threshold"))
        _ticks(axes.yaxis, share=scale == "share")
        axes.set_xlabel(along)
        axes.set_ylabel("log scale" * (axes.get_yscale() == "log"))
        axes.grid(axis="y")
    return chart


def scaling_chart(title: str, scaling: Scaling) -> Chart:
    """The measured updates, the fitted curve, and the line that perfect scaling would follow."""
    chart, (sizes, updates) = Chart(title), np.array([*scaling.updates.items()]).T
    critical, fewest = scaling.critical_size, scaling.fewest_updates
    along = np.geomspace(sizes[0], sizes[-1], 50)
    with _drawing(chart, height=2.6) as axes:
        axes.loglog(along, fewest * (1 + critical / along), color=COLORS[0])
        axes.plot(sizes, updates, "o", color=COLORS[0], markersize=4, gid="measured")
        axes.set_ylim(updates.min() / 2, updates.max() * 2)
        axes.plot(along, updates[0] * sizes[0] / along, ":", color=PALE)
        if scaling.is_bracketed:
            axes.axvline(critical, color=COLORS[1], linestyle="--", gid="critical")
            chart.legend = [Line(sizes, updates, COLORS[1], "critical", "critical batch size")]
        _ticks(axes.xaxis)
        _ticks(axes.yaxis)
        axes.set(xlabel="batch size", ylabel="log scale")
        axes.grid(axis="y")
    return chart


def scatter_chart(title: str, true: Values, predicted: Values) -> Chart:
    """Of many samples: the largest errors, and an even selection from the rest."""
    chart, shown = Chart(title), np.arange(len(true))
    if len(true) > MOST_POINTS:
        worst = np.argsort(-np.abs(predicted - true))[: MOST_POINTS // 20]
        shown = np.union1d(worst, np.linspace(0, len(true) - 1, MOST_POINTS, dtype=int))
        chart.title += f" ({len(shown):,} of {len(true):,} samples, with the worst)"
    with _drawing(chart, height=3.2) as axes:
        ends = [true.min(), true.max()]
        axes.plot(ends, ends, color=PALE)
        axes.plot(true[shown], predicted[shown], "o", markersize=3.5, alpha=0.4, markeredgewidth=0)
        _ticks(axes.xaxis)
        _ticks(axes.yaxis)
        axes.set_xlabel("true")
    return chart


def calibration_chart(title: str, bins: Sequence[dict[str, Any]]) -> Chart:
    """On the diagonal, a probability comes true as often as it says."""
    chart = Chart(title)
    said, seen, errors = (
        np.array([each[key] for each in bins], np.float64)
        for key in ("predicted", "observed", "observed_se")
    )
    with _drawing(chart, height=2.6) as axes:
        ends = [min(said.min(), seen.min()), max(said.max(), seen.max())]
        axes.plot(ends, ends, color=PALE)
        axes.vlines(said, seen - errors, seen + errors, COLORS[0], linewidth=1)
        axes.plot(said, seen, "o", color=COLORS[0], markersize=4)
        _ticks(axes.xaxis, share=True)
        _ticks(axes.yaxis, share=True)
        axes.set(xlabel="predicted probability", ylabel="came true")
    return chart


def matrix_chart(title: str, counts: NDArray[np.int64]) -> Chart:
    """For more classes than a table can show: a pixel for each cell, classes numbered from 0."""
    chart, edge = Chart(title), len(counts) - 0.5
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with _drawing(chart, height=3.4) as axes:
        axes.imshow(np.sqrt(shares), "Blues", interpolation="none", extent=(-0.5, edge, edge, -0.5))
        _ticks(axes.xaxis, whole=True)
        _ticks(axes.yaxis, whole=True)
        axes.set(xlabel="predicted class", ylabel="true class")
    return chart


def tick_label(value: float) -> str:
    if value == round(value) and abs(value) < 1e7:
        return f"{round(value):,}"
    if 1e-4 <= abs(value) < 1e7:
        return f"{value:,.8g}"
    return re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{value:.4e}")


def _fit_heights(axes: Axes, ys: Values, peaks: Values, scale: Scale) -> None:
    """Neither a rate that anneals to nothing nor a loss that explodes should flatten the rest."""
    if _is_wide(peaks if scale == "rate" else ys):
        axes.set_yscale("log", nonpositive="mask")
        peaks = np.sort(peaks[peaks > 0])
        least = max(ys[ys > 0].min(), peaks[0] / 100 if scale == "rate" else 0)
        most = min(peaks[-1], np.inf if scale == "rate" else 100 * peaks[(len(peaks) - 1) // 2])
        axes.set_ylim(least / 1.3, most * 1.3)
    elif np.nanmin(ys) == peaks.max() > 0:
        axes.set_ylim(0, 2 * peaks.max())


def _is_wide(values: Values) -> bool:
    positive = values[values > 0]
    return bool(len(positive) and positive.max() > WIDE_RANGE * positive.min())


def _ticks(axis: Axis, whole: bool = False, share: bool = False) -> None:
    """Plain labels: Matplotlib's own for a log axis are typeset, which is slow."""
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))

    def label(value: float, _: int) -> str:
        if whole and value >= 100_000:  # as counts of samples are
            return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k"
        return f"{value * 100:.6g}%" if share else tick_label(value)

    axis.set_major_formatter(FuncFormatter(label))


@contextmanager
def _drawing(chart: Chart, height: float) -> Iterator[Axes]:
    """Margins are fixed, as fitting them means drawing twice; a matplotlibrc has no say."""
    defaults = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"}
    with rc_context(defaults | STYLE):
        figure = Figure(figsize=(3.7, height), frameon=False)
        yield figure.add_axes((0.19, 0.45 / height, 0.77, 1 - 0.55 / height))
        text = io.StringIO()
        anonymous = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(figure).print_svg(text, metadata=anonymous)  # type: ignore[no-untyped-call]
    # Inside a page, a drawing needs no prologue, and ids would recur from chart to chart.
    box, body = re.findall(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', text.getvalue(), re.DOTALL)[0]
    body = re.sub(r"\s*\n\s*", " ", body.replace('<g id="', '<g class="'))
    chart.svg = Markup(f'<svg role="img" {box}>{body}')
