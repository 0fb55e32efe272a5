from tests.backends.conftest import backend, gpu, simulator  # noqa: F401
