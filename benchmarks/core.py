"""Fitting, log density and sampling, on complete rows in memory."""

import numpy as np
from scipy.stats import multivariate_normal

import covary
from benchmarks.race import Contest, correlated_rows, race, scaled_error
from benchmarks.rscript import R


def _onedal_covariance(table):
    from sklearnex.preview.covariance import EmpiricalCovariance

    return EmpiricalCovariance(store_precision=False).fit(table).covariance_


def _sklearn_covariance(table):
    from sklearn.covariance import EmpiricalCovariance

    return EmpiricalCovariance(store_precision=False).fit(table).covariance_


def _parameters(dim):
    table = correlated_rows(10 * dim, dim)
    return table.mean(axis=0), np.cov(table, rowvar=False)


@race("Fit 4M x 8", 4, rows=4_000_000, dim=8)
@race("Fit 1M x 32", 3, rows=1_000_000, dim=32)
@race("Fit 250k x 128", 2, rows=250_000, dim=128)
def fit(rows, dim):
    table = correlated_rows(rows, dim)
    peers = {
        "oneDAL": lambda: _onedal_covariance(table),
        "np.cov": lambda: np.cov(table, rowvar=False, ddof=0),
        "scikit-learn": lambda: _sklearn_covariance(table),
    }
    return Contest(lambda: covary.fit(table), peers, lambda g, cov: scaled_error(g.cov, cov))


@race("Fit 60k x 784, against bare X'X", 0.91, rows=60_000, dim=784)
def fit_at_the_blas_limit(rows, dim):
    table = correlated_rows(rows, dim)
    table -= table.mean(axis=0)
    peers = {
        "X'X": lambda: table.T @ table / rows,
        "np.cov": lambda: np.cov(table, rowvar=False, ddof=0),
    }
    return Contest(lambda: covary.fit(table), peers, lambda g, cov: scaled_error(g.cov, cov))


@race("Log density 4M x 8", 7, rows=4_000_000, dim=8)
@race("Log density 1M x 32", 5, rows=1_000_000, dim=32)
@race("Log density 250k x 128", 3.5, rows=250_000, dim=128)
@race("Log density 60k x 784", 2.4, rows=60_000, dim=784)
def log_density(rows, dim):
    table, (mean, cov) = correlated_rows(rows, dim), _parameters(dim)
    ours, scipy = covary.Gaussian(mean, cov), multivariate_normal(mean, cov)
    peers = {
        "SciPy": lambda: scipy.logpdf(table),
        "mvnfast": R(
            "mvnfast",
            "dmvn(x, mu, root, log = TRUE, ncores = cores, isChol = TRUE)",
            {"x": table, "mu": mean, "sigma": cov},
            setup="root <- chol(sigma); cores <- parallel::detectCores()",
        ),
    }
    return Contest(lambda: ours.logpdf(table), peers)


@race("Sampling 4M x 8", 6, rows=4_000_000, dim=8)
@race("Sampling 1M x 32", 5, rows=1_000_000, dim=32)
@race("Sampling 250k x 128", 4, rows=250_000, dim=128)
@race("Sampling 60k x 784", 2.5, rows=60_000, dim=784)
def sampling(rows, dim):
    mean, cov = _parameters(dim)
    ours, rng = covary.Gaussian(mean, cov), np.random.default_rng(0)
    peers = {
        "NumPy": lambda: rng.multivariate_normal(mean, cov, rows, method="cholesky"),
        "mvnfast": R(
            "mvnfast",
            "rmvn(n, mu, root, ncores = cores, isChol = TRUE)",
            {"n": rows, "mu": mean, "sigma": cov},
            setup="root <- chol(sigma); cores <- parallel::detectCores()",
        ),
    }

    def error(first, second):
        """Draws differ, so compare their moments, within ten standard errors."""
        return scaled_error(first.T @ first, second.T @ second)

    return Contest(lambda: ours.sample(rows, seed=0), peers, error, 10 / np.sqrt(rows))


@race("Build at d = 5", 2)
def build():
    mean, cov = _parameters(5)
    return Contest(
        lambda: covary.Gaussian(mean, cov),
        {"SciPy": lambda: multivariate_normal(mean, cov)},
        lambda ours, theirs: scaled_error(ours.logpdf(mean + 1), theirs.logpdf(mean + 1)),
    )


@race("One row's density at d = 5", 2)
def one_row():
    mean, cov = _parameters(5)
    ours, scipy, row = covary.Gaussian(mean, cov), multivariate_normal(mean, cov), mean + 1
    return Contest(lambda: ours.logpdf(row), {"SciPy": lambda: scipy.logpdf(row)})
