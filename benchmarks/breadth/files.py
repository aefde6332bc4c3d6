"""Reading and writing files, against Polars doing nothing but parse or write them."""

import gzip
import tempfile
from datetime import datetime
from functools import partial
from pathlib import Path

import polars as pl

import covary
from benchmarks.breadth import TINY, Case, survey
from covary.tables.files import write

SMALL, TALL, NARROW, WIDE = (5_000, 10), (200_000, 20), (500_000, 3), (4_000, 1_000)
MEDIUM = (100_000, 12)

_FOLDER = tempfile.TemporaryDirectory()


def _path(name):
    return Path(_FOLDER.name, name)


def _frame(table, timed=False):
    names = [f"s{j}" for j in range(table.shape[1])]
    frame = pl.DataFrame(table.round(4), names, orient="row", nan_to_null=True)
    times = datetime(2020, 1, 1) + pl.duration(minutes=pl.int_range(len(table)))
    return frame.select(times.alias("time"), pl.all()) if timed else frame


def _reading(call, path, parse=pl.read_csv, **options):
    peers = {"bare Polars": partial(parse, path, **options)}
    return Case(lambda _: call(path), peers, takes_table=False)


@survey("fit from CSV", (TINY, SMALL, TALL, WIDE))
def fit_from_csv(table):
    _frame(table).write_csv(path := _path("table.csv"))
    return _reading(covary.fit, path)


@survey("fit from CSV with times", (SMALL, TALL, NARROW))
def fit_from_timed_csv(table):
    _frame(table, timed=True).write_csv(path := _path("table.csv"), datetime_format="%F %T")
    return _reading(covary.fit, path)


@survey("fit from CSV with decimal commas", (MEDIUM,))
def fit_from_european_csv(table):
    style = {"separator": ";", "decimal_comma": True}
    frame, path = _frame(table, timed=True), _path("table.csv")
    frame.write_csv(path, datetime_format="%d.%m.%Y %H:%M", line_terminator="\r\n", **style)
    return _reading(covary.fit, path, **style)


@survey("fit from text parted by spaces", (MEDIUM,))
def fit_from_spaced_text(table):
    _frame(table).write_csv(path := _path("table.txt"), separator=" ")
    return _reading(covary.fit, path, separator=" ")


@survey("fit from gzip", (MEDIUM,))
def fit_from_gzip(table):
    (path := _path("table.csv.gz")).write_bytes(
        gzip.compress(_frame(table).write_csv().encode(), 1)
    )
    return _reading(covary.fit, path)


@survey("fit from 50 CSV files", (MEDIUM,))
def fit_from_glob(table):
    for day, rows in enumerate(_frame(table).iter_slices(len(table) // 50)):
        rows.write_csv(_path(f"day{day}.csv"))
    return _reading(covary.fit, _path("day*.csv"))


@survey("fit from Parquet", (TINY, TALL, WIDE))
def fit_from_parquet(table):
    _frame(table).write_parquet(path := _path("table.parquet"))
    return _reading(covary.fit, path, pl.read_parquet)


@survey("read CSV with times", (SMALL, TALL), gaps=(0, 0.05))
def read_csv(table):
    _frame(table, timed=True).write_csv(path := _path("table.csv"), datetime_format="%F %T")
    return _reading(covary.read, path, try_parse_dates=True)


@survey("read xlsx", (SMALL,))
def read_workbook(table):
    _frame(table).write_excel(path := _path("table.xlsx"))
    return _reading(covary.read, path, pl.read_excel)


def _writing(table, name, by_polars):
    frame, path = _frame(table, timed=True), _path(name)
    peers = {"bare Polars": partial(by_polars, frame, path)}
    return Case(lambda _: write([frame], path), peers, takes_table=False)


@survey("write CSV", (SMALL, TALL))
def write_csv(table):
    return _writing(table, "out.csv", pl.DataFrame.write_csv)


@survey("write gzip", (MEDIUM,))
def write_gzip(table):
    return _writing(table, "out.csv.gz", partial(pl.DataFrame.write_csv, compression="gzip"))


@survey("write Parquet", (SMALL, TALL))
def write_parquet(table):
    return _writing(table, "out.parquet", pl.DataFrame.write_parquet)


@survey("write xlsx", ((2_000, 10),))
def write_workbook(table):
    return _writing(table, "out.xlsx", pl.DataFrame.write_excel)


@survey("impute from CSV to CSV", (MEDIUM,), gaps=(0.01,))
def impute_to_file(table):
    _frame(table, timed=True).write_csv(path := _path("table.csv"), datetime_format="%F %T")
    model, out = covary.fit(path), _path("out.csv")
    peers = {"bare Polars": lambda: pl.read_csv(path).write_csv(out)}
    return Case(lambda _: model.impute(path, out=out), peers, takes_table=False)
