"""These tests simulate a GPU. With NIRTRAIN_TEST_GPU=1 they use a real one, or fail."""

import os

import pytest

from tests.cuda.simulator import Simulator

ON_HARDWARE = os.environ.get("NIRTRAIN_TEST_GPU") == "1"


@pytest.fixture(scope="session")
def simulator():
    """It is never taken out again, since handles go back to their driver at any later time."""
    if ON_HARDWARE:
        pytest.skip("needs the simulator")
    bindings = pytest.importorskip("cuda.bindings.driver")
    from nirtrain.backends.cuda import driver

    simulated = Simulator(bindings)
    driver.cu = simulated.module
    return simulated


@pytest.fixture
def gpu(request):
    if not ON_HARDWARE:
        request.getfixturevalue("simulator")


@pytest.fixture
def hardware():
    if not ON_HARDWARE:
        pytest.skip("needs a GPU and NIRTRAIN_TEST_GPU=1")
