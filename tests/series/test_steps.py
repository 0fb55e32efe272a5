"""What `init` takes for series, and at which steps."""

import numpy as np
import pandas as pd
import pytest

from nirtrain.config.data import DataConfig, InMemory
from nirtrain.data.dataset import load_dataset
from nirtrain.errors import InputError
from tests.series.tables import config_of, of_dates, stores


def history_of(table, **keys):
    keys = {"target": "y", "time": "date", "series": "id", "horizon": 2} | keys
    return load_dataset(DataConfig(train=InMemory.of(table), **keys))


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("nirtrain.data.series.draws.FEWEST_DRAWS", 50)
    monkeypatch.setattr("nirtrain.data.series.draws.MOST_DRAWS", 200)


@pytest.mark.parametrize(
    ("frequency", "name", "season"),
    [
        ("15min", "15 minutes", 96),
        ("h", "hour", 24),
        ("bh", "working hour", 8),
        ("D", "day", 7),
        ("B", "working day", 5),
        ("W-WED", "week", 1),
        ("4W", "4 weeks", 1),
        ("MS", "month", 12),
        ("ME", "month", 12),
        ("QS-FEB", "quarter", 4),
        ("QE", "quarter", 4),
        ("YE", "year", 1),
    ],
)
def test_the_next_steps_are_those_of_the_calendar(frequency, name, season):
    dates = pd.date_range("2001-01-01", periods=205, freq=frequency)
    history = history_of(of_dates(dates[:200].delete([17, 18, 90]))).schema.history
    assert (history.steps.name, history.shape.season) == (name, season)
    following = history.steps.dates(history.panel.lasts[0] + np.arange(1, 6))
    assert list(following.astype("datetime64[s]")) == list(dates[200:])


def test_init_finds_the_columns_that_name_the_series():
    table = stores(4, 40)
    table = pd.concat(table.assign(item=item, price=table.index % 7 + item) for item in (3, 5))
    data = config_of(table.sample(frac=1, random_state=0))["data"]
    assert (data["series"], data["horizon"]) == (["store", "item"], 10)
    assert config_of(table, "data.horizon=3")["data"]["series"] == ["store", "item"]
    assert "series" not in config_of(stores(1, 40))["data"]


def test_years_may_be_whole_numbers():
    data = config_of(of_dates(np.arange(1990, 2020), pattern=np.arange(30) + 0.5))["data"]
    assert (data["series"], data["horizon"]) == (["id"], 4)


@pytest.mark.parametrize("seconds_in_step", [1, 86_400])
def test_orders_at_random_times_are_no_series(seconds_in_step):
    chance = np.random.default_rng(0)
    seconds = chance.integers(0, 200 * 86_400 // seconds_in_step, 600) * seconds_in_step
    table = {
        "date": np.datetime64("2023-01-01", "s") + seconds,
        "customer": chance.choice([f"c{at}" for at in range(60)], 600),
        "y": chance.normal(size=600),
    }
    assert "horizon" not in config_of(table)["data"]


def test_a_few_repeated_dates_are_averaged_and_many_are_refused():
    table = of_dates(pd.date_range("2023-01-01", periods=60), pattern=[1.5, 2])
    repeated = pd.concat([table, table[-1:].assign(y=0)])
    assert config_of(repeated)["data"]["series"] == ["id"]
    dataset = history_of(repeated)
    assert "share a series and a date" in dataset.notes[0]
    assert dataset.schema.history.panel.values[0, -1] == 3000
    with pytest.raises(InputError, match="same series and date"):
        history_of(table, series=None)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"time": None}, "needs data.time"),
        ({"horizon": None}, "needs data.horizon"),
        ({"series": "date"}, "another role"),
        ({"target_scale": "log"}, "remove data.target_scale"),
        ({"task": "classification"}, "forecasts a number"),
        ({"time": "id", "series": None}, "is not a date"),
    ],
)
def test_keys_that_a_forecast_cannot_follow(keys, message):
    with pytest.raises(InputError, match=message):
        history_of(of_dates(pd.date_range("2023-01-01", periods=30)), **keys)
