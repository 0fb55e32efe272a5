"""The chart of one series with its forecasts."""

from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import NDArray

from nirtrain.display.figures import number, short_name
from nirtrain.display.report.charts import (
    BAND_OPACITY,
    COLORS,
    GREY,
    LEGEND_ROW,
    Chart,
    add_room_below,
    drawing,
    label_ticks,
)
from nirtrain.jobs.report.series import DrawnSeries, Path


def series_chart(series: DrawnSeries, target: str) -> Chart:
    remarks = [] if series.mase is None else [f"MASE {number(series.mase)}"]
    if series.is_among_worst:
        remarks.append("among the worst")
    # The figure's file is named after the title, without the part in brackets.
    title = f"Forecast of {short_name(series.name, 40)}"
    if remarks:
        title += f" ({', '.join(remarks)})"
    chart = Chart(title, _table_of(series))
    with drawing(chart, "", short_name(target.encode(errors="backslashreplace").decode())) as axes:
        [actual] = axes.plot(_as_dates(series.dates), series.values, color=GREY, gid="actual")
        lines: dict[str, Any] = {"actual": actual}
        for path in series.paths:
            dates = _as_dates(path.dates)
            look: dict[str, Any] = {"color": COLORS[path.is_future], "gid": "forecast"}
            marker = "o" if len(dates) == 1 else ""
            [lines[_label(path)]] = axes.plot(dates, path.predicted, marker=marker, **look)
            if path.quantiles is not None:
                edges = path.quantiles[:, 0], path.quantiles[:, -1]
                axes.fill_between(dates, *edges, alpha=BAND_OPACITY, linewidth=0, **look)
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        label_ticks(axes.yaxis)
        axes.grid(axis="y")
        add_room_below(axes, LEGEND_ROW)
        axes.figure.legend(lines.values(), lines.keys(), loc="lower center", ncols=len(lines))
    return chart


def _label(path: Path) -> str:
    return "forecast" if path.is_future else "scored forecast"


def _table_of(series: DrawnSeries) -> dict[str, Any]:
    curves = [Path(series.dates, series.values, None), *series.paths]
    labels = np.array(["actual", *map(_label, series.paths)], object)
    bands = [np.c_[path.predicted] if path.quantiles is None else path.quantiles for path in curves]
    return {
        "curve": labels.repeat([len(path.dates) for path in curves]),
        "date": _as_dates(np.concatenate([path.dates for path in curves]))
        .astype(str)
        .astype(object),
        "value": np.concatenate([path.predicted for path in curves]),
        "lowest": np.concatenate([band[:, 0] for band in bands]),
        "highest": np.concatenate([band[:, -1] for band in bands]),
    }


def _as_dates(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    return seconds.astype(np.int64).astype("datetime64[s]")
