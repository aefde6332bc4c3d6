import datetime
import decimal
import gc
import tracemalloc
import weakref
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import covary
from covary.errors import ColumnError, DataError
from covary.tables import as_table, sources

VALUES = np.random.default_rng(0).normal(size=(70_001, 3)).astype(np.float32).astype(float)
VALUES[5::97, 1] = np.nan
NAMES = ("a", "b", "c")
FRAME = pl.DataFrame(dict(zip(NAMES, VALUES.T, strict=True)), nan_to_null=True).with_columns(
    note=pl.lit("x"), when=pl.int_range(len(VALUES)).cast(pl.Datetime("us"))
)


def refilled_buffer():
    buffer = np.empty((10_000, 3))
    for start in range(0, len(VALUES), len(buffer)):
        count = len(VALUES[start : start + len(buffer)])
        buffer[:count] = VALUES[start : start + count]
        yield buffer[:count]


def parquet(folder):
    FRAME.write_parquet(folder / "rows.parquet")
    return folder / "rows.parquet"


INPUTS = {
    "array": lambda _: VALUES,
    "fortran float32": lambda _: np.asfortranarray(VALUES, np.float32),
    "reversed strides": lambda _: VALUES[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda _: VALUES.astype(">f8"),
    "masked": lambda _: np.ma.masked_invalid(VALUES),
    "sparse": lambda _: sparse.csc_array(VALUES),
    "pandas": lambda _: FRAME.to_pandas().set_index("when"),
    "pandas nullable": lambda _: FRAME.to_pandas().convert_dtypes(),
    "polars": lambda _: FRAME,
    "polars chunks": lambda _: pl.concat(FRAME.iter_slices(9000), rechunk=False),
    "arrow chunks": lambda _: pa.Table.from_batches(FRAME.to_arrow().to_batches(3000)),
    "lazy": lambda _: FRAME.lazy(),
    "arrow": lambda _: FRAME.to_arrow(),
    "arrow batches": lambda _: iter(FRAME.to_arrow().to_batches(8000)),
    "uneven batches": lambda _: iter(np.split(VALUES, [0, 1, 2, 2, 50_000, 70_000])),
    "refilled buffer": lambda _: refilled_buffer(),
    "parquet": parquet,
}


@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_every_input_gives_the_same_blocks(make, tmp_path):
    table = as_table(make(tmp_path))
    assert table.columns in (NAMES, (0, 1, 2))
    assert_array_equal(table.to_numpy(), VALUES)
    position = 0
    for block in table.blocks(overlap=(2, 3)):
        stop = position + block.own.stop - block.own.start
        assert (block.start, block.own.start) == (position, min(position, 2))
        assert_array_equal(block.values, VALUES[max(position - 2, 0) : stop + 3])
        position = stop
    assert position == table.rows == len(VALUES)
    if table.columns == NAMES:
        assert_array_equal(table.times(), np.arange(len(VALUES)))
    assert_allclose(covary.fit(table).cov, covary.fit(VALUES).cov, atol=1e-9)

    table.rebuild(
        lambda block: -block.values[block.own], out=tmp_path / "out.parquet", overlap=(1, 1)
    )
    assert_array_equal(as_table(tmp_path / "out.parquet").to_numpy(), -VALUES)


@pytest.mark.parametrize("name", ["array", "pandas", "polars", "arrow", "parquet"])
def test_tables_come_back_in_their_own_type(name, tmp_path):
    data = INPUTS[name](tmp_path)
    filled = covary.Gaussian([0, 7, 0], np.eye(3), NAMES).impute(data)
    assert type(filled) is (pl.DataFrame if name == "parquet" else type(data))
    assert_array_equal(as_table(filled).to_numpy(), np.nan_to_num(VALUES, nan=7))
    assert as_table(filled).labels().equals(as_table(data).labels())


def test_a_frame_keeps_its_index_order_and_other_columns():
    frame = pd.DataFrame({"B ": [np.nan, 1], "extra": [5, 6], "a": [2, 3]}, index=["p", "p"])
    filled = covary.Gaussian([0, 7], np.eye(2), ["a", "b"]).impute(frame)
    pd.testing.assert_frame_equal(filled, frame.fillna(7))
    assert frame.isna().any(axis=None)


class Survey(pd.DataFrame):
    @property
    def _constructor(self):
        return Survey


GAPPY = pd.DataFrame({"a": [2.0, 3.0], "b": [np.nan, 1.0], "note": ["u", "v"]})
FILLS_SEVEN = covary.Gaussian([0, 7], np.eye(2), ["a", "b"])


@pytest.mark.parametrize(
    "frame",
    [
        Survey(GAPPY[["a", "b"]]),
        GAPPY.set_flags(allows_duplicate_labels=False),
        GAPPY.set_axis(pd.CategoricalIndex(GAPPY.columns, name="what"), axis=1),
        GAPPY.astype({"a": pd.SparseDtype(float)}),
    ],
)
def test_unusual_pandas_frames_come_back_as_they_were(frame):
    filled = FILLS_SEVEN.impute(frame)
    assert type(filled) is type(frame)
    pd.testing.assert_frame_equal(filled, frame.fillna({"b": 7}), check_flags=False)


def test_a_series_comes_back_as_a_series():
    g = covary.Gaussian(7, 1)
    for name in None, "b":
        series = pd.Series([np.nan, 1], ["p", "q"], name=name)
        pd.testing.assert_series_equal(g.impute(series), series.fillna(7))
    assert g.impute(pl.Series("b", [None, 1.0])).equals(pl.Series("b", [7.0, 1]), check_names=True)


def test_a_polars_column_may_have_an_empty_name():
    frame = pl.DataFrame({"": ["u"], "a": [2.0], "b": [None]})
    assert FILLS_SEVEN.impute(frame).to_dicts() == [{"": "u", "a": 2, "b": 7}]


def test_a_filled_arrow_table_keeps_its_notes_and_converts_to_pandas():
    table = pa.Table.from_pandas(GAPPY.astype({"b": "Int64"}).set_axis(["p", "q"]))
    table = table.cast(table.schema.set(0, table.field(0).with_metadata({"unit": "K"})))
    filled = covary.Gaussian([0, 7.5], np.eye(2), ["a", "b"]).impute(table)
    assert filled.to_pandas()["b"].to_dict() == {"p": 7.5, "q": 1}
    assert filled.field("a").metadata == {b"unit": b"K"}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_batches_may_order_their_columns_differently(library, tmp_path):
    first = {"note": ["u"], "a": [2.0], "b": [np.nan], "when": [datetime.datetime(2020, 1, 1)]}
    batches = [library(first), library(dict(reversed(first.items())))]
    FILLS_SEVEN.impute(batches, out=tmp_path / "filled.csv")
    for filled in FILLS_SEVEN.impute(batches), tmp_path / "filled.csv":
        assert_array_equal(as_table(filled).to_numpy(), [[2, 7], [2, 7]])


def test_batches_that_cannot_be_joined_or_copied_are_refused():
    with pytest.raises(DataError, match="several libraries"):
        FILLS_SEVEN.impute([GAPPY, pl.from_pandas(GAPPY)])
    with pytest.raises(DataError, match="pass them as a list"):
        covary.fit(iter([GAPPY.assign(note=[lambda: 0, None])]))


def test_an_arrow_stream_from_polars_is_spooled():
    stream = pa.RecordBatchReader.from_stream(FRAME[:100])  # Its text is held as views.
    assert as_table(stream).labels().equals(FRAME[:100].select("note", "when"))


def test_a_row_of_a_frame_may_hold_labels():
    for row in GAPPY.iloc[1], next(GAPPY.iloc[::-1, ::-1].itertuples()):
        assert FILLS_SEVEN.squared_mahalanobis(row) == 45


def test_a_pandas_array_is_a_row():
    assert FILLS_SEVEN.squared_mahalanobis(pd.array([3, None], "Float64")) == 9


def test_objects_that_only_convert_to_numbers_are_labels():
    times = pd.Series(list(np.array([0, 1], "datetime64[s]")), dtype=object)
    assert as_table(GAPPY.assign(when=times, code=[b"1", b"2"])).columns == ("a", "b")


def test_labels_that_files_cannot_hold_are_written_as_text(tmp_path):
    frame = GAPPY.assign(note=pd.period_range("2020-01", periods=2, freq="M"))
    FILLS_SEVEN.impute(frame, out=tmp_path / "filled.parquet")
    assert list(pl.read_parquet(tmp_path / "filled.parquet")["note"]) == ["2020-01", "2020-02"]


@pytest.mark.parametrize("rows", [[1, 10**400], pl.DataFrame({"a": [1], "b": [{"c": 1}]})])
def test_what_no_float_can_hold_is_refused(rows):
    with pytest.raises(DataError, match="numbers"):
        FILLS_SEVEN.logpdf(rows)


def test_records_and_batches_name_the_given_columns():
    g = covary.Gaussian([0, 7], [[1, 0.5], [0.5, 1]], ["a", "b"])
    for given in [{"a": 2}, {"a": 3}], [GAPPY[["a"]][:1], GAPPY[["a"]][1:]]:
        assert_allclose(g.condition(given).mean, [[8], [8.5]])


def test_one_named_row_comes_back_named():
    g = covary.Gaussian([0, 7], np.eye(2), ["a", "b"])
    assert g.impute({"b": None, "a": 1}) == {"b": 7, "a": 1}
    assert g.impute(pd.Series({"b": np.nan, "a": 1})).equals(pd.Series({"b": 7.0, "a": 1}))


def test_columns_are_matched_by_name():
    g = covary.Gaussian([0, 10], np.eye(2), ["a", "b"])
    for rows in {"b": [10], "z": [1], "a": [2]}, pa.table({"B": [10], " a": [2]}), [[2, 10]]:
        assert list(g.squared_mahalanobis(rows)) == [4]
    for row in {"b": 10, "a": 2, "note": "x"}, pd.Series({"b": 10, "a": 2}), (2, 10):
        assert g.squared_mahalanobis(row) == 4
    assert g.squared_mahalanobis(pl.DataFrame({"a": [2], "b": [None]}))[0] == 4
    with pytest.raises(ColumnError, match="no column 'b'; its columns are 'a', 'c'"):
        g.logpdf(pd.DataFrame({"a": [1], "c": [1]}))
    with pytest.raises(DataError, match="'b' must hold numbers"):
        g.logpdf(pd.DataFrame({"a": [1], "b": ["off"]}))


def test_what_is_a_number_and_what_is_a_label():
    frame = pd.DataFrame(
        {
            "on": pd.array([True, None], dtype="boolean"),
            "count": pd.array([None, 2], dtype="Int64"),
            "price": [decimal.Decimal("1.5"), None],
            "mixed": pd.Series([1, 2.5], dtype=object),
            "kind": pd.Categorical(["u", "v"]),
            "day": [datetime.date(2020, 1, 1)] * 2,
            "when": pd.to_datetime(["1970-01-01 01:00+01:00", None]),
        }
    )
    table = as_table(frame)
    assert table.columns == ("on", "count", "price", "mixed")
    assert_array_equal(table.to_numpy(), [[1, np.nan, 1.5, 1], [np.nan, 2, np.nan, 2.5]])
    assert list(table.times()) == [0, np.iinfo(np.int64).min]


def test_integers_that_numpy_lacks():
    frame = pl.DataFrame({"a": [1, None, 3]}, schema={"a": pl.Int128})
    assert_array_equal(as_table(frame).to_numpy(), [[1], [np.nan], [3]])


@pytest.mark.parametrize("library", [pl.DataFrame, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
@pytest.mark.parametrize("skipped", [0, 3, 61])
def test_each_type_is_read_with_its_nulls_from_any_offset(library, skipped, rng):
    values = rng.integers(0, 100, (700, 14)).astype(float)
    values[:, 4:8] -= 50
    values[:, -1] %= 2
    values[rng.random(values.shape) < np.linspace(0, 0.9, 14)] = np.nan
    types = [pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Int8, pl.Int16, pl.Int32, pl.Int64]
    types += [pl.Float16, pl.Float32, pl.Float64, pl.Decimal(9, 2), pl.Float64, pl.Boolean]
    columns = [
        pl.Series(f"c{j}", values[:, j], nan_to_null=True).cast(kind)
        for j, kind in enumerate(types)
    ]
    frame = library(pl.DataFrame(columns))[skipped:]
    table = as_table(frame).in_blocks_of(14 * 101)
    assert_array_equal(table.to_numpy(), values[skipped:])
    assert_array_equal(table.select(["c9", "c3"]).to_numpy(), values[skipped:, [9, 3]])
    assert_array_equal(as_table(frame[:0]).select(["c0"]).to_numpy(), np.empty((0, 1)))


@pytest.mark.parametrize("arrow", [False, True])
def test_chunks_are_read_as_they_lie(arrow):
    edges = [0, 900, 900, 901, 30_000, 30_700, len(VALUES)]
    chunks = [FRAME[start:stop].rechunk() for start, stop in pairwise(edges)]
    frame = pl.concat(chunks, rechunk=False)
    data = pa.concat_tables(map(pl.DataFrame.to_arrow, chunks)) if arrow else frame
    for size in 900, 29_100, 10**6:
        table = as_table(data).select(["c", "b"]).in_blocks_of(2 * size)
        assert_array_equal(table.to_numpy(), VALUES[:, :0:-1])
        assert_allclose(covary.fit(table).cov, covary.fit(VALUES[:, :0:-1]).cov, atol=1e-9)
    assert_array_equal(table.with_column("a", VALUES[:, 0]).to_numpy(), VALUES[:, ::-1])
    assert frame.n_chunks() > 1


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_cells_outlive_their_frame_and_then_free_it(library):
    values = np.arange(1000.0)
    cells = next(as_table(library({"a": values})).blocks()).cells
    lent = weakref.ref(values)
    del values
    gc.collect()
    assert_array_equal(cells.to_numpy()[:, 0], np.arange(1000.0))
    del cells
    gc.collect()
    pl.Series([1])  # Polars hands Python objects back on its next call.
    assert lent() is None


def test_an_iterator_of_rows_is_not_taken_for_one_column():
    with pytest.raises(DataError, match=r"list\(rows\)"):
        covary.fit(iter([(1, 2), (3, 5), (4, 4)]))


def test_batches_must_agree():
    with pytest.raises(ColumnError, match="batch 1 and the first batch differ in column 'c'"):
        covary.fit(iter([FRAME, FRAME.drop("c")]))


def test_a_failed_iterator_never_passes_for_a_short_one():
    def broken():
        yield VALUES
        raise OSError("lost the connection")

    table = as_table(broken())
    with pytest.raises(OSError, match="lost"):
        table.to_numpy()
    with pytest.raises(DataError, match="failed"):
        table.to_numpy()


def test_a_long_stream_with_gaps_is_fitted_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(sources, "_SPOOL_MEMORY_BYTES", 1 << 20)
    monkeypatch.setenv("COVARY_THREADS", "2")
    piece, right = VALUES[:10_000], covary.fit(VALUES[:10_000])
    tracemalloc.start()
    g = covary.fit(piece for _ in range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * piece.nbytes / 4
    assert_allclose(g.cov, right.cov, atol=1e-8)
