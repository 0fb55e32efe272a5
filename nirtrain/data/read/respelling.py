"""Listed categories that one file writes as 7, and another as 7.0."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from nirtrain.data.cells import Column, Frame

_WITH_POINT = re.compile(r"\s*(-?\d+)\.0\s*")


def unify_spellings(files: Sequence[Frame], listed: Collection[int]) -> list[Frame]:
    """Return the files' frames, with one spelling for each whole number in the `listed` columns.

    pandas adds the `.0` if a column has a blank. Where a single file has both spellings, as version
    numbers may, they are two values and both stay.
    """
    columns = [list(frame.columns) for frame in files]
    for at in listed:
        parts = [frame.columns[at].as_words() for frame in files]
        used = [_words_in_use(part) for part in parts]
        distinct = {word for words in used for word in words if f"{word}.0" in words}
        bare = set[str]().union(*used) - distinct
        for of_file, part in zip(columns, parts, strict=True):
            words = [_without_point(word, bare) for word in part.words]
            if words != part.words:
                of_file[at] = Column.of_words(part.name, part.codes, words, part.holds)
    return [replace(frame, columns=each) for frame, each in zip(files, columns, strict=True)]


def _words_in_use(column: Column) -> set[str]:
    pairs = zip(column.words, column.counts(), strict=True)
    return {word.strip() for word, count in pairs if count}


def _without_point(word: str, bare: Collection[str]) -> str:
    match = _WITH_POINT.fullmatch(word)
    return match[1] if match and match[1] in bare else word
