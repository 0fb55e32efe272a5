"""The whitening layer, against LAPACK's principal components."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from nirtrain.errors import SettingError
from tests.models import assert_matches_oracle, conv, engine

LAYERS = ["whiten", "relu", conv(4, 3), "relu", "dense"]


@pytest.mark.parametrize("channels", [1, 3])
def test_it_gives_the_strongest_components_at_unit_variance_with_both_signs(channels):
    made, samples = engine("float64", LAYERS, (9, 7, channels))
    problem, filters = made.model.problem, made.weights()["layers.0.weight"].reshape(16, -1)
    seen = (samples.inputs.astype(float) - problem.offset) * problem.scale
    padded = np.pad(seen, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    patches = sliding_window_view(padded, (3, 3), (1, 2)).reshape(-1, 9 * channels)
    variances, directions = np.linalg.eigh(patches.T @ patches / len(patches))
    assert np.array_equal(filters[::2], -filters[1::2])
    np.testing.assert_allclose(np.mean((patches @ filters.T) ** 2, axis=0), 1, atol=0.005)
    along = np.abs(filters[::2] @ directions * np.sqrt(variances))[:, ::-1]
    np.testing.assert_allclose(along, np.eye(8, 9 * channels), atol=0.005)


def test_it_is_never_trained_and_muon_takes_the_next_layer():
    made, _ = engine("numpy", LAYERS, (6, 6, 1), optimizer="muon")
    assert [each.name for each in made.model.groups.frozen] == ["layers.0.weight"]
    assert [each.name for each in made.model.groups.orthogonalized] == ["layers.2.weight"]


def test_every_back_end_agrees(backend):
    assert_matches_oracle(LAYERS, (6, 5, 3), 4, backend)


def test_blank_pictures_give_finite_filters(cli, write_config):
    np.savez("blank.npz", x=np.zeros((30, 1, 6), np.uint8), y=np.arange(30) % 2)
    data = {"train": "blank.npz", "test": None, "validation": 0}
    cli(
        "train",
        write_config(data, model={"layers": ["whiten", "dense"]}),
        "--backend=numpy",
        status=0,
    )


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        (["relu", "whiten"], (6, 6, 1), "make it the first layer"),
        (["whiten"], (1, 1, 9), "needs images"),
        (["whiten"], (6, 6, 9), "up to 8 channels"),
        ([{"type": "whiten", "filters": 19}], (6, 6, 1), "at most 18"),
    ],
)
def test_refusals(layers, shape, message):
    with pytest.raises(SettingError, match=message):
        engine("numpy", [*layers, "dense"], shape)
