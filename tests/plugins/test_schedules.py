"""Rate and minibatch schedules from plug-ins."""

import math

import numpy as np
import pytest

from nirtrain import plugins
from nirtrain.errors import SettingError
from nirtrain.plugins.files import load_files
from nirtrain.schedules.notes import unused
from tests.schedules.test_plan import plan, rates, sizes

RAMP = {"type": "linear", "final_factor": 5}


def test_the_rate_is_asked_for_before_each_step(mine):
    load_files([mine])
    made = plan(2, {"schedule": "restarts"}, size=250)
    expected = [0.1, 0.05 + 0.05 / math.sqrt(2), 0.05, 0.05 - 0.05 / math.sqrt(2)]
    assert made.epoch(1).rates.tolist() == pytest.approx(expected)
    assert made.epoch(2, steps_before=4).rates.tolist() == pytest.approx(expected)


def test_the_size_is_asked_for_before_each_epoch(mine):
    load_files([mine])
    assert sizes(plan(4, schedule=RAMP)) == [32, 64, 96, 128]
    assert rates(plan(4, schedule=RAMP)) == [0.1] * 4
    assert rates(plan(4, schedule=RAMP | {"lr_scaling": "linear"})) == [0.1, 0.2, 0.3, 0.4]
    assert sizes(plan(4, schedule=RAMP, max=70)) == [32, 64, 70, 70]
    assert sizes(plan(steps=50, size=40, schedule=RAMP)) == [40, 120, 149, 171, 190]
    assert plan(4, schedule=RAMP).epoch(9).line()["batch_size"] == 128
    assert "never used" in unused(plan(1, schedule=RAMP))[0]


def test_a_decay_can_be_replaced_and_stretched():
    plugins.lr_schedule("mine")(lambda progress: 1 - progress)
    assert sizes(plan(2, {"schedule": "mine"}, size=24, schedule="replace_decay")) == [32, 96]
    assert plan(2, {"schedule": "mine"}).stretches


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda progress: 0.5 - progress, "gives -0.0001 at|gives -9.9"),
        (lambda progress: np.sqrt(0.9 - progress), "gives nan at a progress of 0.9001"),
        (lambda progress: (progress - 1) ** 0.5, "must give a finite number"),
        (lambda progress: math.inf, "gives inf"),
        (lambda progress: None, "gives None"),
        (lambda progress: 1 / progress, "ZeroDivisionError"),
    ],
)
def test_an_unusable_factor_is_refused_before_training(formula, expected):
    plugins.lr_schedule("mine")(formula)
    place = rf"lr\.schedule: \S*test_schedules\.py:{formula.__code__.co_firstlineno}"
    with pytest.raises(SettingError, match=f"{place}: .*({expected})"):
        plan(lr={"schedule": "mine"})


def test_a_size_of_zero_is_refused():
    plugins.minibatch_schedule("mine")(lambda progress: progress)
    with pytest.raises(SettingError, match=r"minibatch\.schedule: .* gives 0\.0 .* above 0"):
        plan(schedule="mine")
