import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from nirtrain.config.data import ArrayPair, DataConfig, InMemory
from nirtrain.data.dataset import Earlier, load_dataset, load_labelled
from nirtrain.data.split import hold_out
from nirtrain.errors import InputError
from tests.portable import release_mapped_files

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 6, 5), np.uint8)
DIGITS = np.arange(30) % 3


def idx(array, code=0x08, shape=None):
    shape = shape or array.shape
    return struct.pack(f">4B{len(shape)}I", 0, 0, code, len(shape), *shape) + array.tobytes()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.fixture
def pair(write):
    def write_pair(inputs=PIXELS, labels=DIGITS):
        x, y = (part if isinstance(part, bytes) else npy(part) for part in (inputs, labels))
        return ArrayPair(inputs=write(x, "inputs"), labels=write(y, "labels"))

    return write_pair


@pytest.mark.parametrize(
    "content",
    [idx(PIXELS), gzip.compress(idx(PIXELS)), npy(PIXELS), npy(np.asfortranarray(PIXELS))],
    ids=["idx", "gzip", "npy", "fortran"],
)
def test_each_container_gives_the_same_bytes(load, pair, content):
    inputs = load(pair(content)).train.inputs
    assert inputs.dtype == np.uint8 and inputs.flags.c_contiguous
    assert np.array_equal(inputs, PIXELS[..., None])


def test_big_endian_idx(load, pair):
    inputs = load(pair(idx(PIXELS.astype(">f4"), 0x0D))).train.inputs
    assert inputs.dtype == np.float32 and np.array_equal(inputs[..., 0], PIXELS)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_plain_file_is_never_copied(load, pair, dtype):
    inputs = np.ones((8000, 64, 64), dtype)
    inputs[:, 0, 0] = np.arange(8000) % 251
    source = pair(inputs, np.arange(8000) % 2)
    tracemalloc.start()
    dataset = load(source, normalize="standardize")
    assert dataset.fingerprints
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dataset.train.inputs.nbytes / 4
    assert dataset.validation.inputs is dataset.train.inputs
    assert not dataset.train.inputs.flags.writeable


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_standardizing_uses_the_training_rows_alone(load, pair, dtype):
    images = np.stack([PIXELS, PIXELS // 2, np.full_like(PIXELS, 7)], -1).astype(dtype)
    dataset = load(pair(images), normalize="standardize")
    seen = images[dataset.train.rows].astype(float).reshape(-1, 3)
    assert dataset.schema.tensor.offset == pytest.approx(seen.mean(0), rel=1e-12)
    assert dataset.schema.tensor.scale == pytest.approx([*1 / seen.std(0)[:2], 1], rel=1e-12)


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        ("u1", 0, 255),
        ("u2", 0, 65535),
        ("u2", 0, 4095),
        ("u2", 30_000, 30_510),
        ("i4", 0, 1_000_000),
        ("i8", 0, 255),
        ("f4", 0, 1),
        ("f4", 0, 255),
        ("f4", 0, 1e-6),
        ("f8", 1.7e9, 1.7e9 + 1),
    ],
)
def test_pixels_get_one_scale_whatever_range_they_use(load, pair, dtype, black, white):
    known = load(pair((black + PIXELS / 255 * (white - black)).astype(dtype))).schema
    seen = (np.array([black, white]) - known.tensor.offset) * known.tensor.scale
    assert seen == pytest.approx([0, 1], abs=0.01)


def test_a_hot_pixel_does_not_set_the_scale(load, pair):
    pixels = np.random.default_rng(0).integers(0, 4096, (30, 40, 40), np.uint16)
    pixels[:10, 3, 3] = 65535
    assert 1 / load(pair(pixels)).schema.tensor.scale[0] == pytest.approx(4095, rel=0.01)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (DIGITS * 5 + 2, ["2", "7", "12"]),
        (DIGITS[:, None] + 1, ["1", "2", "3"]),
        (DIGITS.astype("f4"), ["0", "1", "2"]),
        (np.eye(3)[DIGITS], ["0", "1", "2"]),
        (np.array(["A", "B", "a"])[DIGITS], ["A", "B", "a"]),
    ],
)
def test_classes_keep_their_own_names(load, pair, labels, classes):
    dataset = load(pair(labels=labels))
    assert dataset.schema.classes == classes
    assert np.array_equal(dataset.train.targets, DIGITS)


def test_fractional_labels_are_a_standardized_regression(load, pair):
    dataset = load(pair(labels=500_000 + np.arange(30) / 4))
    targets, known = dataset.train.targets, dataset.schema
    assert targets[dataset.train.rows].std() == pytest.approx(1)
    assert float(targets[3]) * known.targets[0].std + known.targets[0].mean == pytest.approx(
        500_000.75, abs=1e-3
    )


def test_channels_first(load, refusal, pair):
    images = np.random.default_rng(0).integers(0, 256, (30, 3, 8, 8), np.uint8)
    assert np.array_equal(load(pair(images)).train.inputs, images.transpose(0, 2, 3, 1))
    doubtful = pair(np.zeros((30, 1, 20, 8), np.uint8))
    assert "data.channels" in refusal(doubtful)
    assert load(doubtful, channels="last").schema.shape == (1, 20, 8)


