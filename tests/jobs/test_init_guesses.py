"""`init` leaves out the columns that would flatter a score, and keeps the honest ones."""

import numpy as np
import pytest

from nirtrain.config.data import DataConfig, InMemory
from nirtrain.jobs.init.config import Request, draft_config
from nirtrain.progress import SILENT

ROWS = 300
CHANCE = np.random.default_rng(0)
NOISE = CHANCE.normal(size=(2, ROWS))
COIN = CHANCE.random(ROWS) < 0.5
DELAY = CHANCE.exponential(18, ROWS)
MARKS = CHANCE.integers(1, 8, ROWS)


@pytest.fixture
def inputs_of(tmp_path):
    """Return the kind of each column that the config from `init` reads."""

    def kinds(**columns):
        data = DataConfig(train=InMemory.of({"a": NOISE[0], **columns}))
        draft = draft_config(data, Request(["y"]), tmp_path / "c.yaml", SILENT)
        return {column.name: column.type for column in draft.dataset.schema.columns}

    return kinds


@pytest.mark.parametrize(
    ("name", "values", "is_kept"),
    [
        ("claim", np.arange(ROWS), False),
        ("claim", np.arange(ROWS) + 70_001, False),
        ("claim", np.arange(ROWS, 0, -1), False),
        ("claim", np.arange(ROWS) * 7 // 6, False),
        ("claim", np.arange(ROWS) * 10, False),
        ("claim", np.cumsum(MARKS), False),
        ("claim", np.argsort(DELAY), False),
        ("claim", np.where(np.arange(ROWS) == 9, np.nan, np.arange(ROWS)), False),
        ("price", np.sort(DELAY * 10_000).round(), True),
        ("week", np.arange(ROWS), True),
        ("rank", np.arange(ROWS), True),
        ("size", np.sort(CHANCE.integers(0, ROWS, ROWS)), True),
    ],
)
def test_a_row_counter_in_any_column(inputs_of, name, values, is_kept):
    assert (name in inputs_of(**{name: values}, y=COIN)) == is_kept


CUTS = {
    "one cut": (DELAY, DELAY > 15, False),
    "rounded later": (DELAY.round(), DELAY > 15.2, False),
    "with gaps": (np.where(COIN & (NOISE[0] > 0), np.nan, DELAY), DELAY > 15, False),
    "grades": (DELAY, np.array(list("abc"))[np.digitize(DELAY, [5, 20])], False),
    "both sides": (NOISE[1], abs(NOISE[1]) > 1, False),
    "a short scale": (MARKS, MARKS > 5, False),
    "only a strong cause": (DELAY, DELAY + 2 * NOISE[1] > 15, True),
    "two species": (NOISE[1] + 7 * COIN, COIN, True),
}


@pytest.mark.parametrize("name", CUTS)
def test_a_target_that_was_cut_from_a_column(inputs_of, name):
    values, labels, is_kept = CUTS[name]
    assert ("x" in inputs_of(x=values, y=labels)) == is_kept


def test_sentences_stored_as_categories_are_text(inputs_of):
    pd = pytest.importorskip("pandas")
    notes = pd.Categorical(
        [f"parcel {at} came {'late' if COIN[at] else 'on time'}" for at in range(ROWS)]
    )
    towns = pd.Categorical([f"New Town {at % 20}" for at in range(ROWS)])
    found = inputs_of(note=notes, town=towns, y=COIN)
    assert (found["note"], found["town"]) == ("text", "category")
