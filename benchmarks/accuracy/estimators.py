"""How well a robust fit finds a biased sensor, and where the lasso belongs if there are gaps."""

import numpy as np
import polars as pl
from sklearn.covariance import MinCovDet
from sklearn.metrics import roc_auc_score

import covary
from benchmarks.accuracy.alarms import YEAR
from benchmarks.race import public_data

DISTANCES = {
    "`robust=True`": lambda rows: covary.fit(rows, robust=True).squared_mahalanobis(rows),
    "scikit-learn's `MinCovDet`": lambda rows: MinCovDet(random_state=0).fit(rows).dist_,
    "Plain": lambda rows: covary.fit(rows).squared_mahalanobis(rows),
}


def biased_stations() -> None:
    path = public_data("beijing/pm25_wide.csv")
    year = pl.read_csv(path, null_values="NA", infer_schema_length=None)[:YEAR, 1:]
    table = year.drop_nulls().cast(pl.Float64).to_numpy()[::3]
    biased = np.random.default_rng(0).random(len(table)) < 0.2
    print("\n| Fit | Mean | Worst station |\n|---|---|---|")
    for name, distances in DISTANCES.items():
        areas = [
            roc_auc_score(biased, distances(table + np.outer(biased, bias)))
            for bias in np.diag(3 * table.std(axis=0))
        ]
        print(f"| {name} | {np.mean(areas):.3f} | {np.min(areas):.3f} |")


def chains_with_gaps() -> None:
    print("\n| Rows x columns | Gaps | Inside EM | After EM |\n|---|---|---|---|")
    for rows, dim, gaps in ((2000, 12, 0.1), (300, 30, 0.3), (500, 20, 0.5)):
        lags = np.abs(np.subtract.outer(range(dim), range(dim)))
        truth = covary.Gaussian(0, 0.6**lags)
        table = np.random.default_rng(0).normal(size=(rows, dim)) @ np.linalg.cholesky(truth.cov).T
        table[np.random.default_rng(1).random(table.shape) < gaps] = np.nan
        cells = []
        for source in (table, covary.fit(table, shrinkage=0.01)):
            fitted = covary.graphical_lasso(source, 0.2)
            linked = np.triu(fitted.precision != 0, 1)
            missed, false = (~linked.diagonal(1)).sum(), linked[lags > 1].sum()
            cells.append(f"{truth.kl(fitted):.2f}, {missed}, {false}")
        print(f"| {rows} x {dim} | {gaps:.0%} | {' | '.join(cells)} |")


def main() -> None:
    biased_stations()
    chains_with_gaps()
