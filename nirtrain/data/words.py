"""Deciding when two spellings are one value, and which words stand for a missing value."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

ALWAYS_MISSING = frozenset({"", "?", "nan", "n/a", "#n/a", "<na>", "\\n"})
# Among numbers these mean "missing", but among words each may be a real value.
MISSING_WORDS = ALWAYS_MISSING | {
    "na",
    "n.a",
    "none",
    "null",
    "nil",
    "nat",
    "#nv",
    *"-\u2013\u2014.",
    "--",
}
# What people and instruments write where a measurement should be.
_MISSING_PHRASE = re.compile(
    r"(?:[a-z][./] ?)+[a-z]|#[a-z/0]+[!?]?|[-_*?./ ]+|(?:not|no) [a-z ]+|<? ?(?:lod|loq|bdl)"
    r"|nd|nr|nm|nk|tb[acd]|unk|unknown|missing|unavailable|undefined|unspecified|blank|empty"
    r"|void|pending|refused|err|error|invalid|\((?:null|blank|none)\)"
)

_TRUE = {"true", "t", "yes", "y", "on", "1", "wahr", "vrai", "verdadero", "ja", "oui"}
_FALSE = {"false", "f", "no", "n", "off", "0", "falsch", "faux", "falso", "nein", "non"}
BOOLEANS = _TRUE | _FALSE

_DECIMAL = re.compile(r"(?:\+|(-))?(\d+)(?:(?:\.|,(?!\d{3}$))(\d*))?")
_BETWEEN_WORDS = re.compile(r"[\s_()\[\]:\ufeff]+|(?<!\d)\.|[-.](?!\d)")
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u00ad"
LOOKALIKES: dict[int, str | None] = {0x2019: "'", 0x2212: "-"} | dict.fromkeys(map(ord, _INVISIBLE))
"""The curly apostrophe and the minus sign become plain, and invisible marks are dropped."""


@lru_cache(2**16)  # fitting a category folds each of its words several times
def fold(word: str) -> str:
    """Return a key that is the same for `Yes`, `yes ` and `yes.`, or for `1` and `1.0`.

    Codes such as `01` and `1` get different keys.
    """
    return _tidied(word).casefold()


def spelling(word: str) -> str:
    """Return a key as `fold` does, but keep the case of a code such as `Aa` or `x1`."""
    key = fold(word)
    is_word = len(set(key)) > 2 and not any(map(str.isdigit, key))
    return key if is_word or (len(key) > 1 and key in BOOLEANS) else _tidied(word)


def _tidied(word: str) -> str:
    if not word.isascii():
        word = unicodedata.normalize("NFKC", word).translate(LOOKALIKES)
    word = " ".join(word.split())
    if number := _DECIMAL.fullmatch(word):
        sign, whole, fraction = number.groups("")
        return f"{sign}{whole}.{fraction}" if fraction.strip("0") else sign + whole
    return word.rstrip(". ") or word


def bare_number(key: str) -> str | None:
    """Return a folded number without zeros at either end, as a spreadsheet would save it.

    Return None if the key is no number.
    """
    number = _DECIMAL.fullmatch(key)
    if not number:
        return None
    sign, whole, fraction = number.groups("")
    return f"{sign}{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(".")


def means_missing(word: str) -> bool:
    """Return whether a word marks a missing value in a column of numbers or dates."""
    if len(word) >= 40:
        return False
    key = fold(word)
    return key in MISSING_WORDS or bool(_MISSING_PHRASE.fullmatch(key))


def truth(word: str) -> bool | None:
    """Return the boolean that a word such as `yes` or `0` means, or None for any other word."""
    key = fold(word)
    return key in _TRUE if key in BOOLEANS else None


def natural_order(key: str) -> tuple[bool, float, str]:
    """Return a sort key that orders numbers by value, and puts them before words."""
    is_number = bool(_DECIMAL.fullmatch(key))
    return not is_number, float(key.replace(",", ".")) if is_number else 0.0, key


def name_key(name: str) -> str:
    """Return a key by which column names match, as `Bill Length` and `bill_length` do.

    `t-1` and `t+1` get different keys.
    """
    return _BETWEEN_WORDS.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


def commonest_spellings(words: Sequence[str], counts: Sequence[int], exact: bool) -> list[str]:
    """Return a spelling for each value, in order. With `exact`, only outer spaces are ignored."""
    used = sorted((-count, word) for word, count in zip(words, counts, strict=True) if count)
    is_flag = all(fold(word) in BOOLEANS or fold(word) in MISSING_WORDS for _, word in used)
    key_of: Callable[[str], str] = fold if is_flag else spelling
    if exact:
        key_of = str.strip
    found: dict[str, str] = {}
    for _, word in used:
        found.setdefault(key_of(word), word.strip())
    return [found[key] for key in sorted(found, key=natural_order)]


class Vocabulary:
    """A lookup of the training data's values by any of their spellings."""

    def __init__(self, values: Sequence[str], any_case: bool) -> None:
        self._key = fold if any_case else spelling
        self._exact = {value: index for index, value in enumerate(values)}
        self._by_key = {self._key(value): index for value, index in self._exact.items()}
        self._numbers: dict[str, int] = {}
        for key, index in self._by_key.items():
            if number := _number_key(key):
                self._numbers[number] = -1 if number in self._numbers else index
        truths = [(truth(value), index) for index, value in enumerate(values) if value]
        is_boolean = len(truths) == 2 and {which for which, _ in truths} == {True, False}
        self._truths = dict(truths) if is_boolean else {}

    def find(self, word: str) -> int:
        """Return the index of the value that a word spells, or -1."""
        index = self._exact.get(word, self._exact.get(word.strip()))
        if index is not None:
            return index
        key = self._key(word)
        index = self._by_key.get(key)
        if index is not None:
            return index
        return self._numbers.get(_number_key(key), self._truths.get(truth(key), -1))


def _number_key(key: str) -> str:
    """Return a key that `02134` shares with `2134`, and 0.1 with the float32 nearest to it."""
    number = bare_number(key) or ""
    is_widened = (
        len(number) > 12 and "." in number[:8] and float(np.float32(number)) == float(number)
    )
    return np.format_float_positional(np.float32(number)) if is_widened else number
