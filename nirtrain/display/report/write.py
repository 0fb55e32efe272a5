"""Building a report's page, and writing its charts as files."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from nirtrain.config.data import Source
from nirtrain.display.report.charts import Chart
from nirtrain.display.report.comparison import NEEDS_SIZES, comparison_page
from nirtrain.display.report.page import Report
from nirtrain.display.report.single import run_page
from nirtrain.errors import InputError
from nirtrain.jobs.destination import Destination, marked
from nirtrain.jobs.predict.csv import cell
from nirtrain.jobs.report.facts import Subject
from nirtrain.jobs.report.mistakes import examine
from nirtrain.progress import Progress
from nirtrain.runs.trained import load_model

MAKER = b"<!-- nirtrain; the SHA-256 of its CSV is "
LONGEST_NAME = 100
"""The longest name of a chart's file, in bytes of UTF-8. Most disks allow 255."""


def build_report(
    subject: Subject,
    source: Source | None,
    target_score: float | None,
    backend: str,
    threads: int | None,
    progress: Progress,
) -> Report:
    run = subject.only_run
    if not run:
        if source:
            raise InputError("--data scores one run, and a comparison reads no data; name one run")
        return comparison_page(subject, target_score)
    if target_score is not None:
        raise InputError(NEEDS_SIZES)
    run.check()
    examined = []
    notes = []
    try:
        examined = examine(
            load_model(run.folder.path, backend, threads, progress), source, progress
        )
    except InputError as error:
        # A run that has moved away from its data, or has no weights yet, still has its curves.
        if source:
            raise
        notes.append(f"No scores or mistakes: {error}")
        progress.say(notes[-1])
    return run_page(run, examined, notes)


def write_figures(charts: Sequence[Chart], folder: Path, force: bool) -> list[Path]:
    """Write an SVG and a CSV for each chart, and return the paths of the SVGs.

    A CSV has no room to say that nirtrain wrote it, so the SVG beside it holds its checksum.
    """
    files: dict[Destination, bytes] = {}
    drawings = []
    for chart, name in zip(charts, _file_names(charts), strict=True):
        table = _csv(chart)
        files[Destination(folder / f"{name}.csv", force, _matches_its_svg, "--figures")] = table
        drawing = Destination(folder / f"{name}.svg", force, marked(MAKER, 256), "--figures")
        files[drawing] = MAKER + _checksum(table) + b" -->\n" + chart.body.encode()
        drawings.append(drawing.path)
    for destination, content in files.items():
        destination.write(content)
    return drawings


def _file_names(charts: Sequence[Chart]) -> list[str]:
    """Return a different name for each chart, even on a disk that ignores letter case."""
    names: dict[str, str] = {}
    for chart in charts:
        stem = _words_of(chart.title)
        name = stem
        number = 1
        while name.upper() in names:
            number += 1
            name = f"{stem}-{number}"
        names[name.upper()] = name
    return list(names.values())


def _words_of(title: str) -> str:
    """Join a title's letters and digits with hyphens. A target's name may hold anything else.

    Every title begins with nirtrain's own words, so none is a name that Windows reserves.
    """
    without_remark = title.partition(" (")[0]
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", without_remark).casefold())
    start = "-".join(words).encode()[:LONGEST_NAME]
    return start.decode(errors="ignore").rstrip("-")


def _csv(chart: Chart) -> bytes:
    def text(value: str | float) -> str:
        return cell(value) if isinstance(value, str) else repr(value).removesuffix(".0")

    rows = zip(*(column.tolist() for column in chart.columns.values()), strict=True)
    lines = (",".join(map(text, row)) + "\n" for row in (chart.columns, *rows))
    return "".join(lines).encode(errors="backslashreplace")


def _matches_its_svg(table: Path) -> bool:
    drawing = table.with_suffix(".svg")
    return drawing.is_file() and marked(_checksum(table.read_bytes()), 256)(drawing)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
