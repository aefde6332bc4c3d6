"""A table that was saved with a line for each sensor."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import covary
from covary.errors import FileError, LimitError, ParameterError
from covary.tables.files.text import transposing

HINT = "pass --transpose"


@pytest.fixture
def rooms(rng):
    times = pd.date_range("2024-03-13", periods=30, freq="h", name="time")
    frame = pd.DataFrame(rng.normal(20, 1, (30, 2)).round(2), times, ["hall", "lab; east"])
    frame.iloc[4, 1] = np.nan
    return frame


@pytest.mark.parametrize(
    ("name", "style"),
    [("a.csv", {}), ("a.csv.gz", {}), ("a.csv", {"sep": ";", "decimal": ","}), ("a.xlsx", {})],
)
def test_it_reads_as_its_upright_twin(name, style, rooms, tmp_path):
    path = tmp_path / name
    (rooms.T.to_excel if name.endswith("xlsx") else rooms.T.to_csv)(path, **style)
    assert HINT in str(covary.scan(path).summary)

    file, frame = covary.scan(path, transpose=True), covary.read(path, transpose=True)
    assert file.columns == tuple(rooms.columns) and HINT not in str(file.summary)
    assert_array_equal(frame[list(rooms.columns)].to_numpy(), rooms.to_numpy())
    assert frame[file.time_column].to_list() == rooms.index.to_list()


def test_bare_numbers_below_a_title(saved):
    path = saved("Température\r\n  1.5  2.5e0  4\r\n\r\n  7    -8     NA\r\n".encode("cp1252"))
    frame = covary.read(path, transpose=True, skip=1, encoding="cp1252")
    assert frame.rows() == [(1.5, 7), (2.5, -8), (4, None)]


def test_wide_tables_with_names_get_no_hint(rng, tmp_path):
    genes = pd.DataFrame(rng.normal(size=(5, 40))).add_prefix("gene ")
    genes.to_csv(tmp_path / "genes.csv", index=False)
    assert HINT not in str(covary.scan(tmp_path / "genes.csv").summary)


def test_what_cannot_be_transposed_is_refused(saved, tmp_path, monkeypatch):
    with pytest.raises(FileError, match=r"line 2 has 3 cells, and the first has 1.*--skip"):
        covary.scan(saved("Title\na,1,2\nb,3,4\n"), transpose=True)
    with pytest.raises(FileError, match="is empty"):
        covary.scan(saved("\n"), transpose=True)
    np.save(tmp_path / "a.npy", np.eye(3))
    with pytest.raises(ParameterError, match="only text and xlsx"):
        covary.scan(tmp_path / "a.npy", transpose=True)
    monkeypatch.setattr(transposing, "MAX_BYTES", 100)
    with pytest.raises(LimitError, match="a row for each time"):
        covary.scan(saved(gzip.compress(b"1,2,3\n" * 50)), transpose=True)
