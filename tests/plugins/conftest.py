"""A file of plug-ins, and a config that uses them. No plug-in outlives its test."""

import sys

import pytest

from nirtrain.plugins import files, registry

MINE = '''\
import math

from nirtrain import plugins

FLOOR = 1e-6


def root_mean_square(x):
    return ((x * x).mean("channels") + FLOOR).sqrt()


@plugins.layer("rms_norm")
def rms_norm(layer, x, *, scale: float = 1):
    """Divide each pixel's channels by their root mean square."""
    gain = layer.parameter("weight", (x.channels,), start=1)
    return x / root_mean_square(x) * gain * scale


@plugins.loss("focal")
def focal(outputs, target, *, gamma: float = 1.5):
    log_p = (outputs.log_softmax() * target).sum("channels")
    return -((1 - log_p.exp()) ** gamma) * log_p


@plugins.lr_schedule("restarts")
def restarts(progress, *, cycles: int = 2):
    return (1 + math.cos(math.pi * (progress * cycles % 1))) / 2


@plugins.minibatch_schedule("linear")
def linear(progress, *, final_factor: float):
    return 1 + (final_factor - 1) * progress
'''

USING_ALL = {
    "model": {"layers": [{"type": "dense", "units": 8}, "rms_norm", "relu", "dense"]},
    "loss": "focal",
    "lr": {"base": 0.03, "schedule": "restarts"},
    "minibatch": {"size": 8, "schedule": {"type": "linear", "final_factor": 4}},
}


def forget_plugins():
    """Leave things as they are in a new process."""
    for base in registry.KINDS:
        base.defined = {name: each for name, each in base.defined.items() if each.is_built_in}
    files.loaded.clear()
    registry.refresh_config()


@pytest.fixture(autouse=True)
def _no_plugin_is_left(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget_plugins()


@pytest.fixture
def mine(write):
    return write(MINE, "mine.py")


@pytest.fixture
def config(write_config):
    return write_config(**USING_ALL)
