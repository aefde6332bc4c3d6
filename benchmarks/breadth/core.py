"""Fitting complete rows, and what a Gaussian does with rows."""

import numpy as np
from scipy import stats

import covary
from benchmarks.breadth import LARGE, TINY, USUAL, WIDE, Case, survey

VERY_WIDE, NARROW = (300, 10_000), (2_000_000, 2)
SHAPES = (TINY, (3_000, 12), USUAL, LARGE, WIDE, NARROW)


def _models(table):
    """Ours and SciPy's, fitted to the table's complete cells."""
    ours = covary.fit(np.nan_to_num(table))
    return ours, stats.multivariate_normal(ours.mean, ours.cov)


@survey("fit", SHAPES)
def fit(table):
    from sklearn.covariance import EmpiricalCovariance

    peers = {
        "SciPy": lambda: stats.multivariate_normal(*stats.multivariate_normal.fit(table)),
        "scikit-learn": lambda: EmpiricalCovariance().fit(table),
    }
    return Case(covary.fit, peers)


@survey("Moments.of", SHAPES)
def moments(table):
    return Case(covary.Moments.of, {"np.cov": lambda: np.cov(table, rowvar=False)})


@survey("fit, weighted", (TINY, USUAL, LARGE))
def weighted_fit(table):
    weights = np.random.default_rng(0).random(len(table))

    def with_numpy():
        cov = np.cov(table, rowvar=False, aweights=weights, ddof=0)
        return stats.multivariate_normal(np.average(table, 0, weights), cov)

    return Case(lambda data: covary.fit(data, weights=weights), {"NumPy": with_numpy})


@survey("fit, diagonal", (*SHAPES, VERY_WIDE), gaps=(0, 0.05))
def diagonal_fit(table):
    mean, variance = (np.nanmean, np.nanvar) if np.isnan(table).any() else (np.mean, np.var)

    def with_scipy():
        cov = stats.Covariance.from_diagonal(variance(table, axis=0))
        return stats.multivariate_normal(mean(table, axis=0), cov)

    return Case(lambda data: covary.fit(data, "diagonal"), {"SciPy": with_scipy})


@survey("fit, fewer rows than columns", [VERY_WIDE])
def wide_fit(table):
    return Case(covary.fit, {"bare QR": lambda: np.linalg.qr(table.T, mode="r")})


@survey("logpdf", SHAPES)
def logpdf(table):
    ours, scipy = _models(table)
    return Case(ours.logpdf, {"SciPy": lambda: scipy.logpdf(table)})


@survey("logpdf, diagonal", (*SHAPES, VERY_WIDE))
def diagonal_logpdf(table):
    ours = covary.fit(table, "diagonal")
    scipy = stats.multivariate_normal(ours.mean, stats.Covariance.from_diagonal(ours.std**2))
    return Case(ours.logpdf, {"SciPy": lambda: scipy.logpdf(table)})


@survey("logpdf, low rank", (USUAL, WIDE, VERY_WIDE))
def low_rank_logpdf(table):
    factor = np.random.default_rng(0).standard_normal((table.shape[1], 5))
    ours = covary.Gaussian.low_rank(0, factor, 1)
    return Case(ours.logpdf, {"bare product": lambda: table @ factor})


@survey("whiten", SHAPES)
def whiten(table):
    ours, scipy = _models(table)
    return Case(ours.whiten, {"SciPy": lambda: scipy.cov_object.whiten(table - ours.mean)})


@survey("impute", SHAPES, gaps=(0, 0.05))
def impute(table):
    return Case(_models(table)[0].impute, {"bare copy": table.copy})


@survey("condition on rows", (TINY, USUAL, LARGE, WIDE))
def condition(table):
    dim = table.shape[1]
    ours = _models(np.column_stack([table, table[::-1, :3]]))[0]
    mean, cov = ours.mean, ours.cov

    def with_numpy():
        gain = np.linalg.solve(cov[:dim, :dim], cov[:dim, dim:])
        return mean[dim:] + (table - mean[:dim]) @ gain, cov[dim:, dim:] - cov[dim:, :dim] @ gain

    return Case(lambda data: ours.condition(data, columns=range(dim)), {"bare NumPy": with_numpy})


@survey("sample", ((1, 5), *SHAPES))
def sample(table):
    mean, cov, rng = table[0], np.eye(table.shape[1]) + 0.5, np.random.default_rng(0)
    ours, rows = covary.Gaussian(mean, cov), len(table)
    peers = {"NumPy": lambda: rng.multivariate_normal(mean, cov, rows, method="cholesky")}
    return Case(lambda _: ours.sample(rows, rng), peers, takes_table=False)


@survey("sample, diagonal", (TINY, USUAL, WIDE))
def diagonal_sample(table):
    ours, rng = covary.fit(table, "diagonal"), np.random.default_rng(0)
    peers = {"NumPy": lambda: rng.normal(ours.mean, ours.std, table.shape)}
    return Case(lambda _: ours.sample(len(table), rng), peers, takes_table=False)


@survey("Gaussian", (TINY, (500, 50), WIDE))
def build(table):
    mean, cov = table.mean(axis=0), np.cov(table, rowvar=False)
    peers = {"SciPy": lambda: stats.multivariate_normal(mean, cov)}
    return Case(lambda _: covary.Gaussian(mean, cov), peers, takes_table=False)


@survey("marginal", (TINY, WIDE))
def marginal(table):
    (ours, scipy), kept = _models(table), list(range(0, table.shape[1], 2))
    peers = {"SciPy": lambda: scipy.marginal(kept)}
    return Case(lambda _: ours.marginal(kept), peers, takes_table=False)


@survey("cdf", ((1, 1), (200, 1), (200_000, 1), (1, 2), (200, 2), (1, 3), (50, 4)))
def cdf(table):
    dim = table.shape[1]
    mean, cov = table[0] + 0.3, np.eye(dim) + 0.5
    scipy = stats.norm(mean, cov[0] ** 0.5) if dim == 1 else stats.multivariate_normal(mean, cov)
    return Case(covary.Gaussian(mean, cov).cdf, {"SciPy": lambda: scipy.cdf(table)})


@survey("interval", (TINY, WIDE))
def interval(table):
    ours = covary.fit(table)
    peers = {"SciPy": lambda: stats.norm.interval(0.95, ours.mean, ours.std)}
    return Case(lambda _: ours.interval(0.95), peers, takes_table=False)


def _algebra(name, operation):
    """These have no peer in SciPy or scikit-learn, so one factorisation stands in."""

    @survey(name, (TINY, WIDE))
    def prepare(table):
        ours, other = covary.fit(table), covary.fit(table[::2])
        cov = ours.cov
        peers = {"bare Cholesky": lambda: np.linalg.cholesky(cov)}
        return Case(lambda _: operation(ours, other), peers, takes_table=False)


_algebra("condition", lambda g, _: g.condition({0: 1.0, 2: 0.5}))
_algebra("affine", lambda g, other: g.affine(other.form.root()))
_algebra("observe", lambda g, _: g.observe(np.ones((1, g.dim)), [1.0], 0.5))
_algebra("product", covary.Gaussian.product)
_algebra("log_overlap", covary.Gaussian.log_overlap)
_algebra("sum", covary.Gaussian.__add__)
_algebra("kl", covary.Gaussian.kl)
_algebra("edges", lambda g, _: g.edges())
