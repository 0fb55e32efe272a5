"""Writing text to standard output and standard error, whatever has become of them."""

import errno
import json
import os
import sys
from typing import Any, TextIO

from nirtrain.printable import printable_lines


def print_result(text: str) -> None:
    write(sys.stdout, printable_lines(text) + "\n")


def print_message(text: str) -> None:
    write(sys.stderr, printable_lines(text) + "\n")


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
