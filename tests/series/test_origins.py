"""No forecast sees a value from after its origin."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nirtrain.config.data import DataConfig, InMemory
from nirtrain.data.dataset import Earlier, load_dataset


def ragged(seed, frequency, length):
    """Series that begin and end at different dates, with gaps, and a price that moves them."""
    chance = np.random.default_rng(seed)
    dates = pd.date_range("2015-01-05", periods=length, freq=frequency)
    parts = []
    for name in "abc":
        price = chance.uniform(1, 2, length)
        y = chance.normal(20, 1, length) - 10 * price
        part = pd.DataFrame({"id": name, "date": dates, "price": price, "y": y})
        part = part[chance.integers(length // 3) : length - chance.integers(3) * (name == "c")]
        parts.append(part[chance.random(len(part)) > 0.1])
    return pd.concat(parts, ignore_index=True)


def dataset_of(table, horizon, earlier=None):
    keys = {"target": "y", "time": "date", "series": "id", "horizon": horizon}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nirtrain.data.series.draws.FEWEST_DRAWS", 300)
        patch.setattr("nirtrain.data.series.draws.MOST_DRAWS", 300)
        return load_dataset(DataConfig(train=InMemory.of(table), **keys), earlier, refit=False)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 99),
    calendar=st.sampled_from([("h", 400), ("D", 800), ("B", 300), ("W", 130), ("MS", 60)]),
    horizon=st.integers(1, 9),
    share=st.floats(0.05, 0.6),
)
def test_changing_later_values_changes_no_earlier_forecast(seed, calendar, horizon, share):
    table = ragged(seed, *calendar)
    before = dataset_of(table, horizon)
    history = before.schema.history
    assert history.drivers
    facts = before.train.forecasts
    skipping = np.sort(facts["date"][facts["lead"] > 1])
    moment = pd.Timestamp(skipping[int((1 - share) * len(skipping))], unit="s")
    changed = table.assign(y=table.y.where(table.date < moment, 50 - 3 * table.y))
    after = dataset_of(changed, horizon, Earlier(before.schema, before.membership))

    last_seen = history.steps.dates(
        history.steps.numbers(facts["date"])[0] - facts["lead"].astype(int)
    )
    is_earlier = last_seen < moment.timestamp()
    is_same = (before.train.inputs == after.train.inputs).all(axis=(1, 2, 3))
    assert (is_earlier & (facts["date"] >= moment.timestamp())).any()
    assert is_same[is_earlier].all() and not is_same.all()


def test_nothing_that_is_held_out_reaches_training():
    table = ragged(0, "D", 200)
    before = dataset_of(table, 7)
    dates = before.train.forecasts["date"]
    cut = dates[before.validation.rows].min()
    assert dates[before.train.rows].max() < cut
    assert before.validation.forecasts["lead"][before.validation.rows].min() == 1

    is_late = table.date >= pd.Timestamp(cut, unit="s")
    after = dataset_of(table.assign(y=table.y.where(~is_late, table.y * -7)), 7)
    rows = before.train.rows
    assert np.array_equal(before.train.inputs[rows], after.train.inputs[rows])
    assert np.array_equal(before.train.targets[rows], after.train.targets[rows])
