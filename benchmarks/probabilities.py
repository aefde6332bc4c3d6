"""The cdf at equal error: every contestant aims at an absolute error of 1e-5."""

import numpy as np
from scipy.stats import multivariate_normal

import covary
from benchmarks.race import Contest, correlated_rows, race
from benchmarks.rscript import R


def _difference(ours, theirs):
    return float(np.max(np.abs(ours - theirs)))


@race("cdf, d = 5, equicorrelated orthant", 5, dim=5, orthant=True)
@race("cdf, d = 20, equicorrelated orthant", 5, dim=20, orthant=True)
@race("cdf, d = 5, general", 5, dim=5, orthant=False)
@race("cdf, d = 20, general", 5, dim=20, orthant=False)
def cdf(dim, orthant):
    cov = (np.eye(dim) + 1) / 2 if orthant else np.corrcoef(correlated_rows(4 * dim, dim).T)
    upper = np.zeros(dim) if orthant else np.linspace(0.5, 2.5, dim)
    ours, scipy = covary.Gaussian(np.zeros(dim), cov), multivariate_normal(cov=cov, seed=0)
    peers = {
        "SciPy": lambda: scipy.cdf(upper),
        "mvtnorm": R(
            "mvtnorm",
            "pmvnorm(upper = x, sigma = s, algorithm = GenzBretz(maxpts = 1e9, abseps = 1e-5))",
            {"x": upper, "s": cov},
            setup="set.seed(0)",
        ),
    }
    return Contest(lambda: ours.cdf(upper), peers, _difference, 3e-5)


@race("cdf, 10k rows x 2", 2)
def bivariate():
    rows, cov = correlated_rows(10_000, 2), [[1, 0.6], [0.6, 2]]
    ours, scipy = covary.Gaussian([0, 0], cov), multivariate_normal(cov=cov)
    return Contest(lambda: ours.cdf(rows), {"SciPy": lambda: scipy.cdf(rows)}, _difference, 1e-14)
