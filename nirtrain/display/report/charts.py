"""Charts as SVG, each with its numbers."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from nirtrain.display.figures import short_name
from nirtrain.jobs.report.critical import Scaling
from nirtrain.metrics.scores import CalibrationBin

# Tableau's ten colours, with its grey last.
COLORS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd"),
    *("#8c564b", "#e377c2", "#bcbd22", "#17becf", "#555555"),
)
PALE = "#c4c9d0"
GREY = "#57606a"
BAND_OPACITY = 0.18
BAND_LABEL = "lowest to highest seed"
MOST_POINTS = 2000
MOST_MARKED = 12
MOST_UNSIMPLIFIED = 500
OUTLYING = 2
"""A compared run whose errors are this many times the median run's does not set the scale."""

KEY = re.compile(r" ?([\w.]+)=")
SIZE = 4.4, 3.2
"""A chart's width and height in inches, without a legend."""

AXES_BOX = 0.19, 0.14, 0.77, 0.83
"""The axes' left edge, bottom edge, width and height, as shares of `SIZE`."""

LEGEND_ROW = 0.125
"""The height of a row of the legend, in inches."""

LEGEND_CHARACTERS = 84
"""The number of characters of the legend that fit across a chart, roughly."""

DEEPEST_RATE = 1000
"""A rate that anneals to 0 is drawn down to its peak divided by this."""

WIDE_RANGE = 30
"""Values that span more than this factor get a logarithmic axis."""

STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nirtrain",
    "font.size": 9,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "lines.linewidth": 1.2,
    "legend.fontsize": 7,
    "legend.title_fontsize": 7,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1,
    "legend.labelspacing": 0.25,
    "legend.edgecolor": "none",
    "grid.color": "#e8ebee",
    "path.simplify_threshold": 0.3,
}

Values = NDArray[np.float64]
Scale = Literal["share", "error", "positive", "rate"]


@dataclass(frozen=True)
class Curve:
    x: Values
    y: Values
    color: str
    mark: str
    """The curve's CSS class, by which a table row can highlight it."""

    label: str = ""
    band: tuple[Values, Values] | None = None
    """The lowest and the highest of several seeds, of which `y` is the mean."""

    is_stepped: bool = False
    """Whether each value holds from the point before."""

    dotted: NDArray[np.bool_] | None = None
    """Whether each point is drawn as a dot, apart from the line."""


@dataclass
class Chart:
    title: str
    columns: dict[str, Any]
    """The numbers that are drawn, as the columns of a table."""

    body: str = ""
    """The SVG element."""

    @property
    def svg(self) -> Markup:
        """The drawing for a page. Its ids become classes, as ids would recur between charts."""
        box, inside = re.findall(r'(viewBox="[^"]*")[^>]*>(.*)', self.body, re.DOTALL)[0]
        inside = re.sub(r"\s*\n\s*", " ", inside.replace('<g id="', '<g class="'))
        return Markup(f'<svg role="img" {box}>{inside}')


def line_chart(
    title: str,
    curves: Sequence[Curve],
    scale: Scale,
    along: str,
    measure: str,
    ticks: Iterable[float] = (),
    are_rivals: bool = False,
    kept: tuple[float, str] | None = None,
) -> Chart | None:
    """Draw `measure` against `along`, or return None if no curve has a point.

    Rivals are runs that are compared, and the worst of them may be left off the scale. `kept` is
    the place on the x axis where the saved weights are from, and the label for it.
    """
    curves = [curve for curve in curves if len(curve.x)]
    if not curves:
        return None
    chart = Chart(title, _table_of(curves, along, measure))
    xs = chart.columns[along]
    ys = chart.columns[measure]
    with drawing(chart, along, measure) as axes:
        # The first curve, which in a sweep is the best, goes on top.
        drawn = [_draw(axes, curve) for curve in reversed(curves)][::-1]
        _fit_heights(axes, curves, scale, are_rivals)
        lengths = np.array([curve.x[-1] for curve in curves])
        if are_rivals and along != "epoch" and _is_wide(lengths, 8):
            low, high = axes.get_ylim()
            first_visible = xs[(low <= ys) & (ys <= high)].min()
            axes.set(xscale="log", xlim=(first_visible / 1.5, xs.max() * 1.3))
        else:
            axes.set_xlim(left=0)
        label_ticks(axes.xaxis, whole=along not in ("seconds", "threshold"))
        label_ticks(axes.yaxis, share=scale == "share", at=ticks)
        axes.grid(axis="y")
        marks: list[tuple[Artist, str]] = []
        if kept:
            place, label = kept
            marks.append((axes.axvline(place, color=GREY, linestyle=":", gid="kept"), label))
        if any(curve.band for curve in curves):
            marks.append((Patch(color=GREY, alpha=BAND_OPACITY, linewidth=0), BAND_LABEL))
        if len(curves) > 1 or marks:
            _legend(axes, drawn, curves, marks, are_rivals=are_rivals)
    return chart


