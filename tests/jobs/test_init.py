import numpy as np
import pytest
from PIL import Image

import nirtrain
from nirtrain.config.load import load_config
from nirtrain.data.paths import source_paths
from nirtrain.jobs.init.example import example_names
from tests.tables import orders, save


def test_three_commands_from_a_table_to_predictions(cli, write, penguins):
    write(penguins, "penguins.csv")
    cli("init", "penguins.csv", "--target", "species", status=0)
    lines = cli("train", "penguins.yaml", "--backend=numpy", "--json", status=0).lines
    assert lines[-1]["val_accuracy"] >= 0.97
    assert cli("predict", "penguins.csv", "--backend=numpy").out.startswith("species\nAdelie\n")
    assert "exists" in cli("init", "penguins.csv", status=2).err


@pytest.mark.parametrize("name", ["no", "007", "2020", "a: b, #c", "1e3", "größe"])
def test_any_column_name_survives_the_config(cli, write, name):
    rows = "".join(f"{'ab'[i % 2]},{i * 7 % 5}.5\n" for i in range(20))
    path = write(f'"{name}",x\n{rows}', "my data/#1 [new].csv")
    cli("init", path, "--target", name, "--out", "configs/first.yaml", status=0)
    data = load_config("configs/first.yaml").config.data
    assert data.target == name and data.train.samefile(path)


def test_a_rare_class_gets_no_weight_and_the_best_epoch_is_kept(cli, write):
    write("".join(f"{i * 7 % 31},{'ab'[i % 9 == 0]}\n" for i in range(180)))
    assert '"column 2" as the target' in cli("init", "table.csv", status=0).err
    config = load_config("table.yaml").config
    assert config.data.target == 2 and config.loss is None and config.keep == "best"


@pytest.mark.parametrize(
    ("column", "target", "leaks"),
    [
        (lambda i: "xy"[i % 3 == 0], lambda i: i % 3 == 0, True),
        (lambda i: "" if i % 3 else f"2024-01-{i % 28 + 1:02}", lambda i: i % 3 == 0, True),
        (lambda i: 0 if i % 3 else i + 0.5, lambda i: i % 3 == 0, True),
        (lambda i: round(np.log(i * 7 % 120 + 1.5), 4), lambda i: i * 7 % 120 + 0.5, True),
        (lambda i: f"product {i % 30}", lambda i: i % 3 == 0, False),
        (lambda i: i * 7 % 120 / 2, lambda i: i * 7 % 120 > 50, True),
    ],
    ids=["renamed", "filled in later", "zero unless", "logarithm", "a code", "a threshold"],
)
def test_a_column_that_gives_the_target_away_is_left_out(cli, write, column, target, leaks):
    write("x,other,y\n" + "".join(f"{i * 37 % 101},{column(i)},{target(i)}\n" for i in range(120)))
    said = cli("init", "table.csv", status=0).err
    assert ("gives the target away" in said) == leaks
    assert load_config("table.yaml").config.data.ignore == ["other"] * leaks


def test_a_recurring_id_and_a_date_are_pointed_out(cli, write):
    rows = (
        f"{i % 30},2024-03-{i % 28 + 1:02},{i * 37 % 101},{'ab'[i % 7 > 3]}\n" for i in range(120)
    )
    write("customer_id,placed,x,y\n" + "".join(rows))
    said = " ".join(cli("init", "table.csv", status=0).err.split())
    assert "data.group: customer_id" in said and "data.time: placed" in said
    assert (
        "data.time:"
        not in cli("init", "table.csv", "--set=data.time=placed", "--force", status=0).err
    )


@pytest.mark.parametrize("effect", ["of its own", "a trend", "none"])
def test_a_number_whose_rows_are_alike_is_pointed_out_as_a_group(caplog, effect):
    chance = np.random.default_rng(0)
    number = chance.integers(40, size=800)
    means = {"of its own": chance.normal(size=40), "a trend": np.sin(np.arange(40) / 6)}
    y = means.get(effect, np.zeros(40))[number] + chance.normal(size=800)
    nirtrain.init({"x": chance.normal(size=800), "k": number, "y": y})
    assert ("data.group: k" in caplog.text) == (effect == "of its own")


def test_python_gives_the_config_that_the_command_writes(cli):
    path = save("t.csv", table := orders())
    cli("init", path, "--target=gift", "--set=data.ignore=[size]", status=0)
    config = nirtrain.init(path, target="gift", overrides=["data.ignore=[size]"])
    assert load_config(config).config == load_config("t.yaml").config
    held = nirtrain.init(table, target="gift", overrides="data.ignore=[size]")
    assert held["data"]["train"] is table and held["model"] == config["model"]
    assert nirtrain.train(held, overrides=["epochs=1", "folds=2"]).classes == ["0", "1"]


