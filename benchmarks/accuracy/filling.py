"""The error of fills and the coverage of their intervals, on known cells hidden in three shapes."""

import warnings

import numpy as np
import polars as pl

import covary
from benchmarks.accuracy.alarms import WEEK, YEAR, numbers
from benchmarks.race import public_data

SHAPES = ("scattered", "day-long", "outage")
SEEDS = 5


def gappy(name: str, shape: str, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A data set, the same with cells hidden, and the unit of each column's error."""
    if name == "PM":
        path, rows, day = "beijing/pm25_wide.csv", slice(-YEAR, None), 24
    else:
        path, rows, day = (
            "appliances_energy/energydata_complete_resaved.csv.gz",
            slice(8 * WEEK),
            144,
        )
    table = pl.read_csv(public_data(path), null_values="NA", infer_schema_length=None)
    truth = table[rows, 1:].cast(pl.Float64).to_numpy(order="c")
    length, width, share = {
        "scattered": (1, truth.shape[1], 0.15),
        "day-long": (day, truth.shape[1], 0.15),
        "outage": (6, 1, 0.05),
    }[shape]
    hidden = np.random.default_rng(seed).random((len(truth) // length, width)) < share
    unit = np.ones(truth.shape[1]) if name == "PM" else truth.std(axis=0)
    return truth, np.where(hidden.repeat(length, axis=0), np.nan, truth), unit


def iterative_imputer(table: np.ndarray) -> np.ndarray:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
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
    fills = filled.values, numbers(pl.DataFrame(table).fill_nan(None)), iterative_imputer(table)
    return [*(rmse(each, truth, table, unit) for each in fills), coverage(filled, truth)]


def dead_sensors(name: str, alive: float) -> list[float]:
    """Each column in turn stops after a share of the rows: the mean error in sd, and coverages."""
    truth, _, _ = gappy(name, "outage", seed=0)
    errors, coverages = [], []
    for column in range(truth.shape[1]):
        table = truth.copy()
        table[int(alive * len(table)) :, column] = np.nan
        filled = covary.fill(table)
        errors.append(rmse(filled.values, truth, table, np.nanstd(truth, axis=0)))
        coverages.append(coverage(filled, truth))
    return [np.mean(errors), np.mean(coverages), np.median(coverages), min(coverages)]


def main() -> None:
    print("\n| Data | Gaps | covary | Interpolation | IterativeImputer | Wins | Coverage (range) |")
    print("|---|---|---|---|---|---|---|")
    for name in ("PM", "House"):
        for shape in SHAPES:
            *errors, covered = np.transpose([measure(name, shape, seed) for seed in range(SEEDS)])
            wins = np.sum(errors[0] < np.minimum(*errors[1:]))
            print(
                f"| {name} | {shape} | {' | '.join(f'{error.mean():#.3g}' for error in errors)} "
                f"| {wins} of {SEEDS} "
                f"| {covered.mean():.1%} ({covered.min():.1%} to {covered.max():.1%}) |"
            )
    print("\n| Data | Rows before the sensor stops | RMSE in sd | Mean coverage | Median | Least |")
    print("|---|---|---|---|---|---|")
    for name in ("PM", "House"):
        for alive in (0.1, 0.6):
            error, *shares = dead_sensors(name, alive)
            print(f"| {name} | {alive:.0%} | {error:.2f} |", *(f"{each:.0%} |" for each in shares))
