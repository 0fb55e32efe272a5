"""A run that starts from `model.weights` never validates on a group that those weights saw."""

from pathlib import Path

import numpy as np
import pytest

import nirtrain
from nirtrain.data.split import EVERY_MEMBER, VALIDATION
from nirtrain.runs.folder import RunFolder
from tests.tables import save


def train(name, patients, spelling="{}", weights=None, folds=None, **data):
    """Train on two new visits of each patient, and return each patient's place in the split."""
    who = np.repeat(patients, 2)
    x = np.random.default_rng(list(name.encode())).normal(size=len(who))
    ids = [spelling.format(patient) for patient in who]
    save(f"{name}.csv", {"patient": ids, "x": x, "y": np.where(who % 2, "ill", "well")})
    data = {"train": f"{name}.csv", "target": "y", "group": "patient", "validation": 0.25} | data
    model = {"layers": ["dense"], "weights": weights}
    config = {"epochs": 1, "folds": folds, "data": data, "model": model}
    nirtrain.train(config, out=name, backend="numpy", threads=1)
    places = RunFolder(Path(name)).membership().places
    return {patient: set(places[who == patient].tolist()) for patient in patients}


def held_out(places):
    return {patient for patient in places if places[patient] == {VALIDATION}}


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "{:03}"])
def test_only_groups_that_are_new_to_the_weights_are_held_out(cli, spelling):
    may = train("may", range(60))
    Path("may.csv").unlink()
    june = train("june", range(80), spelling, "may")
    assert len(held_out(june)) == 20
    assert held_out(june) <= held_out(may) | set(range(60, 80))


def test_groups_are_remembered_through_a_run_that_lacked_them(cli):
    may = train("may", range(60))
    june = train("june", range(60, 80), weights="may")
    july = train("july", range(80), weights="june")
    assert held_out(july) == held_out(may) | held_out(june)


@pytest.mark.parametrize("folds", [2, 3, 4])
def test_a_group_stays_in_its_fold(cli, folds):
    may = train("may", range(60), folds=3)
    june = train("june", range(80), weights="may", folds=folds)
    for patient, [fold] in may.items():
        assert june[patient] == {fold if fold < folds else EVERY_MEMBER}


def test_groups_that_were_not_recorded_are_read_from_the_earlier_data(cli):
    may = train("may", range(60), group=None, ignore=["patient"])
    june = train("june", range(80), weights="may")
    assert held_out(june) and held_out(june) <= held_out(may) | set(range(60, 80))

    Path("may.csv").unlink()
    with pytest.raises(nirtrain.errors.InputError, match='no record of its groups in "patient"'):
        train("july", range(80), weights="may")


def test_weights_that_saw_every_group_ask_for_new_samples(cli):
    train("may", range(60), validation=0)
    overrides = ["model.weights=may", "data.validation=0.25", "keep=best"]
    with pytest.raises(nirtrain.errors.InputError, match="add samples that the run in"):
        nirtrain.train("may/config.yaml", overrides=overrides, backend="numpy")


def test_scored_data_with_groups_of_the_training_data_is_told_of(cli):
    train("may", range(60), validation=0)
    train("june", range(50, 80))
    train("july", range(60, 80))
    assert "20 of its 60 samples are in groups" in cli("eval", "may", "--data=june.csv").err
    assert "groups" not in cli("eval", "may", "--data=july.csv", status=0).err
