"""Finding the encoding of a text file."""

import codecs
from contextlib import suppress
from functools import partial
from pathlib import Path

from nirtrain.data.limits import check_expansion
from nirtrain.data.read.files import CHUNK, unpacked
from nirtrain.data.read.layout import Expectation

WINDOWS = ("cp1252", "cp1250")
"""Both decode nearly any bytes, so only text that reads the same in both is trusted."""


def find_encoding(path: Path, stated: str | None, expected: Expectation) -> str:
    """Return a file's encoding.

    Valid UTF-8 is never taken for anything else. A file in doubt is read as UTF-8 too, so that the
    error names its first bad line.
    """
    if stated and expected.forced:
        return stated
    with suppress(UnicodeError), unpacked(path) as file:
        for _ in codecs.iterdecode(iter(partial(file.read, CHUNK), b""), "utf-8"):
            check_expansion(path, file.tell())
        return "utf-8"
    from charset_normalizer import from_bytes

    with unpacked(path) as file:
        found = from_bytes(file.read(), cp_isolation=["utf_16", "utf_32", *WINDOWS]).best()
    if found and found.encoding.startswith("utf"):
        return found.encoding
    is_sure = found and set(found.could_be_from_charset) == set(WINDOWS)
    return stated or expected.encoding or (WINDOWS[0] if is_sure else "utf-8")
