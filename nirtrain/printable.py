"""Users' text, made safe for a terminal."""

import os
import re

# Control characters, and the Unicode marks that break a line or set its direction.
CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable_lines(text: str) -> str:
    """Return the text with every control character escaped, except newlines."""
    return CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable(text: str) -> str:
    """Return the text on one line, with every control character escaped."""
    return printable_lines(text).replace("\n", "\\n")


def file_text(name: str) -> str:
    """Return a path as results show it, with `/` on every system. Its bytes need not be UTF-8."""
    return os.fsencode(name.replace(os.sep, "/")).decode(errors="backslashreplace")
