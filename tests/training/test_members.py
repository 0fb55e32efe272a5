"""Members that train side by side, and the scores that they give out of fold."""

import signal
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from benchmarks.reliability.kills import outcome
from nirtrain.model.weights import read_tensors, write_tensors
from nirtrain.runs.folder import RunFolder
from nirtrain.training import members, pace
from nirtrain.training.trainer import Trainer
from tests.tables import HIDDEN, orders, save

STATEFUL = {
    "folds": 4,
    "epochs": 4,
    "average": 0.9,
    "optimizer": "adamw",
    "lr": {"base": 0.05, "schedule": {"type": "plateau", "factor": 2, "patience": 1}},
    "minibatch": {"size": 16, "schedule": "adaptive"},
    "early_stopping": {"patience": 3},
}


def test_the_same_bytes_on_any_threads(cli, table_config):
    config = table_config(**STATEFUL)
    for threads in 1, 2, 3, 9:
        cli("train", config, "--out", f"on-{threads}", "--threads", threads, status=0)
        assert outcome(Path(f"on-{threads}")) == outcome(Path("on-1"))


@pytest.mark.parametrize(("threads", "then"), [(1, 2), (3, 1)])
@pytest.mark.parametrize("step", [1, 10])
def test_resumed_is_unbroken(cli, table_config, monkeypatch, threads, then, step):
    config, train = table_config(**STATEFUL), Trainer.train
    cli("train", config, "--out", "unbroken", status=0)

    def interrupted(self, position, size, rates, steps_done, momenta):
        if steps_done == step:
            monkeypatch.setattr(Trainer, "train", train)
            signal.raise_signal(signal.SIGINT)
        return train(self, position, size, rates, steps_done, momenta)

    for module in pace, members:
        monkeypatch.setattr(module, "CALL_SECONDS", 0)
    monkeypatch.setattr(Trainer, "train", interrupted)
    cli("train", config, "--out", "run", "--threads", threads, status=130)
    state = RunFolder(Path("run")).checkpoint().snapshot.state
    assert max(member.steps for member in state.members) > state.counted
    cli("predict", "run", "t.csv", status=0)
    cli("resume", "run", "--threads", then, status=0)
    assert outcome(Path("run")) == outcome(Path("unbroken"))


