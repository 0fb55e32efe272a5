"""Forecasts from the config that `init` writes."""

import io
import signal
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import nirtrain
from benchmarks.reliability.kills import outcome
from nirtrain.errors import InputError
from nirtrain.training import members, pace
from nirtrain.training.trainer import Trainer
from tests.series.tables import WEEK, config_of, of_dates, split, stores, trained

PAST, FUTURE = split(stores(), 28)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    PAST.to_csv(folder / "past.csv", index=False)
    return trained(folder / "past.csv", folder / "run", settings=())


def test_every_store_is_forecast_at_its_own_size(run):
    errors = abs(run.predict(FUTURE) / FUTURE.y - 1).groupby(FUTURE.store).mean()
    assert errors.max() < 0.08


def test_the_effect_of_a_promotion_is_recovered(run):
    promoted, usual = (run.predict(FUTURE.assign(offer=offer)) for offer in ("yes", "no"))
    assert np.mean(promoted / usual - 1) == pytest.approx(0.5, rel=0.1)


def test_scores_are_those_of_the_predictions(run):
    scores = run.evaluate(pd.concat([PAST[-5:], FUTURE]), by="store")
    scales = PAST.groupby("store").y.diff(7).abs().groupby(PAST.store).mean()

    def mase(predicted):
        return (abs(FUTURE.y - predicted).groupby(FUTURE.store).mean() / scales).mean()

    predicted = run.predict(FUTURE)
    last_week = PAST.groupby("store").tail(7).y.to_numpy().reshape(-1, 7)
    assert scores["samples"] == len(FUTURE) and len(scores["by"]) == 6
    assert scores["mase"] == pytest.approx(mase(predicted), rel=1e-5)
    assert scores["wape"] == pytest.approx(abs(FUTURE.y - predicted).sum() / FUTURE.y.sum())
    assert scores["baseline_mase"] == pytest.approx(mase(np.tile(last_week, 4).ravel()), rel=1e-5)
    assert scores["last_value_mase"] == pytest.approx(mase(last_week[:, -1].repeat(28)), rel=1e-5)
    assert 0.8 < scores["coverage"] < 0.98


def test_a_row_has_one_answer_however_it_is_given(run):
    whole = run.predict(FUTURE)
    row = FUTURE.iloc[40]
    bare = {"store": row.store, "date": str(row.date.date()), "offer": row.offer}
    assert run.predict(bare)[0] == pytest.approx(whole[40], rel=1e-6)
    assert np.array_equal(run.predict(FUTURE[::-1].drop(columns="region")), whole[::-1])


def test_newer_history_moves_the_forecast_and_adds_series(run, caplog):
    first, later = split(FUTURE, 7)
    newer = pd.concat([PAST, first]).query("store == 'store 1'").assign(store="opened")
    rows = later.query("store == 'store 1'")
    run.predict(rows.assign(store="opened"))
    assert "7 of 7 rows are of a new series" in caplog.text
    assert run.unfamiliar(rows.assign(store="opened")).all()

    copied = run.predict(rows.assign(store="opened"), history=newer.assign(y=newer.y * 3))
    assert copied == pytest.approx(3 * rows.y, rel=0.2)
    assert np.array_equal(run.predict(later, history=PAST), run.predict(later))
    assert run.next_rows(history=first)["date"][0] == later.date.min()


def test_what_has_no_answer_is_refused(run, cli):
    with pytest.raises(InputError, match="not after the last known date of its series, 2023-06-22"):
        run.predict(PAST)
    with pytest.raises(InputError, match="between the steps"):
        run.predict(FUTURE.assign(date=FUTURE.date + pd.Timedelta(hours=12)))
    with pytest.raises(InputError, match="no reasons"):
        run.contributions(FUTURE)
    assert "needs offer for each date" in cli("predict", run.folder, status=2).err
    assert "cannot shuffle" in cli("explain", run.folder, status=2).err


def test_a_date_far_past_the_horizon(run, caplog):
    rows = FUTURE.assign(date=FUTURE.date + pd.Timedelta(weeks=40))
    assert np.median(abs(run.predict(rows) / rows.y - 1)) < 0.1
    assert "further ahead" in caplog.text


def exported(run, past, future, ahead):
    """Run the ONNX file on regular series that all have the same dates."""
    session = onnxruntime.InferenceSession(run.export())
    key = past.columns[0]
    feed = {"steps ahead": np.asarray(ahead, float)}
    for port in session.get_inputs():
        name = port.name.removesuffix(" history")
        if name != port.name:
            wide = past.pivot(index=key, columns="date", values=name).loc[future[key]].to_numpy()
            gap = "" if wide.dtype == object else np.nan
            padded = np.concatenate([np.full((len(wide), port.shape[1]), gap, wide.dtype), wide], 1)
            feed[port.name] = padded[:, -port.shape[1] :]
        elif name == "date":
            feed[name] = future.date.to_numpy("datetime64[s]").astype(float)
        elif name in future:
            feed[name] = future[name].to_numpy()
    return session.run(["quantiles"], feed)[0]


def test_onnx_takes_the_history(run):
    found = exported(run, PAST, FUTURE, (FUTURE.date - PAST.date.max()).dt.days)
    assert found == pytest.approx(run.predict(FUTURE, quantiles=True), rel=1e-4)


def test_onnx_reads_earlier_years_and_prices(tmp_path):
    table = stores(2, 800).drop(columns=["offer", "region"])
    table["price"] = np.random.default_rng(0).uniform(1, 2, len(table))
    table["y"] /= table.price
    past, future = split(table, 10)
    run = trained(past, tmp_path / "run")
    found = exported(run, past, future, (future.date - past.date.max()).dt.days)
    assert found == pytest.approx(run.predict(future, quantiles=True), rel=1e-4)


