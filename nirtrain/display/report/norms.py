"""Charts of the norms that `measure_norms` records."""

import numpy as np

from nirtrain.display.report.charts import COLORS, PALE, Chart, Curve, Values, line_chart
from nirtrain.jobs.report.facts import RunFacts
from nirtrain.training.norms import MEASURES


def norm_charts(run: RunFacts, along: str) -> list[Chart | None]:
    """Return a chart for each measure, with a curve for each parameter.

    The parameters whose gradients were ever largest get the colours, and the others are pale.
    """
    lines = [line for line in run.history if line.get("norms")]
    if not lines:
        return []
    x = np.array([line["epoch" if along == "epoch" else "step"] for line in lines], np.float64)
    names = [name for name in lines[0]["norms"] if all(name in line["norms"] for line in lines)]

    def series(name: str, measure: str) -> Values:
        return np.array([line["norms"][name][measure] for line in lines])

    largest = sorted(names, key=lambda name: -series(name, "gradient").max())[: len(COLORS)]
    colors = dict(zip((name for name in names if name in largest), COLORS, strict=False))
    charts = []
    for measure in MEASURES:
        curves = [
            Curve(x, series(name, measure), colors.get(name, PALE), "curve", name)
            for name in sorted(names, key=lambda name: name not in colors)  # the first lie on top
        ]
        title = f"{measure} norm"
        charts.append(line_chart(title.capitalize(), curves, "positive", along, title))
    return charts
