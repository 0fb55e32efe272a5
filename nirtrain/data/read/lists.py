"""Lists that were saved as text: `['a', 'b']` by Python, `["a","b"]` by JSON, and the like."""

import ast
import json
import re
import warnings
from contextlib import suppress

from nirtrain.data.cells import Column
from nirtrain.data.words import means_missing

_LIST = re.compile(r"\[(.*)\]|c?\((.*)\)|\{(.*)\}", re.DOTALL)
_CALL = re.compile(r"(?:array|list|set|frozenset)\((.*?)(?:,\s+dtype=[^,]*)?\)", re.DOTALL)
"""A list inside the name of its type, as in array(['a'], dtype=object)."""
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BARE = r"""[^\s,'"()\[\]{}|;](?:[^,"()\[\]{}|;]*+)"""
_VALUE = rf"""(?:u(?=['"]))?+({_QUOTED}|{_BARE})"""  # Python 2 wrote u'a'
# NumPy puts only spaces between items, and its scalars look like np.str_('a').
_ITEM = re.compile(rf"\s*+(?:np\.\w+\({_VALUE}\)|{_VALUE})\s*+,?", re.DOTALL)


def items_of(word: str) -> list[str] | None:
    """Return the items of a list that is written out, or None if the word is no such list."""
    call = _CALL.fullmatch(word.strip())
    found = _LIST.fullmatch(call[1] or "[]" if call else word.strip())
    if not found:
        return None
    inside = "".join(filter(None, found.groups())).strip()
    if re.fullmatch(r"[-\d.\s]+", inside):
        return inside.split()
    items = []
    position = 0
    while position < len(inside):
        item = _ITEM.match(inside, position)
        if not item:
            return None
        items.append(_unquoted(item[1] or item[2]))
        position = item.end()
    return items


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item.strip()
    if "\\" in item:
        with suppress(ValueError):
            return str(json.loads(item))
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(item))
    return item[1:-1]


def holds_written_lists(column: Column) -> bool:
    """Return whether most of a column's cells are lists that are written out."""
    if column.holds == "lists":
        return False
    words = [word for word in column.sample if not means_missing(word)]
    return 2 * sum(items_of(word) is not None for word in words) > len(words)


def seems_to_list_tags(column: Column) -> bool:
    """Return whether the cells are lists, and not classes such as `[0, 10]` or `(other)`."""
    if not holds_written_lists(column):
        return False
    has_quotes = any(word[1:2] in ("'", '"') for word in column.sample)
    lengths = {len(items) for items in map(items_of, column.words) if items is not None}
    return has_quotes or len(lengths) > 1
