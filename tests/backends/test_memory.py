"""Buffers share memory by lifetime, and linking takes work in proportion to the pass."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nirtrain.backends.base import Matrix
from nirtrain.backends.cpu import gradients, placement
from nirtrain.backends.cpu.memory import Need, overlay
from nirtrain.backends.window import Window
from tests.backends.passes import Pass, assert_close, floats

WINDOW = Window(3, 1, 6, 6, 1, 1)


@settings(derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4), st.integers(1, 9)), max_size=30))
def test_buffers_that_live_together_never_overlap(drawn):
    needs = {i: Need(first, first + span, size) for i, (first, span, size) in enumerate(drawn)}
    offsets, total = overlay(needs)
    used = np.zeros((14, total), int)
    for i, need in needs.items():
        used[need.first : need.last + 1, offsets[i] : offsets[i] + need.size] += 1
    assert used.sum() == sum((span + 1) * size for _, span, size in drawn)
    assert used.max(initial=0) <= 1


def chain(backend, depth):
    """Convolutions with a barrier after each, their gradients, and an update for each."""
    step = Pass(backend, 4)
    ops, x, weight = step.ops, step.tensor(floats(4, 6, 6, 16)), step.matrix(floats(144, 16) / 12)
    slopes, state = (step.backend.zeros(depth * 144 * 16) for _ in range(2))
    for layer in range(depth):
        y = ops.conv(x, weight, None, WINDOW)
        [mean] = ops.mean_groups(4, ops.mean_pixels(lambda y: y, y))
        y = ops.map(lambda y, mean: y - mean, y, mean)
        x = ops.conv_gradients(x, y, weight, WINDOW, Matrix(slopes, layer * 2304, 144, 16), True)
        x = ops.map(lambda x, y: (x + y) / 4, x, y)
    for start in range(0, len(slopes), 2304):
        span = slice(start, start + 2304)
        ops.update(lambda slope, old: (old + slope,), slopes[span], [state[span]])
    return step, x, state


def results_and_bytes(backend, measure):
    step, x, state = chain(backend, 8)
    return *step.run(x), step.backend.read(state), measure(step)


@pytest.mark.parametrize("backend", ["compiled", "cuda"], indirect=True)
def test_sharing_memory_changes_no_result(backend, monkeypatch):
    def measure(step):
        if backend == "compiled":
            return step.program.keep_alive[0].nbytes
        written = {x.address: x.end for one in step.program._in_use[0] for x in one.writes}
        return sum(end - start for start, end in written.items() if end - start == 4 * 2304)

    *apart, room_apart = results_and_bytes(backend, measure)
    monkeypatch.setattr(placement, "SMALLEST_OVERLAID", 0)
    monkeypatch.setattr(gradients, "MOST_WAITING", 0)
    if backend == "cuda":
        monkeypatch.setattr("nirtrain.backends.cuda.tensors.SMALLEST_SHARED", 0)
    *shared, room_shared = results_and_bytes(backend, measure)
    assert room_shared < 0.6 * room_apart
    for one, other, expected in zip(apart, shared, results_and_bytes("numpy", id), strict=False):
        assert one.tobytes() == other.tobytes()
        assert_close(one, expected)


def test_linking_is_linear():
    def lines_run(depth):
        step, count = chain("compiled", depth)[0], [0]

        def note(frame, event, argument):
            count[0] += 1
            return note

        sys.settrace(note)
        try:
            step.ops.finish()
        finally:
            sys.settrace(None)
        return count[0]

    lines_run(1)  # loads the kernels
    assert lines_run(120) < 4.3 * lines_run(30)