def _table_of(curves: Sequence[Curve], along: str, measure: str) -> dict[str, Any]:
    labels = np.array([curve.label for curve in curves], object)
    columns = {
        "curve": labels.repeat([len(curve.x) for curve in curves]),
        along: np.concatenate([curve.x for curve in curves]),
        measure: np.concatenate([curve.y for curve in curves]),
    }
    if any(curve.band for curve in curves):
        bands = [curve.band or (curve.y, curve.y) for curve in curves]
        columns["lowest"] = np.concatenate([low for low, _ in bands])
        columns["highest"] = np.concatenate([high for _, high in bands])
    return columns


def scaling_chart(title: str, measure: str, scaling: Scaling) -> Chart:
    """Draw the measured updates, the fitted curve, and the line of perfect scaling."""
    sizes, updates = np.array([*scaling.updates.items()]).T
    chart = Chart(title, {"batch size": sizes, "updates": updates})
    with drawing(chart, "batch size", measure) as axes:
        axes.loglog(sizes, updates, "o", color=COLORS[0], label="measured", gid="measured")
        axes.set(xlim=(sizes[0] / 1.5, sizes[-1] * 1.5), ylim=(min(updates) / 2, max(updates) * 2))
        along = np.geomspace(sizes[0], sizes[-1], 50)
        axes.plot(along, updates[0] * sizes[0] / along, ":", color="#555", label="perfect scaling")
        if found := scaling.critical:
            chart.columns["fitted"] = found.updates(sizes)
            axes.plot(along, found.updates(along), color=COLORS[0], label="fitted")
            label = f"critical size: {found}"
            axes.axvline(found.value, color=COLORS[1], linestyle="--", label=label, gid="critical")
            band: dict[str, Any] = {
                "alpha": BAND_OPACITY,
                "linewidth": 0,
                "label": "its 95% interval",
            }
            axes.axvspan(found.low, found.high, color=COLORS[1], **band)
        label_ticks(axes.xaxis, at=sizes)
        label_ticks(axes.yaxis)
        axes.grid(axis="y")
        axes.legend(loc="upper right", framealpha=1, handletextpad=0.8)
    return chart


