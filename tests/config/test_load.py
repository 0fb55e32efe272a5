"""Configs as people write and save them."""

import codecs
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nirtrain.config.load import dump_config, load_config
from nirtrain.errors import InputError, SettingError
from tests.portable import not_on_windows

BASE = """\
epochs: 2
model:
  layers: [{type: dense, units: 8}, relu, dense]
data:
  train: table.csv
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(extra="", *overrides):
        path = tmp_path / "net.yaml"
        path.write_text(BASE + extra, encoding="utf-8")
        return load_config(path, overrides)

    return write_and_load


def test_defaults(load):
    loaded = load()
    config = loaded.config
    assert loaded.name == "net"
    assert (config.seed, config.lr.base, config.minibatch.size) == (0, 0.001, 64)
    assert (config.optimizer.type, config.model.init.type, config.keep) == ("adam", "he", "last")
    assert config.loss is None


def test_defaults_that_follow_other_keys(load):
    config = load("optimizer: adamw\nearly_stopping: {patience: 2}").config
    assert (config.optimizer.weight_decay, config.keep) == (0.01, "best")
    assert load("optimizer: adam").config.optimizer.weight_decay == 0


@pytest.mark.parametrize("text", ["1e-3", "1.0e-3", "0.001", "1E-3", ".001", "+1e-03"])
def test_spellings_of_a_number(load, text):
    assert load(f"lr: {{base: 5, noise: {text}}}").config.lr.noise == 0.001
    assert load("lr: 5", f"lr={text}").config.lr.base == 0.001


def test_a_dict_read_by_pyyaml_or_holding_numpy_numbers():
    values = yaml.safe_load(BASE + "lr: 1e-3") | {"epochs": np.int64(3)}
    config = load_config(values).config
    assert (config.lr.base, config.epochs) == (0.001, 3)
    assert config.data.train == Path.cwd() / "table.csv"
    assert load_config(config).config == config


@pytest.mark.parametrize(
    "name", ["no", "on", "null", "007", "true", "1.50", "1e3", "2024-01-02", "12:30", "0x1F", "0"]
)
def test_a_column_name_stays_text(load, tmp_path, name):
    config = load(f"  target: {name}\n  ignore:\n    - {name}\n    - 3").config
    assert (config.data.target, config.data.ignore) == (name, [name, 3])
    assert load("", f"data.target={name}").config.data.target == name
    saved = tmp_path / "saved.yaml"
    saved.write_text(dump_config(config))
    assert load_config(saved).config == config
    assert yaml.safe_load(saved.read_text())["data"]["target"] == name


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.text(min_size=1))
def test_any_name_survives_saving(tmp_path_factory, name):
    values = yaml.safe_load(BASE)
    values["data"]["target"] = name
    saved = tmp_path_factory.getbasetemp() / "any-name.yaml"
    saved.write_text(dump_config(load_config(values).config), encoding="utf-8")
    assert load_config(saved).config.data.target == name


def test_yes_and_no_are_booleans_where_one_is_expected(load):
    config = load("  shuffle: no\n  header: Yes").config
    assert (config.data.shuffle, config.data.header) == (False, True)


def test_anchors_and_merges(load, tmp_path):
    path = tmp_path / "merged.yaml"
    path.write_text(
        "epochs: 1\ndata: {train: a.csv}\nmodel:\n  layers:\n"
        "    - &wide {type: conv, filters: 8, kernel: 3}\n"
        "    - &far {<<: *wide, filters: 4, stride: 2}\n"
        "    - {kernel: 5, <<: [*wide, *far]}\n"
        "    - *wide\n"
    )
    layers = load_config(path, ["model.layers.3.filters=1"]).config.model.layers
    assert [(layer.filters, layer.kernel, layer.stride) for layer in layers] == [
        (8, 3, 1),
        (4, 3, 2),
        (8, 5, 2),
        (1, 3, 1),
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}\n---\n".encode(),
        lambda text: text.replace("epochs: 2", "epochs:\t2 \t").encode(),
    ],
)
def test_ways_of_saving(load, tmp_path, save):
    path = tmp_path / "other.yaml"
    path.write_bytes(save(BASE + "  target: größe"))
    assert load_config(path).config == load("  target: größe").config


def test_paths_follow_the_file_but_set_follows_the_working_directory(load, tmp_path, monkeypatch):
    elsewhere = tmp_path / "else where"
    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    load("  test: [~/my data.csv, ../2024]")
    data = load_config("../net.yaml", ["data.validation=held #1.csv"]).config.data
    assert data.train == tmp_path / "table.csv"
    assert data.test == [tmp_path / "home/my data.csv", tmp_path.parent / "2024"]
    assert data.validation == elsewhere / "held #1.csv"


@not_on_windows("symbolic links for ordinary users")
def test_a_linked_file_keeps_its_name(load, tmp_path):
    (tmp_path / "table.csv").symlink_to(tmp_path / "3f9a")
    assert load().config.data.train == tmp_path / "table.csv"


def test_set_reaches_into_shorthands_and_lists(load):
    config = load(
        "lr: 0.1\noptimizer: sgd\nminibatch: 16",
        "lr.schedule=cosine",
        "lr.schedule.target_factor=10",
        "optimizer.momentum=0.9",
        "minibatch.schedule={type: step, every: 2}",
        "model.layers.0.units=3",
        "model.layers[1]=tanh",
        "model.layers.-1.bias=false",
        "data.delimiter=|",
        "data.augment.shift=2",
    ).config
    assert (config.lr.base, config.lr.schedule.target_factor) == (0.1, 10)
    assert (config.optimizer.type, config.optimizer.momentum) == ("sgd", 0.9)
    assert (config.minibatch.size, config.minibatch.schedule.every) == (16, 2)
    first, second, last = config.model.layers
    assert (first.units, second.type, last.bias) == (3, "tanh", False)
    assert (config.data.delimiter, config.data.augment.shift) == ("|", 2)


def test_set_null_removes_a_choice(load):
    extra = "  test: b.csv\nlr: {base: 0.1, schedule: cosine}"
    config = load(extra, "lr.schedule=null", "data.test=null").config
    assert (config.lr.schedule.type, config.data.test) == ("constant", None)


def test_set_says_when_a_number_replaces_a_section(load):
    loaded = load("lr: {base: 0.1, schedule: cosine}", "lr=0.5")
    assert (loaded.config.lr.base, loaded.config.lr.schedule.type) == (0.5, "constant")
    assert "dropping lr.schedule" in loaded.notes[0]
    assert load("lr: 0.1", "lr=0.5").notes == []


def test_a_late_problem_gets_its_line(load, tmp_path):
    loaded = load("", "epochs=3")
    with pytest.raises(InputError) as caught, loaded.locating():
        raise SettingError(("model", "layers", 2, "units"), "is wrong")
    assert str(caught.value) == f"{tmp_path / 'net.yaml'}:3: model.layers.2.units: is wrong"
    with pytest.raises(InputError, match=r"^--set epochs=3: epochs: no$"), loaded.locating():
        raise SettingError(("epochs",), "no")
