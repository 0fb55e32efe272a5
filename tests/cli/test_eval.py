import shutil
from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.errors import InputError
from nirtrain.extras import require_extra

NUMPY = "--backend", "numpy"


@pytest.mark.parametrize(
    ("data", "split", "samples"),
    [
        ({}, "test", 30),
        ({"test": None}, "validation", 18),
        ({"test": None, "validation": 0}, "training", 90),
    ],
)
def test_it_scores_the_best_split_there_is_and_says_which(cli, write_config, data, split, samples):
    last = cli("train", write_config(data), "--out", "there", "--json", *NUMPY).lines[-1]
    (scores,) = cli("eval", "--json", *NUMPY, status=0).lines
    assert (scores["run"], scores["split"], scores["samples"]) == ("there", split, samples)
    assert np.trace(scores["confusion"]) == scores["correct"] == round(scores["accuracy"] * samples)
    if split == "validation":
        assert (scores["loss"], scores["accuracy"]) == (last["val_loss"], last["val_accuracy"])
    assert f"on the {split} data" in cli("eval", *NUMPY).out
    cli("eval", "--min-accuracy", 0, *NUMPY, status=2 if split == "training" else 0)


def test_gates(cli, write_config):
    cli("train", write_config(lr=1e-6), *NUMPY, status=0)
    accuracy = cli("eval", "--json", *NUMPY).lines[0]["accuracy"]
    cli("eval", "--min-accuracy", accuracy, *NUMPY, status=0)
    missed = cli("eval", "--min-accuracy", accuracy + 0.001, "--json", *NUMPY, status=1)
    assert "below" in missed.err and missed.lines[0]["accuracy"] == accuracy
    for option, value in ("--min-accuracy", 95), ("--min-accuracy", "nan"), ("--max-rmse", 1):
        cli("eval", option, value, *NUMPY, status=2)


def test_with_no_run(cli):
    assert "no run has been trained" in cli("eval", status=2).err
    assert "no such run" in cli("eval", "nowhere", status=2).err
    assert "not a run folder" in cli("resume", ".", status=2).err


def test_a_moved_run_stands_alone(cli, write_config):
    config = write_config()
    cli("train", config, "--out", "run", *NUMPY, status=0)
    expected = cli("eval", "--json", *NUMPY).lines[0]["loss"]
    shutil.move("run", "moved")
    arrays = dict(np.load("test.npz"))
    for path in config, Path("train.npz"):
        path.unlink()
    assert cli("eval", "moved", "--json", *NUMPY).lines[0]["loss"] == expected
    Path("test.npz").unlink()
    for name, array in arrays.items():
        np.save(name, array)
    assert "--data" in cli("eval", "moved", *NUMPY, status=2).err
    result = cli("eval", "moved", "--data", "x.npy", "--labels", "y.npy", "--json", *NUMPY)
    assert result.lines[0]["loss"] == expected


def test_changed_data_cannot_pass_for_the_validation_split(cli, write_config):
    cli("train", write_config({"test": None}), *NUMPY, status=0)
    np.savez("train.npz", **{name: array[::-1] for name, array in np.load("train.npz").items()})
    assert "has changed" in cli("eval", *NUMPY, status=2).err


