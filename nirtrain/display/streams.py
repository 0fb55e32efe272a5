"""Writing text to standard output and standard error, whatever has become of them."""

import errno
import json
import os
import re
import sys
from typing import Any, TextIO

# Also the marks that break a line or reverse its direction.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot drive a terminal."""
    return CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_result(text: str) -> None:
    write(sys.stdout, "".join(f"{printable(line)}\n" for line in text.split("\n")))


def print_message(text: str) -> None:
    write(sys.stderr, "".join(f"{printable(line)}\n" for line in text.split("\n")))


def print_json(value: Any) -> None:
    write(sys.stdout, json.dumps(value) + "\n")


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
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise OSError(error.errno, error.strerror, stream.name) from None