def test_every_back_end_agrees(cli, table_config, backend):
    config = table_config(orders(60), folds=2, epochs=1, optimizer="sgd", average=0.5)
    cli("train", config, "--out", "plain", "--backend", "numpy", status=0)
    cli("train", config, "--out", "run", "--backend", backend, status=0)
    ours, plain = (read_tensors(Path(run, "model.safetensors")) for run in ("run", "plain"))
    assert np.abs(plain["members.1.layers.0.categories"]).max() > 1e-4
    for name in plain:
        np.testing.assert_allclose(ours[name], plain[name], rtol=1e-5, atol=1e-6, err_msg=name)
    losses = [
        cli("eval", "run", "--json", "--backend", each, status=0).lines[0]["loss"]
        for each in (backend, "numpy")
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_predict_averages_and_eval_asks_the_member_that_did_not_train(cli, table_config):
    columns = orders() | {"y": orders()["items"] + np.linspace(-9, 9, 150)}
    config = table_config(columns, folds=3, keep="best")
    assert "Out-of-fold RMSE" in cli("train", config, "--out", "run", status=0).out
    run, fold = nirtrain.load("run"), RunFolder(Path("run")).membership().places
    together, scores = run.predict("t.csv"), run.evaluate()

    weights, alone = read_tensors(path := Path("run/model.safetensors")), []
    for member in "012":
        write_tensors(path, {"": {n: weights[f"members.{member}{n[9:]}"] for n in weights}})
        alone.append(nirtrain.load("run").predict("t.csv"))
    assert np.ptp(alone, axis=0).min() > 1e-3
    np.testing.assert_allclose(together, np.mean(alone, axis=0), atol=1e-5)
    errors = np.choose(fold, alone) - columns["y"]
    assert (scores["split"], scores["samples"]) == ("out_of_fold", 150)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert scores["rmse"] == pytest.approx(min(line["val_rmse"] for line in run.history), rel=1e-5)


@pytest.mark.parametrize("size", [0, 8])
def test_random_labels_and_near_unique_codes_score_chance(cli, table_config, size):
    chance = np.random.default_rng(0)
    codes = np.char.add("c", chance.integers(0, 900, 1500).astype(str))
    columns = {"code": codes, "x": chance.normal(size=1500), "y": chance.choice(["a", "b"], 1500)}
    layers = [{"type": "embedding", "size": size, "bins": 0, "waves": 0}, *HIDDEN]
    config = table_config(columns, layers, {"categorical": ["code"]}, folds=4, epochs=8)
    last = cli("train", config, "--json", status=0).lines[-1]
    assert abs(cli("eval", "--json", status=0).lines[0]["accuracy"] - 0.5) < 0.04
    # A learnt vector memorizes its samples. A target mean has nothing to give away.
    assert last["train_accuracy"] > 0.75 if size else last["train_accuracy"] < 0.56


def test_no_label_reaches_the_member_that_holds_it_out(cli, table_config):
    table = orders() | {"y": np.linspace(-1, 1, 150)}
    cli("train", table_config(table, folds=3), "--out", "before", status=0)
    rows = np.flatnonzero(RunFolder(Path("before")).membership().places == 0)
    table["y"][rows] = table["y"][rows[::-1]]
    cli("train", table_config(table, folds=3), "--out", "after", status=0)
    before, after = (read_tensors(Path(run, "model.safetensors")) for run in ("before", "after"))
    changed = {name[:9] for name in before if not np.allclose(before[name], after[name], atol=1e-4)}
    assert changed == {"members.1", "members.2"}


def test_later_rows_are_validated_by_all_the_members(cli, table_config):
    table = orders() | {"day": np.arange(150) // 3 * 2}
    config = table_config(table, data={"time": "day", "validation": 0.2}, folds=3, keep="best")
    lines = cli("train", config, "--json", status=0).lines
    [scores] = cli("eval", "--json", status=0).lines
    assert (scores["split"], scores["samples"]) == ("validation", 30)
    assert scores["loss"] == pytest.approx(min(line["val_loss"] for line in lines))


def test_a_share_that_folds_leave_unused_is_named(cli, table_config):
    for share, folds, is_named in (0.3, 3, True), (0.1, 3, False), (0.3, None, False):
        config = table_config(data={"validation": share}, folds=folds)
        assert ("no effect" in cli("plan", config, status=0).err) == is_named


def test_uneven_folds_with_weights(cli, table_config):
    table = orders() | {"who": np.maximum(np.arange(150), 80) // 2, "w": np.arange(150) % 5}
    config = table_config(table, data={"group": "who", "weight": "w"}, folds=3)
    last = cli("train", config, "--json", status=0).lines[-1]
    assert cli("eval", "--json", status=0).lines[0]["loss"] == pytest.approx(last["val_loss"])


def test_images_have_folds_too(cli, write_config):
    config = write_config(folds=3, epochs=10, lr=0.1, data={"test": None})
    cli("train", config, status=0)
    [scores] = cli("eval", "--json", status=0).lines
    assert scores["split"] == "out_of_fold" and scores["accuracy"] > 0.8


def test_a_divergence_is_reported_from_any_thread(cli, table_config):
    config = table_config(folds=3, lr=1e30, optimizer="sgd")
    assert "training diverged" in cli("train", config, "--threads", 2, status=1).err


def test_all_members_count_towards_the_limit_on_parameters(cli, table_config):
    wide = {"type": "dense", "units": 2450}
    config = table_config(layers=[wide, wide, "dense"], folds=60)
    assert "folds: the members have 36" in cli("plan", config, status=2).err


def test_the_other_commands_take_folds(cli, table_config):
    groups = [{"match": "layers.0", "lr_factor": 2}]
    config = table_config(folds=3, optimizer={"type": "adamw", "groups": groups}, epochs=12)
    assert "150 training in 3 folds" in cli("plan", config, status=0).out
    assert "3 networks, each with" in cli("train", config, "--out", "run", status=0).err
    cli("resume", "run", "--epochs", 13, status=0)
    [found] = cli("explain", "run", "--json", status=0).lines
    assert found["split"] == "out_of_fold" and set(list(found["importance"])[:2]) == {
        "price",
        "shop",
    }
    cli("sweep", config, "--set=epochs=2", "--vary", "lr.base=0.01,0.1", status=0)
    cli("tune", config, status=0)
    save("new.csv", orders(seed=1))
    for more in [], ["--set=folds=null"]:
        start = "--set=model.weights=run", "--set=data.train=new.csv", "--set=epochs=1", *more
        assert cli("train", config, *start, "--json", status=0).lines[0]["val_accuracy"] > 0.8
    pytest.importorskip("matplotlib")
    cli("report", "run", "--out", "r.html", status=0)
    assert "out-of-fold" in Path("r.html").read_text()


@pytest.mark.parametrize("layers", [HIDDEN, ["embedding", *HIDDEN]])
def test_export_gives_the_whole_ensemble(cli, table_config, layers):
    onnxruntime = pytest.importorskip("onnxruntime")
    cli("train", table_config(layers=layers, folds=3), "--out", "run", status=0)
    new = orders(seed=1)
    new["shop"][:3] = "closed", "", "SHOP 3"
    del new["y"]
    run = nirtrain.load("run")
    feed = {k: v.astype(object if v.dtype.kind == "U" else float) for k, v in new.items()}
    [actual] = onnxruntime.InferenceSession(run.export()).run(None, feed)
    expected = run.predict(save("new.csv", new), probabilities=True)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def test_no_member_is_validated_on_a_row_that_it_has_ever_trained_on(table_config):
    """Each run starts from the one before, on a window of rows that moves, and comes back."""
    table = orders(400) | {"price": np.arange(400) + 0.5}
    config, trained, start = table_config(epochs=1), [set()], []
    months = [(0, 150, 4), (50, 220, 4), (0, 260, 3), (0, 300, 6), (0, 300, None), (0, 400, 4)]
    for month, (first, end, folds) in enumerate(months):
        save("t.csv", {name: column[first:end] for name, column in table.items()})
        changes = [*start, f"folds={folds or 'null'}", f"data.split_seed={month}"]
        run = nirtrain.train(config, overrides=changes, backend="numpy")
        places = RunFolder(run.folder).membership().places
        validated = RunFolder(run.folder).membership().validation
        trained = [set(trained[member % len(trained)]) for member in range(folds or 1)]
        for member, rows in enumerate(trained):
            left_out = places == (member if folds else -1)
            rows |= set(first + np.flatnonzero(~left_out))
            assert not rows & set(first + validated[left_out[validated]])
        assert run.evaluate()["samples"] == len(validated) >= 25
        assert month != 1 or len(validated) == end - first
        start = [f"model.weights={run.folder}"]