def test_many_whole_numbers_may_be_classes(cli, write):
    write("x,y\n" + "".join(f"{i * 37 % 101},{i % 35}\n" for i in range(350)))
    assert "--task classification" in cli("init", "table.csv", status=0).err


def test_a_reading_key_goes_into_the_config(cli, write):
    write("x;y\n1,500;1\n2,250;2\n3,125;1\n")
    assert "--set data.KEY" in cli("init", "table.csv", status=2).err
    cli("init", "table.csv", "--set", "data.decimal=,", "--task=regression", status=0)
    data = load_config("table.yaml").config.data
    assert (data.decimal, data.task) == (",", "regression")


def test_array_files_are_paired_by_name(cli, repository, tmp_path):
    cli("init", repository / "data/fixtures/tiny-mnist", status=0)
    data = load_config("tiny-mnist.yaml").config.data
    assert data.test.labels.name == "t10k-labels-idx1-ubyte.gz" and not data.augment.flip
    np.save(tmp_path / "X_train.npy", np.random.default_rng(0).random((20, 3)))
    assert "--labels" in cli("init", "X_train.npy", status=2).err
    np.save(tmp_path / "y_train.npy", np.arange(20) % 2)
    cli("init", "X_train.npy", status=0)
    cli("plan", "X_train.yaml", status=0)


@pytest.mark.parametrize("size", [(3, 3), (8, 120), (33, 17), (300, 200)])
def test_any_size_of_picture_gets_a_model_that_fits(cli, tmp_path, size):
    for colour in "red", "blue":
        (tmp_path / "shots" / colour).mkdir(parents=True)
        for index in range(3):
            Image.new("RGB", size, colour).save(tmp_path / "shots" / colour / f"{index}.png")
    cli("init", "shots", "--from-scratch", status=0)  # a backbone would need a network
    cli("plan", "shots.yaml", status=0)


@pytest.mark.parametrize("classifies", [True, False])
@pytest.mark.parametrize("shape", [(8, 8, 1), (9, 400, 3), (17, 17, 1), (32, 32, 3), (97, 50, 3)])
def test_every_convolution_of_the_recipe_fits(cli, tmp_path, shape, classifies):
    pixels = np.random.default_rng(0).integers(256, size=(8, *shape), dtype=np.uint8)
    np.savez(tmp_path / "p.npz", x_train=pixels, y_train=np.arange(8) % 2)
    cli("init", "p.npz", "--task", "classification" if classifies else "regression", status=0)
    trained = cli("train", "p.yaml", "--set", "epochs=1", "--backend", "numpy", "--json", status=0)
    assert np.isfinite(trained.lines[0]["train_loss"])


@pytest.mark.parametrize("name", example_names())
def test_an_example_brings_its_data_or_says_how_to_fetch_it(cli, name):
    said = cli("init", "--example", name, status=0).err
    present = all(
        path.exists() for _, path in source_paths(load_config(f"{name}.yaml").config.data)
    )
    assert present != ("nirtrain fetch" in said)


def test_an_example_overwrites_nothing(cli, write):
    mine = write("mine", "data/fixtures/penguins.csv")
    assert "exists" in cli("init", "--example", "penguins", status=2).err
    assert mine.read_text() == "mine"
    assert "tiny-mnist" in cli("init", "--example", "../x", status=2).err


@pytest.mark.parametrize(
    ("name", "cell", "written"),
    [
        ("n", lambda i: i + 1, {"ignore": ["n"]}),
        ("day", lambda i: i, {}),
        ("depth", lambda i: i * 7 % 50 if i % 9 else -9999, {"missing": {"depth": [-9999]}}),
        ("depth", lambda i: i * 7 % 50 if i % 9 else "dry", {"missing": {"depth": ["dry"]}}),
        ("plan", lambda i: [9, 29, 49, 999][i % 4], {}),
        (
            "end",
            lambda i: f"2024-01-{i % 28 + 1:02}" if i % 9 else "9999-12-31",
            {"missing": {"end": ["9999-12-31"]}},
        ),
        ("date", lambda i: 45_000 + i * 7 % 90, {"dates": ["date"]}),
    ],
)
def test_a_guess_is_written_into_the_config(cli, write, name, cell, written):
    write(
        f"{name},x,y\n" + "".join(f"{cell(i)},{i * 37 % 101},{i * 5 % 7 % 2}\n" for i in range(120))
    )
    cli("init", "table.csv", status=0)
    stated = load_config("table.yaml").config.data.model_dump(exclude_defaults=True)
    assert {key: stated[key] for key in stated.keys() & {"ignore", "missing", "dates"}} == written
    cli("plan", "table.yaml", status=0)


def test_small_counts_are_a_regression(cli, write):
    counts = np.random.default_rng(0).poisson(3, 200)
    write("x,sold\n" + "".join(f"{i * 37 % 101},{count}\n" for i, count in enumerate(counts)))
    cli("init", "table.csv", status=0)
    assert load_config("table.yaml").config.data.task == "regression"