def test_onnx_takes_a_series_with_few_values_or_none(run):
    young = PAST.assign(y=PAST.y.where((PAST.store > "store 2") & (PAST.date == PAST.date.max())))
    rows = FUTURE.assign(store="new " + FUTURE.store)
    known = young.assign(store="new " + young.store)
    ahead = (FUTURE.date - PAST.date.max()).dt.days.where(FUTURE.store > "store 2", 1)
    wanted = run.predict(rows, quantiles=True, history=known)
    assert exported(run, known, rows, ahead) == pytest.approx(wanted, rel=1e-4)


def test_the_report_draws_the_series(run, cli):
    cli("report", run.folder, "--out", "report.html", status=0)
    page = Path("report.html").read_text("utf-8")
    assert page.count(" (MASE ") == 6 and "store 5" in page


def test_flat_zero_negative_and_repeating_series_go_on_as_they_are(cli):
    dates = pd.date_range("2023-01-02", periods=84)
    table = of_dates(dates, (0, -50, 3, 1e9), WEEK)
    table = pd.concat([table, of_dates(dates, [7.5]), of_dates(dates[-17:], [40])])
    past, future = split(table, 14)
    past.to_csv("past.csv", index=False)
    cli("init", "past.csv", "--target=y", "--set=data.time=date", "--set=data.horizon=14", status=0)
    said = cli("train", "past.yaml", "--out", "run", "--set=folds=2", status=0)
    assert "repeating the last value   MASE" in said.out
    found = pd.read_csv(io.StringIO(cli("predict", "run", status=0).out))
    assert list(found) == ["id", "date", "y", "y q0.05", "y q0.95"]
    found, future = (each.sort_values("id", kind="stable") for each in (found, future))
    assert list(found.date) == list(future.date.astype(str)) and list(found.id) == list(future.id)
    assert found.y.to_numpy() == pytest.approx(future.y, rel=0.03, abs=0.01)


def test_intervals_of_random_walks_widen_with_distance(tmp_path):
    chance = np.random.default_rng(0)
    dates = pd.date_range("2010-01-01", periods=60, freq="MS")
    table = of_dates(dates, range(40))
    table["y"] = (
        chance.normal(size=(40, 60)).cumsum(1) * np.geomspace(1, 100, 40)[:, None]
    ).ravel()
    run = trained(table, tmp_path / "run", settings=())
    low, _, high = run.predict(run.next_rows(), quantiles=True).T
    widths = (high - low).reshape(40, 12)
    assert np.median(widths[:, -1] / widths[:, 0]) > 2
    by_name = dict(zip(run.next_rows()["id"][::12], widths.mean(axis=1), strict=True))
    assert by_name["s39"] > 30 * by_name["s0"]

    ends = pd.DataFrame(run.next_rows()).assign(date=lambda x: x.date + pd.offsets.MonthEnd(0))
    assert np.array_equal(run.predict(ends), run.predict(run.next_rows()))


@pytest.mark.parametrize("form", ["frame", "text"])
def test_hours_follow_the_local_clock_across_summer_time(tmp_path, form):
    hours = pd.date_range("2023-10-01", "2023-11-05 23:00", freq="h", tz="Europe/Vienna")
    table = pd.DataFrame({"date": hours, "y": 10.5 + 40 * (hours.hour == 7)})
    past, future = table[table.date < "2023-10-28"], table[table.date >= "2023-10-28"][:72]
    given = (lambda x: x) if form == "frame" else (lambda x: x.assign(date=x.date.astype(str)))
    run = trained(given(past), tmp_path / "run")
    assert run.predict(given(future)) == pytest.approx(future.y, abs=1)
    assert run.predict(given(table[-24:]), history=given(table[:-24])) == pytest.approx(
        table.y[-24:], abs=1
    )
    with pytest.raises(InputError, match="another offset"):
        run.predict(given(future.assign(date=future.date.dt.tz_convert("UTC"))))


def test_hours_follow_the_week(tmp_path):
    hours = pd.date_range("2023-10-02", periods=24 * 42, freq="h")
    load = 100 + 60 * (hours.day_of_week < 5) * hours.hour.isin(range(8, 18))
    table = pd.DataFrame({"date": hours, "y": np.random.default_rng(0).normal(load, 2)})
    past, future = split(table, 96)
    assert abs(trained(past, tmp_path / "run").predict(future) - future.y).mean() < 3


def test_resumed_is_unbroken(cli, monkeypatch):
    stores(3, 90).to_csv("past.csv", index=False)
    cli("init", "past.csv", "--target=y", "--set=data.time=date", status=0)
    options = "past.yaml", "--set=epochs=2", "--set=folds=2"
    cli("train", *options, "--out", "unbroken", "--threads", 2, status=0)
    train, calls = Trainer.train, iter(range(10**6))

    def interrupted(*arguments):
        if next(calls) == 30:
            signal.raise_signal(signal.SIGINT)
        return train(*arguments)

    for module in pace, members:
        monkeypatch.setattr(module, "CALL_SECONDS", 0)
    monkeypatch.setattr(Trainer, "train", interrupted)
    cli("train", *options, "--out", "run", "--threads", 1, status=130)
    cli("resume", "run", status=0)
    assert outcome(Path("run")) == outcome(Path("unbroken"))


def test_a_warm_start_forecasts_from_its_own_last_date(run, tmp_path):
    config = config_of(pd.concat([PAST, FUTURE]))
    settings = ["epochs=1", f"model.weights={run.folder.as_posix()}"]
    later = nirtrain.train(config, overrides=settings, out=tmp_path / "run", threads=1)
    assert later.next_rows()["date"][0] == FUTURE.date.max() + pd.Timedelta(days=1)