@pytest.mark.parametrize(
    ("inputs", "labels", "expected"),
    [
        (idx(PIXELS)[:-1], DIGITS, "inputs: the file is cut short"),
        (gzip.compress(idx(PIXELS))[:-20], DIGITS, "inputs: the file is damaged or cut short"),
        (gzip.compress(idx(PIXELS) + bytes(10**6)), DIGITS, "inputs: the file is longer"),
        (idx(PIXELS, shape=(2**31, 2**10, 2**10)), DIGITS, "inputs: the file is cut short"),
        (gzip.compress(idx(PIXELS, shape=(2**31, 2**10, 4))), DIGITS, "past the limit"),
        (DIGITS, PIXELS, "swap inputs and labels"),
        (PIXELS[:29], DIGITS, "holds 29 samples, but"),
        (np.where(DIGITS == 2, np.nan, 1)[:, None], DIGITS, "the sample at index 2 holds nan"),
        (PIXELS.astype(object), DIGITS, "inputs: holds Python objects"),
        (PIXELS[:0], DIGITS[:0], "no usable samples"),
        (PIXELS, DIGITS * 0, "at least two classes"),
        (b"a,b\n1,2\n", DIGITS, "inputs: not an IDX or .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays(refusal, pair, inputs, labels, expected):
    assert expected in refusal(pair(inputs, labels))


def test_a_keras_archive_brings_its_test_split(load, tmp_path):
    path = tmp_path / "keras.npz"
    np.savez_compressed(path, x_train=PIXELS, y_train=DIGITS, x_test=PIXELS[:4], y_test=DIGITS[:4])
    dataset = load(path)
    assert [len(dataset.train), len(dataset.validation), len(dataset.test)] == [27, 3, 4]


def test_an_archive_member_that_claims_terabytes(refusal, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "bomb.npz", "w") as archive:
        archive.writestr(
            "x.npy", npy(PIXELS).replace(b"(30, 6, 5), }" + b" " * 9, b"(30000000000, 6, 5), }")
        )
        archive.writestr("y.npy", npy(DIGITS))
    assert "past the limit" in refusal(path)


def test_cifar_batches(load, refusal, write):
    planes = np.random.default_rng(0).integers(0, 256, (6, 3, 32, 32), np.uint8)
    records = [bytes([index % 2 * 9]) + plane.tobytes() for index, plane in enumerate(planes)]
    dataset = load([write(b"".join(records[:4]), "a.bin"), write(b"".join(records[4:]), "b.bin")])
    assert np.array_equal(dataset.train.inputs, planes.transpose(0, 2, 3, 1))
    assert dataset.schema.classes == ["0", "9"]
    assert "whole number of CIFAR records" in refusal(write(records[0][:-1], "cut.bin"))


def test_the_split_is_stratified_and_exact():
    strata = np.repeat(np.arange(4, dtype=np.int32), [605, 392, 2, 1])
    held = hold_out(strata, 0.1, seed=0)
    assert np.bincount(strata[held], minlength=4).tolist() == [61, 39, 1, 0]
    assert not np.array_equal(held, hold_out(strata, 0.1, seed=1))


def test_a_truth_table_is_too_small_to_split():
    assert not hold_out(np.array([0, 1, 1, 0], np.int32), 0.1, seed=0).any()


def test_fingerprints_follow_the_content(load, pair):
    first = load(pair()).fingerprints
    assert load(pair(gzip.compress(idx(PIXELS)))).fingerprints == first
    changed = PIXELS.copy()
    changed[17, 2, 2] ^= 1
    assert load(pair(changed)).fingerprints["train"] != first["train"]


@pytest.mark.parametrize("inputs", [PIXELS / 255, PIXELS.astype("u2") * 257, PIXELS - 128.0])
def test_input_on_another_scale_is_refused(pair, inputs):
    config = DataConfig(train=pair())
    dataset = load_dataset(config)
    known = Earlier(dataset.schema, dataset.membership)
    assert len(load_labelled(InMemory.of((PIXELS.astype(float), DIGITS)), config, known)) == 30
    with pytest.raises(InputError, match="the training data ran from 0 to 255"):
        load_labelled(InMemory.of((inputs, DIGITS)), config, known)


def test_a_missing_published_file_names_its_fetch(refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "data/fashion-mnist/train-images-idx3-ubyte.gz"
    assert "`nirtrain fetch fashion-mnist`" in refusal(ArrayPair(inputs=path, labels=path))


def test_augmentation_needs_images(refusal, pair):
    assert "only to images" in refusal(pair(PIXELS.reshape(30, -1)), augment={"flip": True})
    release_mapped_files()
    assert "data.augment.shift" in refusal(pair(), augment={"shift": 5})


def test_later_features_are_bounded_and_counted(pair):
    config = DataConfig(train=pair(np.arange(60.0).reshape(30, 2)), validation=0)
    dataset = load_dataset(config)
    known = Earlier(dataset.schema, dataset.membership)
    later = load_labelled(
        InMemory.of(([[1e9, 3.0], [2.0, 5.0], [4.0, 7.0]], [0, 1, 2])), config, known
    )
    assert later.inputs.ravel().tolist() == pytest.approx([63.8, 3, 2, 5, 4, 7])
    assert later.unfamiliar.by_column() == {"x[0]": {"out_of_range": 1}}


def test_whole_numbers_that_seldom_recur_need_a_task(load, refusal, tmp_path):
    np.savez(path := tmp_path / "prices.npz", x=np.eye(150), y=np.arange(150) * 1000)
    assert "set data.task to regression" in refusal(path)
    assert load(path, task="regression").schema.classes is None
    assert len(load(path, task="classification").schema.classes) == 150
