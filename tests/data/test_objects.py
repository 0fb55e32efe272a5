"""The shortcuts for plain Python values give the column that a look at each cell does."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nirtrain.data.read.objects import column_of
from nirtrain.data.read.values import _cell_by_cell, of_objects

KINDS = [
    st.none(),
    st.just(float("nan")),
    st.floats(-9, 9),
    st.integers(-9, 9),
    st.sampled_from([2**53 + 1, 10**400, float("inf")]),
    st.sampled_from(["", "a", "1"]),
    st.booleans(),
]
COLUMNS = st.lists(st.sampled_from(KINDS), min_size=1, max_size=3).flatmap(
    lambda kinds: st.lists(st.one_of(kinds), min_size=1, max_size=6)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(COLUMNS)
def test_shortcuts_change_nothing(cells):
    quick, slow = of_objects("x", cells), _cell_by_cell("x", cells)
    assert (quick.holds, quick.words) == (slow.holds, slow.words)
    np.testing.assert_array_equal(quick.values, slow.values)
    np.testing.assert_array_equal(quick.codes, slow.codes)


TAGS = [["a", "é"], [], None, ["a", "é"], ["1"]]
LISTS = {
    "Python": lambda: [("a", "é"), np.array([]), float("nan"), {"é", "a"}, [1.0]],
    "pandas": lambda: pd.Series(TAGS),
    "Arrow": lambda: pa.chunked_array([TAGS[:2], TAGS[2:]], pa.large_list(pa.string())),
    "Polars": lambda: pl.Series(TAGS, dtype=pl.List(pl.Categorical)),
}


@pytest.mark.parametrize("library", LISTS)
def test_lists_keep_their_items(library):
    column = column_of("tags", LISTS[library]())
    assert column.holds == "lists" and "_spelling" not in vars(column)
    assert column.words == ['["a", "é"]', "[]", "", '["1"]']
    assert column.take(np.array([3, 2])).texts() == ['["a", "é"]', ""]
