"""Every format in and out, several files, streams, and the public data sets."""

import io
import os
import pickle
import sys
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import covary
from covary.errors import ColumnError, CovaryError, FileError, LimitError
from covary.tables.files import binary, data_file, follow, parts, write

SUFFIXES = [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet", ".arrow"]


@pytest.fixture
def frame(rng):
    times = [datetime(2024, 1, 1) + timedelta(minutes=n) for n in range(200)]
    a, b = rng.normal(size=(2, 200)).round(12)
    frame = pl.DataFrame({"time": times, "a": a * 2**-40, "b": b, "site": ["n,e", "s"] * 100})
    return frame.with_columns(pl.when(pl.col("b") < 1).then("b"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip(tmp_path, frame, suffix):
    write(frame.iter_slices(64), path := tmp_path / f"table{suffix}")
    assert_frame_equal(covary.read(path), frame, abs_tol=0, rel_tol=1e-15)


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".arrow"])
def test_a_file_too_large_for_memory_reads_the_same(
    tmp_path, frame, suffix, small_chunks, monkeypatch
):
    monkeypatch.setattr(parts, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(data_file, "FEWEST_BATCH_CELLS", 1)
    monkeypatch.setattr(binary, "PART_CELLS", 100)
    write([frame.fill_null(-999)], path := tmp_path / f"table{suffix}")
    file = pickle.loads(pickle.dumps(covary.scan(path)))
    assert max(map(len, file.batches())) < 50
    assert_frame_equal(pl.concat(file.batches()), frame)
    assert_frame_equal(pl.concat(file.batches(["b", "time"])), frame["b", "time"])
    assert_frame_equal(pl.concat(file.batches(as_written=True))["a", "b"], frame["a", "b"])


@pytest.mark.usefixtures("small_chunks")
def test_a_long_file_keeps_count_of_its_lines(saved, frame):
    text = '\ufeffA "title\n' + frame.write_csv()
    for title in (text, text.replace('A "title', "A title")):
        assert_frame_equal(covary.read(saved(title + "\nTotal,1,2,\n")), frame)
        with pytest.raises(FileError, match="line 203: column 'a' is inf"):
            covary.scan(saved(title + "2024-02-01T00:00:00.000000,inf,2,s\n"))


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "i2"])
def test_npy(tmp_path, rng, dtype):
    np.save(tmp_path / "in.npy", array := np.asfortranarray(9 * rng.normal(size=(3, 3)), dtype))
    file = covary.scan(tmp_path / "in.npy")
    write(file.batches(), tmp_path / "out.npy")
    assert file.columns == (0, 1, 2)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), array)


