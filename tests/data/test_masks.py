"""Segmentation masks in class folders are not samples."""

import numpy as np
import pytest
from PIL import Image

from nirtrain.config.load import load_config

CHANCE = np.random.default_rng(0)


def photograph():
    return Image.fromarray(CHANCE.integers(0, 256, (4, 4, 3), np.uint8)).resize((40, 40))


def mask():
    pixels = np.zeros((40, 40), np.uint8)
    pixels[CHANCE.integers(20) : 30, 8:24] = 255
    return Image.fromarray(pixels)


def save(root, pictures):
    for at in range(8):
        for name, draw in pictures.items():
            path = root / "ab"[at % 2] / name.format(at)
            path.parent.mkdir(parents=True, exist_ok=True)
            draw().save(path)
    return root


@pytest.mark.parametrize(
    ("photo_name", "mask_name"),
    [
        ("{}.jpg", "{}.png"),
        ("x ({}).png", "x ({})_mask_1.png"),
        ("{}.jpg", "mask_{}.jpg"),
        ("images/{}.png", "masks/{}.png"),
    ],
)
def test_masks_are_refused_or_left_out(load, refusal, tmp_path, photo_name, mask_name):
    root = save(tmp_path / "tiles", {photo_name: photograph, mask_name: mask})
    assert "data.skip_masks" in refusal(root)
    dataset = load(root, skip_masks=True, validation=0)
    assert all(len(np.unique(pixels)) > 100 for pixels in dataset.train.inputs)
    assert len(dataset.train) == 8 and "8 pictures as masks" in dataset.notes[0]
    assert len(load(root, skip_masks=False, validation=0).train) == 16


@pytest.mark.parametrize(
    "pictures",
    [
        {"{}.jpg": photograph, "{}.png": photograph},
        {"{}.png": photograph, "{}_mask.png": photograph},
        {"{}.bmp": mask, "{}.png": mask},
        {"one/{}.png": photograph, "two/{}.png": mask},
    ],
)
def test_other_pictures_that_share_a_name_are_samples(load, tmp_path, pictures):
    assert len(load(save(tmp_path / "tiles", pictures), validation=0).train) == 16


def test_init_writes_that_masks_are_skipped(cli, tmp_path):
    cli("init", save(tmp_path / "tiles", {"{}.jpg": photograph, "{}.png": mask}), status=0)
    assert load_config("tiles.yaml").config.data.skip_masks
