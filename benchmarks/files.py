"""A fit from a CSV file, against Polars doing nothing but parse it, with times left as text."""

import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

import covary
from benchmarks.race import Contest, correlated_rows, race, scaled_error

_FOLDER = tempfile.TemporaryDirectory()


@race("Fit from CSV, 500k x 20, against the parse", 0.67, rows=500_000, dim=20, timed=False)
@race("Fit from CSV, 500k x 12 and time, against the parse", 0.67, rows=500_000, dim=12, timed=True)
def fit_from_csv(rows, dim, timed):
    frame = pl.DataFrame(correlated_rows(rows, dim).round(4))
    if timed:
        minutes = pl.duration(minutes=pl.int_range(rows))
        frame = frame.with_columns(time=datetime(2020, 1, 1) + minutes)
    frame.write_csv(path := Path(_FOLDER.name, "table.csv"), datetime_format="%F %T")

    def error(g, parsed):
        return scaled_error(g.cov, np.cov(parsed[:, :dim].to_numpy(), rowvar=False, ddof=0))

    peers = {"Polars": lambda: pl.read_csv(path)}
    return Contest(lambda: covary.fit(path), peers, error)
