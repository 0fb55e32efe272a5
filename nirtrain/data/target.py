"""What the labels mean: the task, the classes, and each sample's target."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nirtrain.config.data import Task
from nirtrain.data.cells import GAPS, Column, Frame, fold, natural_order
from nirtrain.data.limits import MOST_CLASSES
from nirtrain.data.preprocessing import Target
from nirtrain.data.statistics import moments
from nirtrain.errors import InputError

MOST_WHOLE_CLASSES = 20
STRAY_SHARE = 0.05
MOST_GAP_WORDS = 3


def labelled_rows(frame: Frame, column: Column, known: Target | None) -> NDArray[np.int64]:
    """The rows that have a target."""
    others = column.other_words()
    gaps = frame.gap_words
    if known:
        gaps = GAPS - {fold(name) for name in known.classes or ()}
    elif sum(others.values()) < len(column) and all(fold(column.words[c]) in GAPS for c in others):
        gaps = GAPS
    missing = [code for code in others if fold(column.words[code]) in gaps]
    rows = np.flatnonzero(~np.isin(column.codes, missing))
    if not len(rows):
        raise InputError(
            f'{frame.origin}: no row has a value in "{column.name}"; to get values for such a '
            "file, use `nirtrain predict`"
        )
    return rows


def infer_task(frame: Frame, column: Column) -> Task:
    others = column.other_words()
    words = sum(others.values())
    numbers = column.numbers[~np.isnan(column.numbers)]
    if words >= STRAY_SHARE * len(column):
        many = len(numbers) > words and len(np.unique(numbers)) > MOST_WHOLE_CLASSES
        if many and len(others) <= MOST_GAP_WORDS:
            raise frame.reject(
                column,
                int(np.isnan(column.numbers).argmax()),
                "is a word among many different numbers; empty such cells for a regression, or "
                "set data.task to classification if all are classes",
            )
        return "classification"
    whole = bool((numbers == np.rint(numbers)).all())
    few = whole and len(np.unique(numbers)) <= MOST_WHOLE_CLASSES
    if few and words:
        raise frame.reject(
            column,
            int(np.isnan(column.numbers).argmax()),
            "is a word among numbers; correct it, or set data.task to classification if it is "
            "a class",
        )
    return "classification" if few else "regression"


def group_spellings(column: Column, exact: bool = False) -> dict[str, list[int]]:
    """The codes of each value in a spelt column, commonest spelling first, values in order."""
    counts = column.counts()
    used = sorted(np.flatnonzero(counts).tolist(), key=lambda c: (-counts[c], column.words[c]))
    # In an alphabet, `a` and `A` are two values.
    letters = {word for code in used if len(word := column.words[code].strip()) == 1}
    cased = sum(letter.islower() and letter.upper() in letters for letter in letters) >= 5
    groups: dict[str, list[int]] = defaultdict(list)
    for code in used:
        word = column.words[code]
        groups[word if exact else word.strip() if cased else fold(word)].append(code)
    return {key: groups[key] for key in sorted(groups, key=natural_order)}


def match_spellings(words: Sequence[str], values: Sequence[str]) -> list[int]:
    """For each word, the index of the value that it spells, or -1."""
    exact = {value: index for index, value in enumerate(values)}
    folded = {fold(value): index for value, index in exact.items()}
    return [exact.get(word, exact.get(word.strip(), folded.get(fold(word), -1))) for word in words]


def fit_classes(frame: Frame, column: Column, exact: bool, must_recur: bool) -> Target:
    """`exact` keeps every spelling apart, as folder names and array labels must be."""
    column = column.spelt()
    found = np.count_nonzero(column.counts())
    if found > MOST_CLASSES or (must_recur and found > max(100, len(column) // 2)):
        advice = "check data.target, or set data.task to regression"
        if exact and found <= MOST_CLASSES:
            advice = "set data.task to regression, or to classification if they are classes"
        raise InputError(
            f'{frame.origin}: "{column.name}" has {found:,} different values in {len(column):,} '
            f"samples, too many for classes (at most {MOST_CLASSES:,}, most of them recurring); "
            f"{advice}"
        )
    names = [column.words[codes[0]] for codes in group_spellings(column, exact).values()]
    if len(names) < 2:
        raise InputError(
            f'{frame.origin}: every sample is of the class "{names[0]}"; '
            "training needs at least two classes"
            + ("" if exact else "; a row whose target is blank or a gap is left out")
        )
    classes = names if exact else [name.strip() for name in names]
    return Target(task="classification", target=column.name, classes=classes)


def fit_values(column: Column, rows: NDArray[np.int64]) -> Target:
    mean, std = moments(column.numbers[rows])
    return Target(task="regression", target=column.name, target_mean=mean, target_std=std)


def check_values(frame: Frame, column: Column) -> None:
    usable = np.abs(column.numbers) < 1e38
    if not usable.all():
        raise frame.reject(
            column,
            int(usable.argmin()),
            "is not a finite number, as a regression target must be; correct or empty the cell",
        )


def encode_targets(frame: Frame, column: Column, target: Target, notes: list[str]) -> NDArray[Any]:
    if target.classes is None:
        check_values(frame, column)
        return ((column.numbers - target.target_mean) / target.target_std).astype(np.float32)
    column = column.spelt()
    indices = match_spellings(column.words, target.classes)
    encoded = column.per_cell(indices, -1)
    if encoded.min() < 0:
        shown = ", ".join(target.classes[:10]) + (", ..." if len(target.classes) > 10 else "")
        raise frame.reject(
            column,
            int(encoded.argmin()),
            f"is not a class of the training data ({shown}); correct or remove such samples",
        )
    respelt = sorted(
        f'"{word.strip()}" as "{target.classes[index]}"'
        for word, index, count in zip(column.words, indices, column.counts(), strict=True)
        if count and word.strip() != target.classes[index].strip()
    )
    if respelt:
        more = f" and {len(respelt) - 4} more" if len(respelt) > 4 else ""
        notes.append(f"{frame.short_name}: read {', '.join(respelt[:4])}{more}")
    return encoded
