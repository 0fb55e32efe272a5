"""The JSON Schema agrees with the loader."""

from pathlib import Path

import pytest
import yaml

from nirtrain.config.load import dump_config, load_config
from nirtrain.config.schema import json_schema

jsonschema = pytest.importorskip("jsonschema")

ROOT = Path(__file__).parents[2]
SCHEMA = json_schema()
BASE = {"epochs": 1, "data": {"train": "a.csv"}, "model": {"layers": ["dense"]}}
accepts = jsonschema.Draft202012Validator(SCHEMA).is_valid


def test_it_is_a_schema():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


def test_every_key_is_described_and_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").rglob("*.md"))
    for section in [SCHEMA, *SCHEMA["$defs"].values()]:
        for name, key in section["properties"].items():
            assert key.get("description") or "$ref" in key, name
            assert f"{name}`" in manual or f"{name}:" in manual, name


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.stem)
def test_it_accepts_the_examples_short_and_in_full(path):
    assert accepts(yaml.safe_load(path.read_text()))
    assert accepts(yaml.safe_load(dump_config(load_config(path).config)))


@pytest.mark.parametrize(
    "change",
    [
        {"lr": -1},
        {"lr": {"schedule": "exp"}},
        {"lr": {"schedule": {"type": "exp", "target_factor": 0.1}}},
        {"minibatch": 0.5},
        {"optimizer": {"momentum": 0.9}},
        {"model": {"layers": ["conv"]}},
        {"model": {"layers": [{"type": "residual", "layers": ["softmax"]}]}},
        {"shedule": 1},
    ],
)
def test_it_refuses_mistakes(change):
    assert accepts(BASE)
    assert not accepts(BASE | change)
