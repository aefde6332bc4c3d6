import pytest

from covary.tables.files.text import chunks


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a file of a few hundred lines take the route of a huge one."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
