"""Rich output: results on standard output, messages and progress bars on standard error."""

import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import TextIO

from rich.console import Console, RenderableType
from rich.progress_bar import ProgressBar
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from nirtrain.display.streams import is_terminal, write
from nirtrain.printable import printable, printable_lines

UNLIMITED_WIDTH = 1_000_000


def console_for(stream: TextIO | None) -> Console:
    """Return a console that reads no markup, and in a pipe neither styles nor wraps."""
    return Console(
        file=stream,
        force_terminal=_obeys_ansi(stream),
        legacy_windows=False,
        width=None if is_terminal(stream) else UNLIMITED_WIDTH,
        markup=False,
        emoji=False,
        highlight=False,
    )


def _obeys_ansi(stream: TextIO | None) -> bool:
    """Return whether the stream takes the codes for styles and for redrawing a line."""
    if sys.platform == "win32" and stream:
        from nirtrain import win32

        return win32.enable_ansi(stream)
    return is_terminal(stream)


def render(renderable: RenderableType, stream: TextIO | None) -> str:
    console = console_for(stream)
    segments = (
        segment._replace(text=printable_lines(segment.text))
        for segment in console.render(renderable)
    )
    with console.capture() as capture:
        console.print(Segments(segments))
    return "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())


def show_result(renderable: RenderableType) -> None:
    """Print to standard output. Pass users' text through `printable` first, so that it lines up."""
    write(sys.stdout, render(renderable, sys.stdout))


def show_message(renderable: RenderableType) -> None:
    write(sys.stderr, render(renderable, sys.stderr))


def show_heading(text: str) -> None:
    show_result(Text(text, style="bold", no_wrap=True, overflow="ignore"))


def plain_table(left: Sequence[str], right: Sequence[str]) -> Table:
    """Return a table with these headings: text aligned left, then figures aligned right."""
    table = Table(box=None, pad_edge=False, collapse_padding=True, padding=(0, 2))
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def fits(renderable: RenderableType, stream: TextIO | None) -> bool:
    console = console_for(stream)
    unlimited = console.options.update_width(UNLIMITED_WIDTH)
    return console.measure(renderable, options=unlimited).maximum <= console.width


def can_redraw(stream: TextIO | None) -> bool:
    console = console_for(stream)
    return console.is_terminal and not console.is_dumb_terminal


def progress_line(description: str, done: int, total: int, unit: str, speed: float) -> str:
    left = timedelta(seconds=min(round(max(total - done, 0) / speed), 10**9))
    line = Table.grid(padding=(0, 1))
    for _ in range(3):
        line.add_column(no_wrap=True)
    line.add_row(
        printable(description),
        ProgressBar(total, done, width=24),
        f"{min(done / max(total, 1), 1):4.0%}  {speed:,.0f} {unit}/s  {left} left",
    )
    return render(line, sys.stderr).rstrip("\n")
