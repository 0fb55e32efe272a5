"""Pictures are decoded once, and the cache never changes what is read."""

import os

import numpy as np
import pytest
from PIL import Image

from nirtrain.config.data import DataConfig
from nirtrain.data import cache as folder
from nirtrain.data.dataset import Earlier, load_dataset
from nirtrain.data.read import pictures
from nirtrain.errors import InputError

SET_BYTES = 24 * 40 * 50 * 3


@pytest.fixture
def load(photographs, monkeypatch):
    """Gives the data, and how many pictures had to be decoded."""
    decoded, decode = [], pictures.pixels_of
    monkeypatch.setattr(pictures, "SMALLEST_CACHED", 0)
    monkeypatch.setattr(folder, "SMALLEST_RELEASED", 0)
    monkeypatch.setattr(pictures, "pixels_of", lambda *x: decoded.append(1) or decode(*x))

    def load(earlier=None, **keys):
        decoded.clear()
        return load_dataset(DataConfig(train=photographs, **keys), earlier), len(decoded)

    return load


def test_the_key_is_the_contents_and_the_form(load, photographs):
    first, count = load()
    again, recount = load()
    assert (count, recount) == (24, 0) and first.fingerprints == again.fingerprints
    assert load(Earlier(first.schema, first.membership))[1] == 0
    assert load(size=[20, 20])[1] == load(size=[20, 20], resize="crop")[1] == 24

    status = (path := photographs / "a/0.png").stat()
    Image.new("RGB", (50, 40), "blue").save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    changed, count = load()
    assert count == 24 and (changed.train.inputs[0] == [0, 0, 255]).all()
    assert (changed.train.inputs[1:] == first.train.inputs[1:]).all()


def test_a_stated_size_does_not_pass_for_the_files_own(load, photographs):
    Image.new("RGB", (9, 9)).save(photographs / "b/odd.png")
    load(size=[40, 50])
    assert load()[0].schema.shape == (64, 64, 3)


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x[:99] + bytes(9) + x[108:]])
def test_damage_is_noticed(damage, load, cache):
    expected = load()[0].fingerprints
    [path] = cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    again, count = load()
    assert count == 24 and again.fingerprints == expected and load()[1] == 0


def test_the_limit_drops_what_was_used_longest_ago(load, cache, monkeypatch):
    monkeypatch.setenv("NIRTRAIN_CACHE_GB", str(2.5 * SET_BYTES / 1e9))
    load(), load(size=[50, 40])
    for path in cache.iterdir():
        os.utime(path, (1, 1))
    load(), load(size=[20, 100])
    assert len(list(cache.iterdir())) == 2
    assert (load()[1], load(size=[50, 40])[1]) == (0, 24)
    monkeypatch.setenv("NIRTRAIN_CACHE_GB", "lots")
    with pytest.raises(InputError, match="NIRTRAIN_CACHE_GB"):
        load(size=[8, 8])


def test_a_set_past_the_limit_and_past_memory_is_still_read(load, cache, monkeypatch):
    expected = np.array(load()[0].train.inputs)
    next(cache.iterdir()).unlink()
    monkeypatch.setenv("NIRTRAIN_CACHE_GB", "0")
    monkeypatch.setattr("nirtrain.data.limits.memory_limit", lambda: SET_BYTES // 2)
    assert np.array_equal(load()[0].train.inputs, expected)
    assert not list(cache.iterdir())


def test_without_a_folder_they_stay_in_memory(load, cache):
    cache.write_text("a file")
    assert load()[1] == load()[1] == 24


def test_a_broken_picture_leaves_nothing_behind(load, photographs, cache):
    (photographs / "b/9.png").write_text("no picture")
    with pytest.raises(InputError, match=r"9\.png"):
        load()
    assert not list(cache.iterdir())


@pytest.mark.parametrize("gigabytes", [0, 1.5 * SET_BYTES / 1e9])
def test_the_cache_deletes_only_what_it_wrote(gigabytes, load, cache, monkeypatch):
    load()
    [entry] = cache.iterdir()
    users = [cache / name for name in ("labels.csv", "pictures-2024.tar", "features-old.sqlite")]
    for path in users:
        path.write_bytes(bytes(SET_BYTES))
        os.utime(path, (1e9, 1e9))
    monkeypatch.setenv("NIRTRAIN_CACHE_GB", str(gigabytes))
    load(size=[41, 50])
    assert all(path.exists() for path in users) and not entry.exists()