def test_workbook_with_a_cover_a_title_and_totals(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Plant export")
        sheet = book.add_worksheet("Data")
        day, clock = (book.add_format({"num_format": f}) for f in ("dd/mm/yyyy", "hh:mm"))
        sheet.write("B2", "January")
        sheet.write_row("B4", ["Date", "Time", "t", "rh"])
        for row, cells in enumerate([(20.5, "41,5"), (21, "n/a"), (19, 40)], 4):
            sheet.write(row, 1, datetime(2024, 1, 2), day)
            sheet.write(row, 2, time(row, 30), clock)
            sheet.write_row(row, 3, cells)
        sheet.write_row("B8", ["Total", None, 60.5, 81.5])
        book.add_worksheet("Other").write_column("A1", ["z", 5, 3])
    read = covary.read(path)
    assert read["t", "rh"].rows() == [(20.5, 41.5), (21, None), (19, 40)]
    assert read["timestamp"][1] == datetime(2024, 1, 2, 5, 30)
    assert covary.scan(path, sheet="other").columns == covary.scan(path, sheet=3).columns == ("z",)
    with pytest.raises(FileError, match="its sheets are 'About', 'Data', 'Other'"):
        covary.scan(path, sheet="Nowhere")


def test_a_far_cell_in_a_workbook_is_refused_before_loading(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(LimitError, match="1,048,576 x 16,384"):
        covary.scan(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".arrow", ".npy", ".csv.gz"])
def test_a_truncated_file_raises_our_error(tmp_path, saved, frame, suffix):
    write([frame], path := tmp_path / f"whole{suffix}")
    for share in (0.01, 0.5, 0.95):
        with pytest.raises(CovaryError):
            covary.scan(saved(path.read_bytes()[: int(share * path.stat().st_size)]))


def test_glob_joins_files_in_natural_order(tmp_path, saved):
    saved("id,a,b\n1,1.5,2\n2,3,4\n3,5,1\n", "day2.csv")
    saved("b;a;id\n6;5,5;1\n8;7;2\n", "day10.csv")
    assert covary.read(tmp_path / "day*.csv")["a"].to_list() == [1.5, 3, 5, 5.5, 7]
    assert covary.scan(tmp_path / "day*.csv").columns == ("a", "b")
    saved("id,a,c\n1,2,3\n", "day11.csv")
    with pytest.raises(ColumnError, match=r"day11\.csv and .* differ in column 'b', 'c'"):
        covary.scan(tmp_path / "day*.csv")
    with pytest.raises(FileError, match="no file"):
        covary.scan(tmp_path / "night*.csv")


def test_files_with_one_header_may_differ_in_their_decimal_mark_and_totals(tmp_path, saved):
    saved("a;b\n1,5;2\n3;4\nTotal;6\n", "1.csv")
    saved("a;b\n1.25;1\n1.046;7\n", "2.csv")
    assert covary.read(tmp_path / "*.csv")["a"].to_list() == [1.5, 3, 1.25, 1.046]
    saved("a;b\n1;2\n\nERR;3\n", "3.csv")
    with pytest.raises(FileError, match=r"3\.csv, line 4: 'ERR'"):
        covary.scan(tmp_path / "*.csv")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n4,3\n")))
    assert covary.read("-").rows() == [(1, 2), (4, 3)]


def test_follow_yields_rows_before_the_stream_ends(monkeypatch):
    receiver, sender = os.pipe()
    with open(receiver) as stdin:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdin", stdin)
        frames = follow("-", columns=["rh", "t"])
        os.write(
            sender, b"Plant export\nSerial;7\nwhen;T ;RH;note\n2024-01-01 10:00;20,5;;ok\n2024"
        )
        assert next(frames).rows() == [(datetime(2024, 1, 1, 10), None, 20.5)]
        os.write(sender, b"-01-01 11:00;-999;41,5;ok\n")
        assert next(frames).rows() == [(datetime(2024, 1, 1, 11), 41.5, None)]
        os.write(sender, b"2024-01-01 12:00;ERR;40;ok\n")
        os.close(sender)
        with pytest.raises(FileError, match="standard input, line 6: 'ERR' in column 'T'"):
            next(frames)


@pytest.mark.parametrize(("header", "wanted"), [("", ["a", "b"]), ("x,y\n", [0, 1])])
def test_follow_goes_by_position_when_one_side_has_no_names(saved, header, wanted):
    (frame,) = follow(saved(header + "1.5,2\n4,3\n"), columns=wanted)
    assert frame.rows() == [(1.5, 2), (4, 3)]


def test_a_file_is_written_back_as_it_was(saved, tmp_path):
    text = (
        "No;Date;Time;x;code;y\n1;13/03/2004;18.00.00;2,6;007;-3\n2;12/03/2004;19.00.00;2;-1,50;\n"
    )
    path = saved(text + "3;12/03/2004;20.00.00;1;NA;4\n")
    file = covary.scan(path, exclude="code")
    write(file.batches(as_written=True), tmp_path / "out.csv", like=file)
    assert (tmp_path / "out.csv").read_text() == path.read_text()


def test_text_never_becomes_a_formula(tmp_path):
    texts = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "{=1}", "-5"]
    frame = pl.DataFrame({"=name": -(np.arange(7.0) ** 2), "note": texts})
    write([frame], tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert written.columns == ["'=name", "note"]
    assert written["note"].to_list() == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert covary.scan(tmp_path / "out.csv").columns == ("=name",)
    write([frame], tmp_path / "out.xlsx")
    assert b"<f" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".npy"])
