"""When two spellings are one value, and which words stand for a gap."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

ALWAYS_GAPS = frozenset({"", "?", "nan", "n/a", "#n/a", "<na>", "\\n"})
# Among numbers these mean "missing", but among words each may be a real value.
GAPS = ALWAYS_GAPS | {"na", "n.a", "none", "null", "nil", "nat", "#nv", *"-\u2013\u2014.", "--"}
# What people and instruments write where a measurement should be.
_NO_READING = re.compile(
    r"(?:[a-z][./] ?)+[a-z]|#[a-z/0]+[!?]?|[-_*?./ ]+|(?:not|no) [a-z ]+|<? ?(?:lod|loq|bdl)"
    r"|nd|nr|nm|nk|tb[acd]|unk|unknown|missing|unavailable|undefined|unspecified|blank|empty"
    r"|void|pending|refused|err|error|invalid|\((?:null|blank|none)\)"
)

_TRUE = {"true", "t", "yes", "y", "on", "1", "wahr", "vrai", "verdadero", "ja", "oui"}
_FALSE = {"false", "f", "no", "n", "off", "0", "falsch", "faux", "falso", "nein", "non"}
BOOLEANS = _TRUE | _FALSE

_DECIMAL = re.compile(r"(?:\+|(-))?(\d+)(?:(?:\.|,(?!\d{3}$))(\d*))?")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad")) | {0x2019: "'", 0x2212: "-"}


@lru_cache(2**16)  # fitting a category folds each of its words several times
def fold(word: str) -> str:
    """What `Yes`, `yes ` and `yes.` share, or `1` and `1.0`. Codes such as `01` stay apart."""
    if not word.isascii():
        word = unicodedata.normalize("NFKC", word).translate(_INVISIBLE)
    word = " ".join(word.casefold().split())
    if number := _DECIMAL.fullmatch(word):
        sign, whole, fraction = number.groups("")
        return f"{sign}{whole}.{fraction}" if fraction.strip("0") else sign + whole
    return word.rstrip(". ") or word


def bare_number(key: str) -> str | None:
    """A folded number as a spreadsheet saves it again: without zeros at either end."""
    if not (number := _DECIMAL.fullmatch(key)):
        return None
    sign, whole, fraction = number.groups("")
    return f"{sign}{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".rstrip(".")


def is_no_reading(word: str) -> bool:
    """Whether, among numbers or dates, this word marks a gap."""
    return len(word) < 40 and ((key := fold(word)) in GAPS or bool(_NO_READING.fullmatch(key)))


def truth(word: str) -> bool | None:
    key = fold(word)
    return True if key in _TRUE else False if key in _FALSE else None


def natural_order(key: str) -> tuple[bool, float, str]:
    """Sorts numbers by value, and before words."""
    is_number = bool(_DECIMAL.fullmatch(key))
    return not is_number, float(key.replace(",", ".")) if is_number else 0.0, key


def name_key(name: str) -> str:
    """What the column names `Bill Length` and `bill_length` share."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def group_spellings(
    words: Sequence[str], counts: Sequence[int], exact: bool = False
) -> list[list[int]]:
    """For each value, in order, the indices of the words that spell it, commonest first."""
    used = [code for code, count in enumerate(counts) if count]
    used.sort(key=lambda code: (-counts[code], words[code]))
    # In an alphabet, `a` and `A` are two values.
    letters = {word for code in used if len(word := words[code].strip()) == 1}
    cased = sum(letter.islower() and letter.upper() in letters for letter in letters) >= 5
    groups: dict[str, list[int]] = {}
    for code in used:
        word = words[code]
        groups.setdefault(word if exact else word.strip() if cased else fold(word), []).append(code)
    return [groups[key] for key in sorted(groups, key=natural_order)]


class Vocabulary:
    """Finds which of the training data's values a word spells."""

    def __init__(self, values: Sequence[str]) -> None:
        self._exact = {value: index for index, value in enumerate(values)}
        self._folded = {fold(value): index for value, index in self._exact.items()}
        self._numbers: dict[str | None, int] = {}
        for key, index in self._folded.items():
            if number := bare_number(key):
                self._numbers[number] = -1 if number in self._numbers else index
        truths = [(truth(value), index) for index, value in enumerate(values) if value]
        self.is_boolean = len(truths) == 2 and {which for which, _ in truths} == {True, False}
        self._truths = dict(truths) if self.is_boolean else {}

    def find(self, word: str) -> int:
        """The value's index, or -1."""
        if (index := self._exact.get(word, self._exact.get(word.strip()))) is not None:
            return index
        if (index := self._folded.get(key := fold(word))) is not None:
            return index
        return self._numbers.get(bare_number(key), self._truths.get(truth(key), -1))
