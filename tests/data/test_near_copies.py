import io
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageDraw

from nirtrain.data.grain import grains
from nirtrain.data.near_copies import alike, applies, seen, thumbnails

CHANGES = {
    "resized": lambda picture: picture.resize((30, 30)),
    "encoded again": lambda picture: Image.open(jpeg(picture)),
    "cropped": lambda picture: picture.crop((1, 1, 64, 64)),
}


def jpeg(picture):
    picture.save(file := io.BytesIO(), "JPEG", quality=60)
    return file


def scenes(count, seed=0, change=lambda picture: picture):
    """Smooth pictures, as photographs are, read at 24 by 20 pixels."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8)
    pictures = (change(Image.fromarray(cells).resize((64, 64))) for cells in coarse)
    return np.stack([picture.resize((20, 24)) for picture in pictures])


@pytest.mark.parametrize("count", [20, 700], ids=["one leaf", "several"])
@pytest.mark.parametrize("change", CHANGES)
def test_copies_are_found_and_nothing_else(change, count):
    first, copies = thumbnails(scenes(count)), thumbnails(scenes(count, change=CHANGES[change]))
    firsts = alike(np.concatenate([first, copies]))
    assert firsts[:count].tolist() == list(range(count))
    assert np.mean(firsts[count:] == firsts[:count]) > 0.99 < seen(copies, first).mean()
    assert not seen(thumbnails(scenes(count, seed=1)), first).any()


def test_a_later_picture_has_one_answer_in_any_batch():
    training = thumbnails(scenes(600))
    later = np.concatenate([training[[3] * 50], thumbnails(scenes(5, seed=1))])
    assert seen(later, training).tolist() == [True] * 50 + [False] * 5
    assert seen(later[:1], training).all() and not seen(later, training[:0]).any()


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32", "float64"])
def test_the_type_and_the_scale_do_not_matter(dtype):
    pixels = scenes(30)
    assert seen(thumbnails((pixels * 200.0 + 900).astype(dtype)), thumbnails(pixels)).all()


@pytest.mark.parametrize("count", [200, 3000])
@pytest.mark.parametrize("kind", ["flat", "dark", "banded"])
def test_pictures_of_one_kind_are_no_copies(kind, count):
    noise = np.random.default_rng(0).integers(0, 60, (count, 32, 32, 3), np.uint8)
    bands = (np.arange(32) // 3 == np.arange(count)[:, None] % 10).astype(np.uint8)
    pixels = {
        "flat": np.broadcast_to(noise[:, :1, :1], noise.shape),
        "dark": noise // 30,
        "banded": noise + 180 * bands[..., None, None],
    }
    thumbs = thumbnails(pixels[kind])
    assert len(set(alike(thumbs))) > 0.99 * count
    assert not seen(thumbs[:50], thumbs[50:]).any()


def test_a_slow_film_does_not_become_one_group():
    stills = scenes(13).astype(float)
    film = [a + (b - a) * at / 50 for a, b in pairwise(stills) for at in range(50)]
    sizes = np.bincount(alike(thumbnails(np.stack(film))))
    assert 10 < sizes.max() <= len(film) / 12


def test_tiny_pictures_and_digits_are_not_compared():
    assert all(map(applies, [(12, 12, 3), (32, 32, 1), (224, 224, 3)]))
    assert not any(map(applies, [(8, 8, 3), (28, 28, 1), (1, 1, 500), (64, 64, 13)]))


def washers(count, seed):
    """Parts under a fixed camera, each with its own turn and noise."""
    chance = np.random.default_rng(seed)
    for turn in chance.uniform(0, 2 * np.pi, count):
        picture = Image.new("L", (96, 96), 30)
        draw = ImageDraw.Draw(picture)
        draw.ellipse([12, 12, 84, 84], 180)
        x, y = 48 + 24 * np.cos(turn), 48 + 24 * np.sin(turn)
        draw.ellipse([x - 4, y - 4, x + 4, y + 4], 30)
        yield Image.fromarray((picture + chance.normal(0, 4, (96, 96))).astype(np.uint8))


def test_in_a_crowd_only_the_grain_tells_a_copy():
    def read(pictures):
        return np.stack([picture.resize((48, 48)) for picture in pictures])[..., None]

    def share_seen(later):
        both = grains(later), grains(training)
        return seen(thumbnails(later), thumbnails(training), both).mean()

    training, new = read(washers(150, seed=0)), read(washers(100, seed=1))
    copies = read(picture.resize((60, 60)) for picture in washers(150, seed=0))
    assert seen(thumbnails(new), thumbnails(training)).mean() > 0.1
    assert share_seen(new) == 0 and share_seen(copies) > 0.95
