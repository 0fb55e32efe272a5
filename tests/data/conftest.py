import pytest

from nirtrain.config.data import DataConfig
from nirtrain.data.dataset import load_dataset
from nirtrain.errors import InputError


@pytest.fixture
def load():
    return lambda train, **keys: load_dataset(DataConfig(train=train, **keys))


@pytest.fixture
def refusal(load):
    """The message with which loading fails."""

    def message(train, **keys):
        with pytest.raises(InputError) as caught:
            load(train, **keys)
        return str(caught.value)

    return message


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def penguins(repository):
    return (repository / "data/fixtures/penguins.csv").read_text()
