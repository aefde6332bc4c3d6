"""The minimum covariance determinant fit."""

import numpy as np

import covary
from benchmarks.race import Contest, correlated_rows, public_data, race


def _plant():
    """Tennessee Eastman's normal run, with a fifth of its rows from the run with fault 1."""
    table, faulty = (np.loadtxt(public_data(f"tennessee_eastman/d0{run}_te.dat")) for run in "01")
    table[:192] = faulty[300:492]
    return table


def _shifted():
    table = correlated_rows(20_000, 12)
    table[:4_000, 0] += 10
    return table


@race("Robust fit, 960 x 52", 30, rows=_plant)
@race("Robust fit, 20k x 12", 30, rows=_shifted)
def robust_fit(rows):
    table = rows()
    planted = len(table) // 5

    def min_cov_det():
        from sklearn.covariance import MinCovDet

        return MinCovDet(random_state=0).fit(table)

    def found(distances):
        return np.mean(np.argsort(-distances)[:planted] < planted)

    def error(ours, theirs):
        """The share of the planted rows that only the peer ranks as the furthest."""
        return found(theirs.dist_) - found(ours.squared_mahalanobis(table))

    return Contest(lambda: covary.fit(table, robust=True), {"MinCovDet": min_cov_det}, error, 0.01)
