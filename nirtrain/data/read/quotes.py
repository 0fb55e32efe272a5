"""Quote marks that are part of a cell's text, in files whose writer quoted nothing.

Tab-separated files are often written so, as no text holds a tab. A message that begins with a
quote mark would then swallow every line up to the next one.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache

RARE_DELIMITERS = ("\t", "|")
"""Delimiters that text seldom holds, so files may have no quoting. Others follow RFC 4180."""


@cache
def _stray_cell(delimiter: str) -> re.Pattern[str]:
    """Match a cell that begins with a quote mark, and is not a whole quoted cell on one line."""
    ends = rf"{re.escape(delimiter)}\r\n"
    at_the_start = rf'(?<![^{ends}]")'
    whole_quoted_cell = rf'(?:[^"{ends}]++|"")*+" *(?![^{ends}])'
    return re.compile(rf'"{at_the_start}(?!{whole_quoted_cell})[^{ends}]*')


def has_stray_quotes(text: str, delimiter: str) -> bool:
    if delimiter not in RARE_DELIMITERS or '"' not in text:
        return False
    return _stray_cell(delimiter).search(text) is not None


def is_always_quoted(head: Sequence[str], delimiter: str) -> bool:
    """Return whether a file's first lines all have quoted cells, and none has a stray quote."""
    has_quotes = all('"' in line for line in head if line.strip())
    return has_quotes and not has_stray_quotes("".join(head), delimiter)


def with_stray_quotes_as_text(text: str, delimiter: str) -> str:
    """Put quotes round each cell that has a stray one, so that a CSV parser reads it as it is."""

    def quoted(cell: re.Match[str]) -> str:
        return '"' + cell[0].replace('"', '""') + '"'

    return _stray_cell(delimiter).sub(quoted, text)


def each_line_is_a_row(lines: Iterable[str], delimiter: str, width: int) -> bool:
    """Return whether every line from the first stray quote to the last quote has `width` cells.

    If so, no quoted cell holds a delimiter or a line break, and stray quotes are text.
    """
    has_begun = False
    has_misfit = False
    for line in lines:
        has_begun = has_begun or has_stray_quotes(line, delimiter)
        if has_begun and line.count(delimiter) != width - 1 and line.strip():
            has_misfit = True
        if has_misfit and '"' in line:
            return False
    return True
