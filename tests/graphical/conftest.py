import pytest

from tests.graphical.sample_files import READERS


@pytest.fixture
def read(tmp_path):
    def write_and_read(kind, text):
        path = tmp_path / f"model.{kind}"
        path.write_bytes(text.encode())
        return READERS[kind](path)

    return write_and_read