def scatter_chart(title: str, true: Values, predicted: Values) -> Chart:
    """Draw predictions against true values: of many samples, the worst and a selection."""
    shown = np.arange(len(true))
    if len(true) > MOST_POINTS:
        worst = np.argsort(-np.abs(predicted - true))[: MOST_POINTS // 20]
        shown = np.union1d(worst, np.linspace(0, len(true) - 1, MOST_POINTS, dtype=int))
        title += f" ({len(shown):,} of {len(true):,} samples, with the worst)"
    chart = Chart(title, {"true": true[shown], "predicted": predicted[shown]})
    with drawing(chart, "true", "predicted") as axes:
        ends = [true.min(), true.max()]
        axes.plot(ends, ends, color=PALE)
        axes.plot(true[shown], predicted[shown], "o", markersize=3.5, alpha=0.4, markeredgewidth=0)
        label_ticks(axes.xaxis)
        label_ticks(axes.yaxis)
    return chart


def calibration_chart(title: str, bins: Sequence[CalibrationBin]) -> Chart:
    """Draw how often each predicted probability came true. The diagonal is perfect."""
    said = np.array([each.predicted for each in bins], np.float64)
    seen = np.array([each.observed.value for each in bins], np.float64)
    errors = np.array([each.observed.error for each in bins], np.float64)
    chart = Chart(title, {"predicted": said, "observed": seen, "standard error": errors})
    with drawing(chart, "predicted probability", "observed frequency") as axes:
        ends = [min(said.min(), seen.min()), max(said.max(), seen.max())]
        axes.plot(ends, ends, color=PALE)
        axes.vlines(said, seen - errors, seen + errors, COLORS[0], linewidth=1)
        axes.plot(said, seen, "o", color=COLORS[0], markersize=4)
        label_ticks(axes.xaxis, share=True)
        label_ticks(axes.yaxis, share=True)
    return chart


def matrix_chart(title: str, counts: NDArray[np.int64]) -> Chart:
    """Draw a large confusion matrix with a pixel for each cell, and classes numbered from 0."""
    true, predicted = counts.nonzero()
    edge = len(counts) - 0.5
    chart = Chart(title, {"true": true, "predicted": predicted, "samples": counts[true, predicted]})
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with drawing(chart, "predicted class", "true class") as axes:
        axes.imshow(np.sqrt(shares), "Blues", interpolation="none", extent=(-0.5, edge, edge, -0.5))
        label_ticks(axes.xaxis, whole=True)
        label_ticks(axes.yaxis, whole=True)
    return chart


def tick_label(value: float) -> str:
    if value == round(value) and abs(value) < 1e7:
        return f"{round(value):,}"
    if 1e-4 <= abs(value) < 1e7:
        return f"{value:,.8g}"
    return re.sub(r"\.?0*e\+?(-?)0*", r"e\1", f"{value:.4e}")


def _draw(axes: Axes, curve: Curve) -> Artist:
    x, y = curve.x, curve.y
    look: dict[str, Any] = {"color": curve.color, "gid": curve.mark}
    if curve.band and curve.color != PALE:
        # Matplotlib simplifies a line, but not the outline of a band.
        starts = np.arange(0, len(x), -(-len(x) // MOST_UNSIMPLIFIED))
        edges = (
            np.minimum.reduceat(curve.band[0], starts),
            np.maximum.reduceat(curve.band[1], starts),
        )
        step: Any = "pre" if curve.is_stepped else None
        axes.fill_between(x[starts], *edges, step=step, alpha=BAND_OPACITY, linewidth=0, **look)
    dotted = curve.dotted
    if dotted is not None:
        every = int(dotted.sum()) // MOST_UNSIMPLIFIED + 1
        axes.plot(x[dotted], y[dotted], ".", markersize=3, markevery=every, alpha=0.5, **look)
        x, y = x[~dotted], y[~dotted]
    if curve.is_stepped:
        return axes.step(np.append(0, x), np.append(y[0], y), **look)[0]
    marker = "o" if len(x) <= MOST_MARKED else ""
    return axes.plot(x, y, marker=marker, markersize=3, **look)[0]


def _legend(
    axes: Axes,
    drawn: list[Artist],
    curves: Sequence[Curve],
    marks: list[tuple[Artist, str]],
    *,
    are_rivals: bool,
) -> None:
    """Put the legend below the axes, where it covers no curve.

    Config keys that all the curves' names have go in its title.
    """
    keys = {tuple(KEY.findall(curve.label)) for curve in curves}
    title = ", ".join(*keys) if len(keys) == 1 else ""
    low, high = axes.get_ylim()
    by_color = {}
    for artist, curve in zip(drawn, curves, strict=True):
        name = KEY.sub(", ", curve.label).removeprefix(", ") if title else curve.label
        name = short_name(name.encode(errors="backslashreplace").decode(), 44)
        if are_rivals and not low <= curve.y[-1] <= high:
            name += " (off the scale)"
        by_color[curve.color] = artist, "the others" if curve.color == PALE else name
    entries = [*by_color.values(), *marks]
    artists = [artist for artist, _ in entries]
    names = [f" {name}" for _, name in entries]  # Matplotlib hides a name that starts with `_`
    longest = max(map(len, names))
    columns = min(len(names), max(1, LEGEND_CHARACTERS // (longest + 6)))
    rows = math.ceil(len(names) / columns) + bool(title)
    add_room_below(axes, rows * LEGEND_ROW + LEGEND_ROW)
    axes.figure.legend(
        artists, names, loc="lower center", title=short_name(title, 60), ncols=columns
    )


def add_room_below(axes: Axes, inches: float) -> None:
    """Make the figure taller, and keep the axes at their size."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    width, height = SIZE
    figure.set_size_inches(width, height + inches)
    left, bottom, across, up = AXES_BOX
    taller = height + inches
    axes.set_position((left, (bottom * height + inches) / taller, across, up * height / taller))


def _fit_heights(axes: Axes, curves: Sequence[Curve], scale: Scale, are_rivals: bool) -> None:
    """Choose the y axis, so that a rate near 0 or a collapsed trial does not flatten the rest."""
    ys = np.concatenate([curve.y for curve in curves])
    if are_rivals and scale in ("share", "error"):
        errors = [1 - curve.y if scale == "share" else curve.y for curve in curves]
        # A curve's worst tenth is its start, or a spike.
        worst = np.array([np.quantile(each, 0.9, method="higher") for each in errors])
        limit = worst[worst <= OUTLYING * np.quantile(worst, 0.5, method="lower")].max()
        ys = ys[np.concatenate(errors) <= limit]
    if scale == "rate" and ys.max() > 0:
        peaks = np.array([curve.y.max() for curve in curves])
        least = max(ys[ys > 0].min(), peaks[peaks > 0].min() / DEEPEST_RATE)
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(least / 1.3, ys.max() * 1.3)
    elif scale != "share" and _is_wide(ys):
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(ys[ys > 0].min() / 1.3, ys.max() * 1.3)
    elif margin := 0.06 * np.ptp(ys):
        axes.set_ylim(ys.min() - margin, ys.max() + margin)
    elif scale != "share" and ys[0] > 0:
        axes.set_ylim(0, 2 * ys[0])


def _is_wide(values: Values, factor: float = WIDE_RANGE) -> bool:
    positive = values[values > 0]
    return bool(len(positive) and positive.max() > factor * positive.min())


def label_ticks(
    axis: Axis, whole: bool = False, share: bool = False, at: Iterable[float] = ()
) -> None:
    """Give the axis plain labels, since Matplotlib is slow to typeset those of a log axis.

    `at` are the values to label, if not round ones. A value too near the one before is skipped.
    """
    place = np.log if axis.get_scale() == "log" else np.asarray
    low, high = axis.get_view_interval()
    chosen: list[float] = []
    for value in sorted(at):
        if not chosen or place(value) - place(chosen[-1]) > (place(high) - place(low)) / 11:
            chosen.append(value)
    axis.set_minor_locator(NullLocator())
    if chosen:
        axis.set_major_locator(FixedLocator(chosen))
    elif axis.get_scale() == "log" and high > 10 * low:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
    else:
        bins = 6 if isinstance(axis, XAxis) else 8
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))

    def label(value: float, _: int) -> str:
        if whole and value >= 10_000:  # as counts of samples are
            return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k"
        return f"{value * 100:.6g}%" if share else tick_label(value)

    axis.set_major_formatter(FuncFormatter(label))


@contextmanager
def drawing(chart: Chart, along: str, measure: str) -> Iterator[Axes]:
    """Yield axes to draw on, and then store their SVG in the chart.

    Margins are fixed, as fitting them means drawing twice. The user's matplotlibrc is ignored.
    """
    defaults = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"}
    with rc_context(defaults | STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # a viewer's fonts draw it
        figure = Figure(figsize=SIZE)
        yield figure.add_axes(AXES_BOX, xlabel=along, ylabel=measure)
        text = io.StringIO()
        anonymous = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(figure).print_svg(text, metadata=anonymous)  # type: ignore[no-untyped-call]
    chart.body = text.getvalue()[text.getvalue().index("<svg") :]
