"""The page of several runs, or of a sweep."""

import json
from dataclasses import dataclass
from typing import Any

from nirtrain.display.figures import NOTHING, counted, duration, number
from nirtrain.display.report.charts import scaling_chart
from nirtrain.display.report.curves import MOST_DRAWN, color_of, compared_charts
from nirtrain.display.report.page import Report, render
from nirtrain.display.score_text import figure_text
from nirtrain.errors import InputError
from nirtrain.jobs.report.critical import batch_scaling
from nirtrain.jobs.report.facts import Entry, RunFacts, Subject, differing_settings
from nirtrain.jobs.sweep.ranking import Ranking, Row
from nirtrain.metrics.table import METRICS

NEEDS_SIZES = (
    "--target-score is for the critical batch size, which needs validated runs of one model and "
    "data set at fixed sizes; make them with `nirtrain sweep --vary minibatch.size=32,256,2048`"
)
SCORES = {
    **{f"val_{name}": (f"validation {m.label}", figure_text(name)) for name, m in METRICS.items()},
    "val_loss": ("validation loss", number),
}


@dataclass(frozen=True)
class TableRow:
    name: str
    color: str | None
    figures: dict[str, str]
    settings: dict[str, str]


def comparison_page(subject: Subject, target_score: float | None) -> Report:
    entries = subject.entries
    ranking = subject.ranking
    firsts = [entry.runs[0] for entry in entries if entry.runs]
    differing = differing_settings([run.config for run in firsts])
    settings = iter(zip(*differing.values(), strict=True))
    figures = _ranked(entries, ranking) if ranking else _measured(firsts)
    rows = []
    for position, entry in enumerate(entries):
        values = next(settings, ()) if entry.runs else [None] * len(differing)
        shown = dict(zip(differing, map(_setting, values), strict=True))
        rows.append(TableRow(entry.name, color_of(position), figures[position], shown))

    notes = [
        f"{row.label}: {row.invalid}" for row in (ranking.rows if ranking else ()) if row.invalid
    ]
    if len({run.record.fingerprints.get("validation") for run in firsts} - {None}) > 1:
        notes.append("These runs differ in their validation data, or in how it was encoded.")
    if len(entries) > MOST_DRAWN:
        notes.append(f"The charts show the first {MOST_DRAWN} rows.")
    charts = compared_charts(entries)
    remark = ""
    critical = None
    scaling = batch_scaling([run for entry in entries for run in entry.runs], target_score)
    if scaling:
        name, text = SCORES[scaling.metric]
        goal = f"{text(scaling.score)} {name}"
        found = scaling.critical
        if scaling.updates:
            charts.insert(0, scaling_chart("Critical batch size", f"updates to {goal}", scaling))
        answer = f"is {found}, a 95% interval" if found else "cannot be estimated from these runs"
        remark = " ".join([f"The critical batch size at {goal} {answer}.", *scaling.advice])
        critical = {key: getattr(found, key, None) for key in ("value", "low", "high")}
        critical |= {key: getattr(scaling, key) for key in ("metric", "score", "updates", "advice")}
    elif target_score is not None:
        raise InputError(NEEDS_SIZES)
    runs = counted(sum(len(entry.runs) for entry in entries), "run")
    page = render(
        "comparison.html",
        title=subject.folder.resolve().name if subject.folder else f"{runs} compared",
        facts=[f"A sweep of {counted(len(entries), 'setting')}", runs] if ranking else [runs],
        notes=notes,
        ranking=ranking,
        rows=rows,
        charts=charts,
        remark=remark,
    )
    listed = [
        {
            "name": entry.name,
            "runs": [
                {"run": str(run.folder.path), "kept": run.kept_line or None} for run in entry.runs
            ],
        }
        for entry in entries
    ]
    return Report(page, charts, {"rows": listed, "critical_batch_size": critical}, remark)


def _measured(runs: list[RunFacts]) -> list[dict[str, str]]:
    lines = [run.kept_line for run in runs]
    clock = "step" if any(run.config.validate_every for run in runs) else "epoch"
    keys = [key for key in SCORES if any(line.get(key) is not None for line in lines)]
    return [
        {"state": run.record.state, f"at {clock}": str(line.get(clock, NOTHING))}
        | {SCORES[key][0]: SCORES[key][1](line.get(key)) for key in keys}
        | _effort([run])
        for run, line in zip(runs, lines, strict=True)
    ]


def _ranked(entries: list[Entry], ranking: Ranking) -> list[dict[str, str]]:
    heading, text = SCORES[ranking.metric]
    named = len({row.config for row in ranking.rows}) > 1
    tested = any(row.test_mean is not None for row in ranking.rows)
    marked = sum(row.tied for row in ranking.rows) > 1

    def score(row: Row) -> dict[str, str]:
        if row.invalid or row.diverged:
            failure = (
                "invalid" if row.invalid else f"{len(row.diverged)} of {len(row.runs)} diverged"
            )
            return {heading: failure, "+/-": NOTHING}
        mark = "* " if marked and row.tied else ""
        return {heading: mark + text(row.mean), "+/-": text(row.error)}

    return [
        ({"config": row.config} if named else {})
        | score(row)
        | ({heading.replace("validation", "test"): text(row.test_mean)} if tested else {})
        | _effort(entry.runs)
        | {"run": row.runs[0].folder if row.runs else NOTHING}
        for row, entry in zip(ranking.rows, entries, strict=True)
    ]


def _effort(runs: list[RunFacts]) -> dict[str, str]:
    """Return the cells for the updates and the time, as means over the runs."""
    lines = [line for run in runs for line in run.history]
    if not lines:
        return {"updates": NOTHING, "time": NOTHING}
    steps, seconds = (sum(line[key] for line in lines) / len(runs) for key in ("steps", "seconds"))
    return {"updates": f"{steps:,.0f}", "time": duration(seconds)}


def _setting(value: Any) -> str:
    """Return a setting as flow-style YAML would show it, but with a section's type in front."""
    if isinstance(value, dict):
        rest = ", ".join(f"{key}: {_setting(v)}" for key, v in value.items() if key != "type")
        return f"{value.get('type', '')} {{{rest}}}".removesuffix(" {}").strip()
    if isinstance(value, list):
        return f"[{', '.join(map(_setting, value))}]"
    if value is None:
        return NOTHING
    return value if isinstance(value, str) else json.dumps(value)
