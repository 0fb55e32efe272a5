"""Filling a template."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from nirtrain.display import figures
from nirtrain.display.report.charts import Chart
from nirtrain.printable import printable
from nirtrain.version import __version__

SIGNATURE = b" - nirtrain</title>\n<style>"
"""The mark near the top of every report, by which an existing one is recognized."""


@dataclass(frozen=True)
class Report:
    page: bytes
    charts: list[Chart]
    figures: dict[str, Any]
    """The figures that `--json` prints."""

    finding: str = ""


def render(template: str, **values: Any) -> bytes:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        finalize=_without_controls,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": figures.percent,
        "number": figures.number,
        "duration": figures.duration,
        "counted": figures.counted,
        "dimensions": figures.dimensions,
        "short": figures.short_name,
        "count": "{:,}".format,
        "last_part": _last_part,
    }
    page = environment.get_template(template).render(version=__version__, **values)
    # A file's name need not be valid text.
    return page.encode(errors="backslashreplace")


def _without_controls(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _last_part(place: str) -> str:
    """Return the end of a sample's place, such as `index 5`, `cat.jpg` or `table.csv:12`."""
    return re.split(r"[/\\]|, (?=index \d+$)", place)[-1]