def test_an_interrupted_write_leaves_the_old_file(tmp_path, saved, frame, suffix):
    def interrupted():
        yield frame
        raise KeyboardInterrupt

    path = saved("old", f"out{suffix}")
    with pytest.raises(KeyboardInterrupt):
        write(interrupted(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("name", "rows", "columns", "start"),
    [
        ("air_quality_uci/AirQualityUCI.csv", 9357, 13, datetime(2004, 3, 10, 18)),
        ("beijing/PRSA_Data_Aotizhongxin_*.csv", 35064, 11, datetime(2013, 3, 1)),
        ("appliances_energy/testing.csv", 4932, 29, datetime(2016, 1, 11, 17, 30)),
        ("skab/valve1/0.csv", 1147, 10, datetime(2020, 3, 9, 10, 14, 33)),
        ("tennessee_eastman/d00_te.dat", 960, 52, None),
        ("missing_classics/cholesterol.txt", 28, 3, None),
        ("mnist/mnist_5k.csv.gz", 5000, 785, None),
        ("nist_strd/linear/Filip.dat", 82, 2, None),
    ],
)
def test_public_files(data_dir, name, rows, columns, start):
    file = covary.scan(data_dir / name)
    assert (file.rows, len(file.columns)) == (rows, columns)
    assert (file.time_column and next(file.batches())[file.time_column][0]) == start


def test_air_quality_codes_and_fit(data_dir):
    path = data_dir / "air_quality_uci/AirQualityUCI.csv"
    frame = covary.read(path)
    assert [frame[name].null_count() for name in ("NMHC(GT)", "CO(GT)", "T")] == [8443, 1683, 366]
    assert frame.select(pl.corr("T", "RH")).item() == pytest.approx(-0.58, abs=0.005)


@pytest.mark.parametrize("header", ["No,when,a,b,dead\n", ""])
def test_fitting_a_read_frame_equals_fitting_its_file(saved, rng, header):
    rows = (f"{n},2024-01-{n:02},{rng.normal()},{rng.normal()},\n" for n in range(1, 30))
    path = saved(header + "".join(rows))
    direct, through = covary.fit(path), covary.fit(covary.read(path))
    assert list(map(str, direct.columns)) == list(map(str, through.columns))
    assert direct.dim == 2
    np.testing.assert_array_equal(direct.cov, through.cov)


@pytest.mark.usefixtures("small_chunks")
def test_filling_changes_no_observed_cell(saved, tmp_path, rng):
    lines = ["zip;serial;on;rh;cost;note"] + [
        f"0{2100 + n % 7};{2**62 + n * n * 10**14};{n % 3 == 0};{rh:.2f}%;1.0{n % 9}0,50;00{n}x"
        for n, rh in enumerate(rng.normal(50, 5, 100))
    ]
    rows = [line.split(";") for line in lines]
    for row in rows:
        row[3] = row[3].replace(".", ",")
    rows[70][3] = ""
    covary.fill(saved("\n".join(map(";".join, rows))), out=tmp_path / "out.csv")
    written = [line.split(";") for line in (tmp_path / "out.csv").read_text().splitlines()]
    filled, written[70][3] = written[70][3], ""
    assert written == rows
    assert 35 < float(filled.removesuffix("%").replace(",", ".")) < 65


def test_filling_keeps_the_types_of_complete_columns(tmp_path, rng):
    big = 2**60 + rng.integers(10**15, size=40)
    frame = pl.DataFrame({"big": big, "on": big % 2 == 0, "count": [3, 1, None, 4, 9] * 8})
    frame.write_parquet(tmp_path / "in.parquet")
    covary.fill(tmp_path / "in.parquet", out=tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert_frame_equal(written["big", "on"], frame["big", "on"])
    assert (written["count"].dtype, written["count"].null_count()) == (pl.Float64, 0)


def test_a_folder_too_large_for_memory_reads_the_same(tmp_path, frame, monkeypatch):
    monkeypatch.setattr(binary, "PART_CELLS", 100)
    for number, rows in enumerate(frame.iter_slices(40)):
        rows.write_parquet(tmp_path / f"{number}.parquet")
    for held in (1, 1000, 2000):
        monkeypatch.setattr(parts, "MEMORY_BYTES", held)
        assert_frame_equal(covary.read(tmp_path), frame)


def test_a_workbooks_numbers_are_told_from_text_with_thousands_points(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["a", "14,25", 1.125, "2,5", "3,75"])
        sheet.write_column("B1", ["b", "15.230", "9.121", "1.210,5", "1,5"])
    assert covary.read(path).rows() == [(14.25, 15230), (1.125, 9121), (2.5, 1210.5), (3.75, 1.5)]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow", "xlsx"])
def test_names_that_look_like_patterns_are_written(suffix, tmp_path):
    first = pl.DataFrame({"*": [1.5, 2.5], "^a$": [3.5, 4.5], "a": [5.5, 6.5]})
    later = pl.DataFrame({"*": [7], "^a$": [8], "a": [9]})
    write([first, later], tmp_path / f"out.{suffix}")
    assert covary.read(tmp_path / f"out.{suffix}").rows() == first.rows() + later.rows()
