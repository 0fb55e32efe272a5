"""Made-up tables of series, and the models that `init` gives them."""

import numpy as np
import pandas as pd

import nirtrain

WEEK = np.array([0.9, 0.8, 0.9, 1.0, 1.1, 1.5, 0.8])


def stores(count=6, days=200, lift=0.5, seed=0):
    """Daily sales with a weekly pattern, in stores of many sizes. A promotion adds `lift`."""
    chance = np.random.default_rng(seed)
    dates = pd.date_range("2023-01-02", periods=days)
    parts = []
    for at, size in enumerate(np.geomspace(20, 5000, count)):
        promoted = chance.random(days) < 0.2
        usual = size * WEEK[dates.day_of_week] * chance.normal(1, 0.05, days)
        columns = {"store": f"store {at}", "region": "NS"[at % 2], "date": dates}
        columns |= {"offer": np.where(promoted, "yes", "no"), "y": usual * (1 + lift * promoted)}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True).round({"y": 2})


def of_dates(dates, levels=(10, 200, 3000), pattern=(1,)):
    """Series that repeat a pattern exactly, one at each level."""
    shape = np.resize(pattern, len(dates))
    parts = (pd.DataFrame({"id": f"s{x}", "date": dates, "y": x * shape}) for x in levels)
    return pd.concat(parts, ignore_index=True)


def split(table, steps):
    is_later = table.date >= np.sort(table.date.unique())[-steps]
    return table[~is_later], table[is_later]


def config_of(table, *keys):
    return nirtrain.init(table, target="y", overrides=["data.time=date", *keys])


def trained(table, out, *keys, settings=("epochs=1",)):
    return nirtrain.train(
        config_of(table, *keys), overrides=["folds=2", *settings], out=out, threads=1
    )
