"""The error of fills and the coverage of their intervals, on known cells hidden in three shapes."""

import math
import warnings
from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl

import covary
from benchmarks.accuracy.alarms import WEEK, YEAR
from benchmarks.race import print_row, public_data

NAMES = ("PM", "House", "Air")
SHAPES = ("scattered", "day-long", "outage")
SEEDS = 5


@cache
def data_set(name: str) -> tuple[np.ndarray, int]:
    """The readings, and the number of rows in a day."""
    if name == "Air":
        readings = covary.read(public_data("air_quality_uci/AirQualityUCI.csv"))
        return readings.select(pl.col(pl.Float64).exclude("NMHC(GT)")).to_numpy(order="c"), 24
    path, rows, day = {
        "PM": ("beijing/pm25_wide.csv", slice(-YEAR, None), 24),
        "House": ("appliances_energy/energydata_complete_resaved.csv.gz", slice(8 * WEEK), 144),
    }[name]
    table = pl.read_csv(public_data(path), null_values="NA", infer_schema_length=None)
    return table[rows, 1:].cast(pl.Float64).to_numpy(order="c"), day


def gappy(name: str, shape: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A data set, the same with cells hidden, and the unit of each column's error."""
    truth, day = data_set(name)
    length, width, share = {
        "scattered": (1, truth.shape[1], 0.15),
        "day-long": (day, truth.shape[1], 0.15),
        "outage": (6, 1, 0.05),
    }[shape]
    hidden = np.random.default_rng(seed).random((math.ceil(len(truth) / length), width)) < share
    table = np.where(hidden.repeat(length, axis=0)[: len(truth)], np.nan, truth)
    return truth, table, np.ones(truth.shape[1]) if name == "PM" else np.nanstd(truth, axis=0)


def interpolation(table: np.ndarray) -> np.ndarray:
    return pd.DataFrame(table).interpolate(limit_direction="both").to_numpy()


def iterative_imputer(table: np.ndarray) -> np.ndarray:
    from sklearn.impute import IterativeImputer

    with warnings.catch_warnings(action="ignore"):
        return IterativeImputer().fit_transform(table)


def rmse(fills: np.ndarray, truth: np.ndarray, table: np.ndarray, unit: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(((fills - truth) / unit)[np.isnan(table)] ** 2)))


def coverage(filled, truth: np.ndarray) -> float:
    covered = (filled.lower <= truth) & (truth <= filled.upper)
    return covered[filled.mask & ~np.isnan(truth)].mean()


def measure(name: str, shape: str, seed: int) -> list[float]:
    truth, table, unit = gappy(name, shape, seed)
    filled = covary.fill(table)
    fills = filled.values, interpolation(table), iterative_imputer(table)
    return [*(rmse(each, truth, table, unit) for each in fills), coverage(filled, truth)]


def lone_column(name: str, column: int) -> tuple[float, float]:
    """One column on its own, with day-long gaps: the error over interpolation's, and coverage."""
    truth, table, _ = gappy(name, "day-long", seed=0)
    truth, table = truth[:, [column]], table[:, [column]]
    filled = covary.fill(table)
    ours, theirs = (rmse(fills, truth, table, 1) for fills in (filled.values, interpolation(table)))
    return ours / theirs, coverage(filled, truth)


def stopped_sensor(name: str, alive: float, column: int) -> tuple[float, float]:
    """The column stops after a share of the rows: the error in sd, and the coverage."""
    truth, _ = data_set(name)
    table = truth.copy()
    table[int(alive * len(table)) :, column] = np.nan
    filled = covary.fill(table)
    return rmse(filled.values, truth, table, np.nanstd(truth, axis=0)), coverage(filled, truth)


def main() -> None:
    _heading(
        "Data", "Gaps", "covary", "Interpolation", "IterativeImputer", "Wins", "Coverage (range)"
    )
    for name, shape in product(NAMES, SHAPES):
        *errors, covered = np.transpose([measure(name, shape, seed) for seed in range(SEEDS)])
        wins = f"{np.sum(errors[0] < np.minimum(*errors[1:]))} of {SEEDS}"
        spread = f"{covered.mean():.1%} ({covered.min():.1%} to {covered.max():.1%})"
        print_row(name, shape, *(f"{error.mean():#.3g}" for error in errors), wins, spread)

    _heading("Data", "Mean RMSE over interpolation's", "Worst", "Mean coverage", "Least")
    for name in NAMES:
        ratios, covered = _for_each_column(partial(lone_column, name), name)
        print_row(name, f"{ratios.mean():.2f}", f"{ratios.max():.2f}", *_mean_and_least(covered))

    _heading("Data", "Rows before the sensor stops", "Mean RMSE in sd", "Mean coverage", "Least")
    for name, alive in product(NAMES, (0.1, 0.6)):
        errors, covered = _for_each_column(partial(stopped_sensor, name, alive), name)
        print_row(name, f"{alive:.0%}", f"{errors.mean():.2f}", *_mean_and_least(covered))


def _for_each_column(measure: Callable[[int], tuple[float, float]], name: str) -> np.ndarray:
    truth, _ = data_set(name)
    return np.transpose([measure(column) for column in range(truth.shape[1])])


def _mean_and_least(shares: np.ndarray) -> tuple[str, str]:
    return f"{shares.mean():.0%}", f"{shares.min():.0%}"


def _heading(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
