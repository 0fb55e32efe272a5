"""Where systems and CPUs differ, nirtrain does not. These tests run on all of them."""

import gc
import hashlib
import os
import weakref
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
from PIL import Image, ImageOps

import nirtrain
from nirtrain import failures, files
from nirtrain.backends.cpu import code
from nirtrain.backends.llvm.compiler import Target
from nirtrain.data.read import listing
from nirtrain.data.read.files import reading
from nirtrain.data.read.picture import Form
from nirtrain.data.read.picture_cache import PictureCache
from nirtrain.data.read.resize import resize_floats
from nirtrain.errors import NirtrainError


def test_the_order_of_partitions_does_not_depend_on_the_slash():
    # Capitals and digits lie between "/" and "\" in the order of characters.
    names = ["k=A/part.9", "k=A/part.10", "k=A1/part.0", "k=AB/part.0", "k=a/part.0"]
    found = sorted(map(PureWindowsPath, reversed(names)), key=listing._part_order)
    assert [path.as_posix() for path in found] == names


def sixteen_bit_noise(height, width):
    digest = hashlib.shake_128(b"noise").digest(2 * height * width)
    return np.frombuffer(digest, "<u2").reshape(height, width).astype(np.float32)


RESIZES = [
    ((60, 90), (20, 27)),
    ((91, 37), (64, 64)),
    ((5, 7), (33, 20)),
    ((1, 50), (4, 1)),
    ((40, 30), (40, 20)),
    ((16, 16), (16, 16)),
]


@pytest.mark.parametrize(("before", "after"), RESIZES)
def test_floats_are_resized_as_pillow_resizes_them(before, after):
    band = sixteen_bit_noise(*before)
    image = Image.fromarray(band)
    stretched = image.resize(after[::-1], Image.Resampling.BILINEAR)
    cropped = ImageOps.fit(image, after[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize_floats(band, after, "stretch"), stretched, rtol=3e-7)
    np.testing.assert_allclose(resize_floats(band, after, "crop"), cropped, rtol=3e-7)


def test_floats_are_resized_to_the_same_bits_everywhere():
    digest = hashlib.sha256()
    for before, after in RESIZES:
        for how in "stretch", "crop":
            digest.update(resize_floats(sixteen_bit_noise(*before), after, how).tobytes())
    assert digest.hexdigest()[:16] == "416e1bb6f7e12a80"


@pytest.mark.parametrize("is_locked", [True, False])
def test_a_file_that_excel_may_hold_gets_advice(tmp_path, monkeypatch, is_locked):
    def denied(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(failures, "OPEN_FILES_ARE_LOCKED", is_locked)
    monkeypatch.setattr(files, "SECONDS_FOR_READERS", 0)
    monkeypatch.setattr(os, "replace", denied)
    with pytest.raises(NirtrainError, match=r"out\.csv.*Access is denied") as written:
        files.write_whole(tmp_path / "out.csv", b"new")
    with pytest.raises(NirtrainError, match=r"in\.xlsx") as read, reading(Path("in.xlsx")):
        denied()
    assert ("Excel" in str(written.value)) == is_locked
    assert ("Excel" in str(read.value)) == is_locked


def test_a_cached_set_of_pictures_is_shared_and_outlives_a_refusal(write, tmp_path, monkeypatch):
    monkeypatch.setattr("nirtrain.data.cache.folder", lambda: tmp_path / "cache")
    pictures = PictureCache([str(write(b"content", "a.png"))])
    form = Form((2, 2, 1), "stretch", "uint8", 255.0)
    pixels = np.arange(4, dtype=np.uint8).reshape(1, 2, 2, 1)

    def refused(*_, **__):
        raise PermissionError(13, "The file is being used by another process")

    in_use = pictures.fill(form, None, pixels.nbytes, [pixels])
    filled_again = pictures.fill(form, None, pixels.nbytes, [pixels])
    with monkeypatch.context() as patch:
        patch.setattr(np, "memmap", refused)
        assert pictures.find(form, None) is None
    for found in in_use, filled_again, pictures.find(form, None):
        assert np.array_equal(found, pixels)
    assert len(list((tmp_path / "cache").iterdir())) == 1


@pytest.mark.parametrize(("cpu", "instruction"), [("x86_64", b"\tpause"), ("aarch64", b"\tisb")])
def test_a_waiting_thread_pauses(monkeypatch, cpu, instruction):
    monkeypatch.setattr(code, "IS_X86", cpu == "x86_64")
    monkeypatch.setattr(code, "IS_ARM", cpu == "aarch64")
    source = code.source_of("wait", lambda kernel: kernel.pause(), {})
    target = Target(f"{cpu}-unknown-linux-gnu", "generic", "", is_host=False)
    assert instruction in target._compile(source)


@pytest.fixture
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("backend", ["numpy", "compiled"])
def test_a_mapped_file_is_let_go_at_once(tmp_path, monkeypatch, no_garbage_collection, backend):
    """Windows lets nobody write a file while it is mapped, as in a notebook after training."""
    maps = []
    memmap = np.memmap

    def watched(*arguments, **options):
        array = memmap(*arguments, **options)
        maps.append(weakref.ref(array.base))
        return array

    monkeypatch.setattr(np, "memmap", watched)
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (30, 5, 5), np.uint8))
    np.save("y.npy", np.arange(30) % 3)
    data = {"train": {"inputs": "x.npy", "labels": "y.npy"}}
    config = {"epochs": 1, "data": data, "model": {"layers": ["dense"]}}
    run = nirtrain.train(config, backend=backend)
    assert maps and not any(alive() for alive in maps)
    run.predict("x.npy")
    run.evaluate()
    del run
    assert not any(alive() for alive in maps)
