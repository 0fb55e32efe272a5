"""The functions on the manual's page about ONNX give what `predict` reads."""

import re

import numpy as np
import pytest
from PIL import Image

from nirtrain.data.kinds.tokens import Bags, Tokenizer
from nirtrain.data.read.picture import Form, open_picture, pixels_of


def function(repository, name):
    page = (repository / "docs/reference/export.md").read_text("utf-8")
    [block] = (b for b in re.findall(r"```python\n(.*?)```", page, re.S) if f"def {name}" in b)
    names = {}
    exec(block, names)
    return names[name]


@pytest.mark.parametrize("resize", ["stretch", "crop"])
def test_the_pixels_of_a_large_jpeg(repository, tmp_path, resize):
    path = tmp_path / "large.jpg"
    noise = np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)
    Image.fromarray(noise).save(path)
    form = Form((48, 64, 3), resize, "uint8", 255)
    expected = pixels_of(open_picture(str(path), 64), form, str(path))
    np.testing.assert_array_equal(function(repository, "pixels")(path, 64, 48, resize), expected)


@pytest.mark.parametrize("settings", [{}, {"longest": 20, "folds": False}])
def test_the_tokens_of_any_run(repository, settings):
    cell = "It\u2019s Straße है। نعم، and some more"
    expected = Bags.of([Tokenizer(**settings).spaced(cell)]).slots.tolist()
    assert sorted(function(repository, "tokens")(cell, **settings)) == expected
