"""A function's keyword arguments are config keys like any others."""

import json
import pickle
import subprocess
import sys
from typing import Annotated, Literal

import pytest
import yaml
from pydantic import Field

from nirtrain import plugins
from nirtrain.config.load import dump_config, load_config
from nirtrain.errors import InputError
from tests.plugins.conftest import MINE


def with_layer(layer):
    layers = [{"type": "residual", "layers": [layer]}, "dense"]
    return load_config({"epochs": 1, "data": {"train": "a.csv"}, "model": {"layers": layers}})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("model.layers.1.scal=2", 'model.layers.1.scal: unknown key; did you mean "scale"?'),
        ("model.layers.1=rms_nrom", 'did you mean "rms_norm"?'),
        ("lr.schedule.cycles=1.5", "lr.schedule.cycles: must be a whole number, not 1.5"),
        ("loss.gamma=big", "loss.gamma: must be a number, not big"),
        ("minibatch.schedule=linear", "minibatch.schedule.final_factor: is missing"),
    ],
)
def test_mistakes_are_located(cli, config, mine, change, expected):
    assert expected in cli("plan", config, "--plugin", mine, "--set", change, status=2).err


def test_a_config_alone_runs_no_code(cli, config, mine):
    error = cli("plan", config, status=2).err
    assert 'unknown type "rms_norm"' in error
    assert "--plugin" in error


def test_the_schema_has_the_plugins(cli, config, mine):
    jsonschema = pytest.importorskip("jsonschema")
    settings = yaml.safe_load(config.read_text("utf-8"))
    assert not jsonschema.Draft202012Validator(json.loads(cli("schema").out)).is_valid(settings)
    text = cli("schema", "--plugin", mine, status=0).out
    assert jsonschema.Draft202012Validator(json.loads(text)).is_valid(settings)
    assert "Divide each pixel's channels" in text


def test_every_kind_of_key_survives_yaml_and_pickle():
    with_layer("relu")  # the config's models are now built, and must learn of a later plug-in

    @plugins.layer("odd")
    def odd(
        layer: "OnlyForTypeCheckers",  # noqa: F821
        x,
        power=2,
        *,
        kind: Literal["left", "right"] = "left",
        sizes: list[int] = [1],  # noqa: B006
        limit: "float | None" = None,
        share: Annotated[float, Field(gt=0, lt=1)] = 0.5,
        on=False,
    ):
        return x

    config = with_layer({"type": "odd", "power": 2.5, "kind": "Right", "on": True}).config
    [layer] = config.model.layers[0].layers
    expected = {
        "power": 2.5,
        "kind": "right",
        "sizes": [1],
        "limit": None,
        "share": 0.5,
        "on": True,
    }
    assert layer.keyword_values == expected
    assert load_config(yaml.safe_load(dump_config(config))).config == config
    assert pickle.loads(pickle.dumps(config)) == config
    with pytest.raises(InputError, match="share: must be below 1"):
        with_layer({"type": "odd", "share": 1})


def takes_too_few(x): ...
def takes_anything(layer, x, **keys): ...
def takes_a_type(layer, x, *, type: int = 1): ...
def takes_a_dict(layer, x, *, table: dict): ...
def takes_null(layer, x, *, limit: float | None = 1.0): ...
def is_fine(layer, x): ...


@pytest.mark.parametrize(
    ("name", "function", "expected"),
    [
        ("mine", takes_too_few, r"a layer takes \(layer, x\)"),
        ("mine", takes_anything, "give each key a keyword argument"),
        ("mine", takes_a_type, "`type` cannot be the name"),
        ("mine", takes_a_dict, "cannot give `table` a value"),
        ("mine", takes_null, "its default must be None"),
        ("My Layer", is_fine, "cannot be a name"),
        ("relu", is_fine, "is a built-in layer"),
        ("attention", is_fine, "is a built-in layer"),
        (is_fine, is_fine, "needs a name"),
    ],
)
def test_an_unusable_function_is_refused_at_its_line(name, function, expected):
    line = function.__code__.co_firstlineno
    with pytest.raises(InputError, match=rf"test_keys\.py:{line}: .*{expected}"):
        plugins.layer(name)(function)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n\ndef broken(:\n", "bad.py:3: SyntaxError"),
        ("\nimport no_such_module\n", "bad.py:2: ModuleNotFoundError"),
        (MINE, "also defines the "),
    ],
    ids=["syntax", "import", "twice"],
)
def test_a_bad_file_is_refused(cli, write, mine, text, expected):
    error = cli("schema", "--plugin", mine, "--plugin", write(text, "bad.py"), status=2).err
    assert expected in error
    assert "Traceback" not in error


def test_a_missing_file_is_refused(cli):
    assert "nowhere.py: no such file" in cli("schema", "--plugin", "nowhere.py", status=2).err


def test_reading_a_config_needs_no_numpy(write_config):
    script = (
        "import sys; from nirtrain.config.load import load_config; load_config(sys.argv[1]); "
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, write_config()], check=True)