def test_regression_is_reported_in_the_targets_units(cli, write_config):
    x = np.random.default_rng(0).normal(size=(200, 2))
    y = 500_000 + 1000 * x[:, 0]
    np.savez("values.npz", x=x, y=y)
    config = write_config({"train": "values.npz", "test": None}, epochs=8)
    line = cli("train", config, "--json", "--out", "run", *NUMPY, status=0).lines[-1]
    assert {"train_rmse", "val_rmse"} < line.keys() and "train_accuracy" not in line
    assert cli("eval", "--json", *NUMPY).lines[0]["rmse"] == line["val_rmse"]

    run = nirtrain.load("run", backend="numpy")
    errors, scores = run.predict(x) - y, run.evaluate(x, y)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)
    assert scores["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)
    assert scores["r2"] > 0.9
    assert "RMSE" in cli("eval", "--max-rmse", 1000, *NUMPY, status=0).out
    cli("eval", "--max-rmse", 0.001, *NUMPY, status=1)


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_two_classes_have_an_auc(cli, write_config, loss):
    x = np.linspace(-1, 1, 100)[:, None]
    np.savez("two.npz", x=x, y=(x[:, 0] > 0.5).astype(int))
    config = write_config({"train": "two.npz", "test": None}, loss=loss, epochs=10)
    cli("train", config, *NUMPY, status=0)
    assert cli("eval", "--json", *NUMPY).lines[0]["auc"] == 1


def test_class_names_stay_text(cli, write_config):
    names = ["[red]", ":smile:", "\x1b[2J"]
    rows = [f"{number % 7},{names[number % 3]}" for number in range(60)]
    Path("odd.csv").write_text("\n".join(["size,kind", *rows]))
    config = write_config({"train": "odd.csv", "test": None, "target": "kind"})
    for shown in cli("train", config, *NUMPY, status=0).err, cli("eval", *NUMPY, status=0).out:
        assert all(name in shown for name in ("[red]", ":smile:", r"\x1b[2J"))
        assert "\x1b" not in shown
    assert sorted(cli("eval", "--json", *NUMPY).lines[0]["classes"]) == sorted(names)


def test_many_classes_show_their_commonest_mistakes(cli, write_config):
    np.savez("many.npz", x=np.ones((200, 1)), y=np.arange(200) % 50)
    cli("train", write_config({"train": "many.npz", "test": None}, epochs=1), *NUMPY, status=0)
    assert "commonest mistakes" in cli("eval", *NUMPY, status=0).out


def test_the_python_api_agrees_with_the_commands(cli, write_config, capsys):
    cli("train", write_config(), "--out", "command", *NUMPY, status=0)
    expected = cli("eval", "--json", *NUMPY).lines[0]
    config = nirtrain.load("command").config.model_dump(mode="json", exclude_none=True)
    run = nirtrain.train(config, overrides="epochs=2", backend="numpy")
    assert run.evaluate()["epoch"] == 2
    assert run.resume(epochs=3).evaluate() == expected | {"run": str(run.folder)}
    assert [line["epoch"] for line in run.history] == [1, 2, 3]

    x, y = np.load("test.npz").values()
    assert run.evaluate(x, y)["loss"] == run.evaluate("test.npz")["loss"] == expected["loss"]
    assert (run.predict(x).astype(int) == y).sum() == expected["correct"]
    assert capsys.readouterr() == ("", "")
    with pytest.raises(InputError, match="two arrays"):
        run.evaluate(x)


@pytest.mark.parametrize("threads", [-1, 0, 1.5, 5000])
def test_the_python_api_refuses_odd_thread_counts(cli, write_config, threads):
    for function in nirtrain.train, nirtrain.load:
        with pytest.raises(InputError, match="threads is a whole number"):
            function(write_config(), threads=threads)


def test_a_path_beside_a_run_points_to_the_run(cli, write_config):
    cli("train", write_config(epochs=1), *NUMPY, status=0)
    assert "such as runs/small-1" in cli("eval", "runs", status=2).err
    assert (
        f"folder, {Path('runs/small-1')}"
        in cli("eval", "runs/small-1/model.safetensors", status=2).err
    )


@pytest.mark.parametrize("last", ["relu", "sigmoid", "tanh", "gelu"])
def test_a_regression_cannot_end_in_a_bounded_activation(cli, write_config, last):
    np.savez("values.npz", x=np.eye(30), y=np.arange(30) * 1000.5)
    config = write_config({"train": "values.npz", "test": None}, model={"layers": ["dense", last]})
    assert "model.layers.1: a regression's target" in cli("train", config, *NUMPY, status=2).err


def test_a_missing_extra_gets_an_install_hint():
    require_extra("test", "testing", "pytest")
    with pytest.raises(InputError, match=r'needs absent; .* pip install "\.\[report\]"'):
        require_extra("report", "the report", "pytest", "absent")
