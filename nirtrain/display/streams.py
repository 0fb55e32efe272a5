"""Writing text to standard output and standard error, even if they have been closed."""

import errno
import json
import os
import re
import shutil
import sys
import textwrap
from typing import Any, TextIO

from nirtrain.printable import printable_lines

# A suggested command ends its line. It is never wrapped, so that it can be copied.
BEFORE_COMMAND = re.compile(r"(?<=:) (?=nirtrain [a-z]+\b)")

# The errors of writing to a closed pipe or terminal.
READER_GONE = {errno.EPIPE, errno.EINVAL if sys.platform == "win32" else errno.EIO}


def print_result(text: str) -> None:
    write(sys.stdout, _wrapped(printable_lines(text), sys.stdout) + "\n")


def print_message(text: str) -> None:
    write(sys.stderr, _wrapped(printable_lines(text), sys.stderr) + "\n")


def print_verbatim(text: str) -> None:
    """Print a result whose line breaks matter, such as YAML."""
    write(sys.stdout, printable_lines(text) + "\n")


def print_json(value: Any) -> None:
    write(sys.stdout, json.dumps(value) + "\n")


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _wrapped(text: str, stream: TextIO | None) -> str:
    """Break long lines between words. A terminal would break them anywhere; a pipe needs none."""
    if not is_terminal(stream):
        return text
    width = shutil.get_terminal_size().columns
    lines = []
    for line in text.split("\n"):
        if len(line) <= width:
            lines.append(line)
            continue
        sentence, *command = BEFORE_COMMAND.split(line, maxsplit=1)
        lines += textwrap.wrap(sentence, width, break_long_words=False, break_on_hyphens=False)
        lines += command
    return "\n".join(lines)


def write(stream: TextIO | None, text: str) -> None:
    """Write at once. When the reader has gone, the work goes on without it."""
    if stream is None:  # closed before the process started
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Python flushes again at exit, and would print the same failure as a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if error.errno not in READER_GONE:
            raise OSError(error.errno, error.strerror, stream.name) from None
