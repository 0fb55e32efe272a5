"""Sizes and rates, against tables computed from the published formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nirtrain.config.lr import LrConfig
from nirtrain.config.root import Config
from nirtrain.errors import SettingError
from nirtrain.schedules.annealing import Annealing
from nirtrain.schedules.growth import Epoch
from nirtrain.schedules.notes import lower_rate, unknown, unused
from nirtrain.schedules.plan import Past, Plan


def plan(epochs=10, lr=None, samples=1000, optimizer="sgd", seed=0, steps=None, **minibatch):
    settings = {
        "data": {"train": "unread.npz"},
        "model": {"layers": ["dense"]},
        "lr": {"base": 0.1} | (lr or {}),
        "minibatch": {"size": 32} | minibatch,
        "optimizer": optimizer,
        "seed": seed,
    }
    budget = {"steps": steps} if steps else {"epochs": epochs}
    return Plan(Config.model_validate(settings | budget), samples)


def sizes(plan):
    return [line["batch_size"] for line in plan.preview()]


def rates(plan):
    return pytest.approx([line["lr"] for line in plan.preview()])


def epochs_of(plan):
    steps = 0
    for number in range(1, plan.epochs + 1):
        yield (epoch := plan.epoch(number, steps_before=steps))
        steps = epoch.end


def explicit(*changes):
    keys = "after_epoch", "size", "lr", "ramp"
    return {"type": "explicit", "steps": [dict(zip(keys, c, strict=False)) for c in changes]}


def test_step_leaves_the_rate_alone_once_capped():
    capped = plan(schedule={"type": "step", "every": 2}, max=128)
    assert sizes(capped) == [32, 32, 64, 64] + [128] * 6
    assert rates(capped) == [0.1, 0.1, 0.2, 0.2] + [0.4] * 6


def test_step_with_a_ramp():
    ramped = plan(schedule={"type": "step", "every": 3, "ramp": 2})
    assert sizes(ramped) == [32] * 3 + [64] * 3 + [128] * 3 + [256]
    assert rates(ramped) == [0.1, 0.1, 0.1, 0.15, 0.2, 0.2, 0.3, 0.4, 0.4, 0.6]


def test_explicit_in_any_order():
    listed = plan(schedule=explicit((8, 256), (2, 64, 0.2), (4, 128, 0.5, 3)))
    assert sizes(listed) == [32, 32, 64, 64, 128, 128, 128, 128, 256, 256]
    assert rates(listed) == [0.1, 0.1, 0.2, 0.2, 0.3, 0.4, 0.5, 0.5, 0.5, 0.5]


def test_a_ramp_in_a_fraction_of_an_epoch_is_a_straight_line():
    made = plan(2, samples=80, size=10, schedule=explicit((0.25, None, 0.5, 0.5)))
    assert made.epoch(1).rates == pytest.approx([0.1, 0.1, 0.1, 0.2, 0.3, 0.4, 0.5, 0.5])


def test_a_change_without_a_rate_leaves_a_ramp_running():
    listed = plan(6, schedule=explicit((1, None, 0.5, 4), (2, 2000)))
    assert sizes(listed) == [32, 32, 1000, 1000, 1000, 1000]
    assert rates(listed) == [0.1, 0.2, 0.3, 0.4, 0.5, 0.5]


def test_overlapping_ramps_aim_at_the_full_rate():
    overlapping = plan(5, schedule={"type": "step", "every": 1, "ramp": 2}, max=128)
    assert rates(overlapping) == [0.1, 0.15, 0.275, 0.4, 0.4]


@pytest.mark.parametrize(
    ("optimizer", "scaling", "rate"),
    [("sgd", None, 0.4), ("adamw", None, 0.2), ("adam", "linear", 0.4), ("sgd", "none", 0.1)],
)
def test_lr_scaling(optimizer, scaling, rate):
    schedule = {"type": "step", "every": 1, "factor": 4, "lr_scaling": scaling}
    assert rates(plan(2, optimizer=optimizer, schedule=schedule)) == [0.1, rate]


def test_sizes_are_rounded_and_kept_between_one_and_the_set():
    shrinking = plan(5, size=10, schedule={"type": "step", "every": 1, "factor": 0.3})
    assert sizes(shrinking) == [10, 3, 1, 1, 1]
    growing = plan(4, samples=100, schedule={"type": "step", "every": 1})
    assert sizes(growing) == [32, 64, 100, 100]
    assert rates(growing) == [0.1, 0.2, 0.3125, 0.3125]
    assert plan(samples=3, drop_last=True).epoch(1).sizes.tolist() == [3]


def test_the_short_last_batch():
    kept, dropped = plan(samples=70).epoch(1), plan(samples=70, drop_last=True).epoch(1)
    assert kept.sizes.tolist() == [32, 19, 19]
    assert (
        kept.line()["steps"],
        kept.line()["samples"],
        dropped.line()["steps"],
        dropped.line()["samples"],
    ) == (3, 70, 2, 64)


PROGRESS = [0, 0.25, 0.3, 0.5, 0.7, 0.89, 1]
ANNEALED = {
    "linear": [0.1, 0.07525, 0.0703, 0.0505, 0.0307, 0.01189, 0.001],
    "exp": [0.1, 0.0316228, 0.0251189, 0.01, 0.00398107, 0.00165959, 0.001],
    "tanh": [0.1, 0.0918182, 0.0871825, 0.0505, 0.0138175, 0.00270721, 0.001],
    "dexp": [0.1, 0.1, 0.0215443, 0.0215443, 0.00464159, 0.001, 0.001],
    "jdexp": [0.1, 0.1, 0.0215443, 0.0464159, 0.01, 0.00215443, 0.001],
}


def shape(schedule, progress):
    progress = np.array(progress, float)
    return Annealing(LrConfig(schedule=schedule).schedule).shape(progress, progress, [])


@pytest.mark.parametrize("name", ANNEALED)
def test_annealing_table(name):
    schedule = {"type": name, "target_factor": 100} | ({"steps": 4} if "dexp" in name else {})
    assert 0.1 * shape(schedule, PROGRESS) == pytest.approx(ANNEALED[name], rel=1e-5)
    planned = plan(1, {"schedule": schedule}, samples=100, size=1).epoch(1).rates
    assert planned[[0, 25, 30, 50, 70, 89]] == pytest.approx(ANNEALED[name][:-1], rel=1e-5)


@pytest.mark.parametrize("steps", [3, 7, 25, 49, 100])
def test_a_stair_includes_its_end(steps):
    schedule = {"type": "dexp", "target_factor": 100, "steps": steps}
    ends = np.arange(1, steps + 1) / steps
    assert shape(schedule, ends) == pytest.approx(np.geomspace(1, 0.01, steps))


def test_cosine_and_one_cycle():
    assert shape("cosine", [0, 1 / 3, 0.5, 1]) == pytest.approx([1, 0.75, 0.5, 0])
    assert shape({"type": "cosine", "target_factor": 10}, [0.5, 1]) == pytest.approx([0.55, 0.1])
    cycle = shape("one_cycle", [0, 0.15, 0.3, 0.65, 1])
    assert cycle == pytest.approx([0.04, 0.52, 1, 0.500002, 4e-6])


def test_drop():
    schedule = {"type": "drop", "after_epochs": [3, 1], "factor": 2}
    assert rates(plan(4, {"schedule": schedule})) == [0.1, 0.05, 0.05, 0.025]


def test_drop_at_regular_intervals():
    regular = plan(5, {"schedule": {"type": "drop", "every": 2, "factor": 2}})
    assert rates(regular) == [0.1, 0.1, 0.05, 0.05, 0.025]
    regular.extend(7)
    assert regular.epoch(7).line()["lr"] == 0.0125

    tenths = plan(1, {"schedule": {"type": "drop", "every": 0.1, "factor": 2}}, size=100)
    assert tenths.epoch(1).rates.tolist() == [0.1 / 2**drops for drops in range(10)]
    assert "lr.schedule.every" in unused(plan(2, {"schedule": {"type": "drop", "every": 2}}))[0]


@pytest.mark.parametrize(
    ("keys", "problem"), [({}, "when to drop"), ({"every": 1, "after_epochs": [1]}, "remove one")]
)
def test_drop_takes_one_way_to_say_when(keys, problem):
    with pytest.raises(ValueError, match=problem):
        plan(lr={"schedule": {"type": "drop", **keys}})


def test_plateau_depends_on_the_history_alone():
    waiting = plan(lr={"schedule": {"type": "plateau", "patience": 2}})
    history = [{"epoch": n, "val_loss": x} for n, x in enumerate((3, 2, 2, 2.5, 2.1, 1, 1, 1), 1)]
    expected = [0.1] * 4 + [0.01] * 4 + [0.001]
    assert [
        waiting.epoch(n, Past(history[: n - 1])).line()["lr"] for n in range(1, 10)
    ] == pytest.approx(expected)
    assert (
        waiting.epoch(9, Past([{"epoch": n, "val_loss": -n} for n in range(1, 9)])).line()["lr"]
        == 0.1
    )
    assert waiting.epoch(5, Past(history[:4])).line()["lr"] == pytest.approx(0.01)
    assert "only known at run time" in unknown(waiting)[0]
    assert unknown(plan()) == []


def test_warmup_counts_the_step_itself():
    warming = plan(lr={"warmup": 1.5}, samples=100, size=40)
    assert warming.epoch(1).rates == pytest.approx(0.1 * np.array([0.4, 0.8, 1]) / 1.5)
    assert warming.epoch(2).rates == pytest.approx([0.1 * 1.4 / 1.5, 0.1, 0.1])


def test_noise_is_half_normal_and_seeded():
    def noisy(seed, epoch):
        return plan(lr={"noise": 0.5}, samples=20_000, size=1, seed=seed).epoch(epoch).rates

    draws = (noisy(0, 1) / 0.1 - 1) / 0.5
    assert draws.min() >= 0
    assert (draws.mean(), (draws**2).mean()) == pytest.approx(((2 / np.pi) ** 0.5, 1), rel=0.03)
    assert np.array_equal(noisy(0, 1), noisy(0, 1))
    assert not np.any((noisy(0, 1) == noisy(1, 1)) | (noisy(0, 1) == noisy(0, 2)))


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.integers(1, 500), st.integers(1, 100), st.integers(1, 6), st.booleans())
def test_the_two_schedules_multiply(samples, size, number, drop_last):
    minibatch = {"size": size, "drop_last": drop_last, "schedule": {"type": "step", "every": 2}}
    alone = plan(6, samples=samples, **minibatch).epoch(number)
    lr = {"schedule": {"type": "exp", "target_factor": 50}}
    both = plan(6, lr, samples, **minibatch).epoch(number)
    progress = (number - 1 + (np.cumsum(alone.sizes) - alone.sizes) / alone.line()["samples"]) / 6
    assert both.rates == pytest.approx(alone.line()["lr"] * 50.0**-progress)
    assert both.line()["samples"] == samples - drop_last * (samples % both.line()["batch_size"])


def test_an_extended_run_holds_the_annealing_while_the_size_goes_on():
    falling = {"schedule": {"type": "cosine", "target_factor": 50}}
    extended = plan(2, falling, schedule={"type": "step", "every": 2})
    extended.extend(10**6)
    last = extended.epoch(2).line()["lr_end"]
    assert last > 0
    for number, growth in (3, 2), (5, 4), (10**6, 1000 / 32):
        epoch = extended.epoch(number)
        assert epoch.line()["batch_size"] == 32 * growth
        assert (epoch.line()["lr"], epoch.line()["lr_end"]) == pytest.approx((last * growth,) * 2)
    assert plan(2, {"schedule": {"type": "drop", "after_epochs": [3]}}).epoch(5).line()["lr"] == 0.1


def test_replace_decay_grows_to_a_tenth_of_the_set_and_then_decays():
    drops = {"schedule": {"type": "drop", "after_epochs": [1, 2, 3], "factor": 5}}
    grown = plan(4, drops, samples=10_000, schedule="replace_decay")
    assert sizes(grown) == [32, 160, 800, 1000]
    assert rates(grown) == [0.1, 0.1, 0.1, 0.025]
    assert (grown.epoch(9).line()["batch_size"], grown.epoch(9).line()["lr"]) == (
        1000,
        pytest.approx(0.025),
    )


def test_replace_decay_reads_the_midpoint_and_holds_it():
    lr = {"schedule": {"type": "exp", "target_factor": 16}}
    grown = plan(2, lr, schedule="replace_decay", max=128)
    assert sizes(grown) == [64, 128]
    assert grown.epoch(2).rates == pytest.approx([0.05] * 8)


def test_replace_decay_leaves_a_rising_rate_alone():
    grown = plan(2, {"schedule": {"type": "one_cycle", "peak": 0.5}}, schedule="replace_decay")
    assert sizes(grown) == [32, 64]
    assert rates(grown) == [0.052, 0.1]


@pytest.mark.parametrize("schedule", ["adaptive", "replace_decay", {"type": "step", "every": 2}])
@pytest.mark.parametrize(
    ("samples", "cut"),
    [(33, [17, 16]), (67, [32, 18, 17]), (71, [32, 20, 19]), (72, [32, 32, 8]), (5, [5])],
)
def test_under_a_quarter_of_a_batch_is_shared_with_the_one_before(schedule, samples, cut):
    made = plan(lr={"schedule": "cosine"}, samples=samples, schedule=schedule)
    assert made.epoch(1).sizes.tolist() == cut


def test_adaptive_never_shrinks_at_most_doubles_and_stops_at_max():
    adaptive, history = plan(samples=10_000, schedule="adaptive", max=300), []
    for scale in 1e4, 1e4, 1e4, 10, None, 1e4, 1e4, 1e4, 1e4:
        epoch = adaptive.epoch(len(history) + 1, Past(epochs=history))
        assert epoch.line()["lr"] == pytest.approx(0.1 * epoch.line()["batch_size"] / 32)
        history.append(Epoch(0, epoch.line()["batch_size"], scale))
    assert [each.batch_size for each in history] == [32, 64, 128] + [256] * 4 + [300] * 2
    assert adaptive.epoch(2, Past(epochs=[Epoch(0, 32, 100)])).line()["batch_size"] == 50


def test_adaptive_doubles_while_no_signal_can_be_found():
    history = Past(epochs=[Epoch(0, 32)])
    assert plan(schedule="adaptive").epoch(2, history).line()["batch_size"] == 64


def test_a_change_within_an_epoch_waits_for_the_next_batch():
    made = plan(3, samples=100, size=8, schedule=explicit((0.3, 20, 0.4, 2), (1.9, 50)))
    first, second, third = epochs_of(made)
    assert first.sizes.tolist() == [8] * 4 + [20] * 3 + [8]
    assert first.rates == pytest.approx([0.1] * 4 + [0.25] * 4)
    assert (first.line()["batch_size"], first.line()["batch_size_end"]) == (8, 20)
    assert second.rates == pytest.approx([0.25, 0.25, 0.4, 0.4, 0.4])
    assert third.sizes.tolist() == [50, 50]


def test_step_and_drop_in_fractions():
    tenths = plan(1, samples=10_000, size=1, max=8, schedule={"type": "step", "every": 0.1})
    assert tenths.epoch(1).sizes.tolist() == [1] * 1000 + [2] * 500 + [4] * 250 + [8] * 875
    dropped = plan(1, {"schedule": {"type": "drop", "after_epochs": [0.5]}}, 100, size=25)
    assert dropped.epoch(1).rates == pytest.approx([0.1, 0.1, 0.01, 0.01])


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.integers(1, 300), st.integers(1, 99), st.floats(0.01, 2), st.floats(0.1, 9), st.booleans()
)
def test_any_cut_takes_each_sample_once(samples, size, every, factor, drop_last):
    schedule = {"type": "step", "every": every, "factor": factor}
    for epoch in epochs_of(
        plan(3, None, samples, size=size, schedule=schedule, drop_last=drop_last)
    ):
        assert epoch.sizes.min() > 0
        assert len(epoch.rates) == epoch.line()["steps"]
        assert epoch.line()["samples"] == samples or (
            drop_last and epoch.line()["samples"] < samples
        )


@pytest.mark.parametrize("schedule", ["constant", "replace_decay", {"type": "step", "every": 0.7}])
def test_a_budget_of_steps_is_spent_exactly(schedule):
    epochs = list(epochs_of(plan(lr={"schedule": "cosine"}, steps=100, schedule=schedule)))
    assert sum(epoch.line()["steps"] for epoch in epochs) == 100
    assert all(epoch.line()["samples"] == 1000 for epoch in epochs[:-1])


def test_annealing_spans_a_budget_and_then_holds():
    made = plan(lr={"schedule": {"type": "exp", "target_factor": 50}}, steps=70)
    expected = 0.1 * 50.0 ** -(np.arange(70) / 70)
    assert np.concatenate([epoch.rates for epoch in epochs_of(made)]) == pytest.approx(expected)
    assert made.epoch(4, steps_before=70).rates == pytest.approx([expected[-1]] * 32)
    with pytest.raises(SettingError, match="over 100,000 epochs"):
        plan(steps=2**31 - 1)


def test_wsd():
    def planned(**lr):
        return plan(1, {"schedule": "wsd"} | lr, samples=100, size=1).epoch(1).rates / 0.1

    assert planned()[[0, 3, 4, 80, 90, 99]] == pytest.approx([0.2, 0.8, 1, 1, 0.5, 0.05])
    assert planned(warmup=0.5)[[4, 49]] == pytest.approx([0.1, 1])
    assert shape({"type": "wsd", "decay": 0.5, "target_factor": 10}, [0.75, 1]) == pytest.approx(
        [0.55, 0.1]
    )


def test_momentum_schedules():
    def momenta(optimizer, **schedule):
        made = plan(4, optimizer=optimizer | {"momentum_schedule": schedule})
        return [epoch.line()["momentum"] for epoch in epochs_of(made)]

    rising = momenta({"type": "sgd", "momentum": 0.5}, type="linear", to=0.9, over=0.5)
    assert rising == pytest.approx([0.5, 0.7, 0.9, 0.9])
    cycled = momenta({"type": "adam"}, type="one_cycle", to=0.8, peak=0.5)
    assert cycled == pytest.approx([0.9, 0.85, 0.8, 0.85])
    assert "momentum" not in plan().epoch(1).line()


def test_unused_changes_are_named():
    drops = {"schedule": {"type": "drop", "after_epochs": [9, 10]}}
    notes = unused(plan(10, drops, schedule={"type": "step", "every": 12}))
    keys = [note.partition(":")[0] for note in notes]
    assert keys == ["minibatch.schedule.every", "lr.schedule.after_epochs.1"]
    assert len(unused(plan(steps=40, schedule=explicit((1.2, 40), (1.5, 50))))) == 1


def test_the_key_to_lower_is_the_one_that_set_the_rate():
    stepped = plan(schedule={"type": "step", "every": 3})
    assert "tenth of lr.base" in lower_rate(stepped, 3)
    assert "lr_scaling to sqrt or none" in lower_rate(stepped, 4)
    assert "steps.0.lr" in lower_rate(plan(schedule=explicit((5, 64, 2.0), (2, 64, 0.2))), 6)
