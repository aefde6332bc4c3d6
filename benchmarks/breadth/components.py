"""Finding principal components, what they do with rows, and pictures."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.decomposition import PCA

import covary
from benchmarks.breadth import LARGE, TINY, USUAL, WIDE, Case, survey

SQUARE, BOTH_LARGE, FEW_ROWS, VERY_WIDE = (600, 600), (4_000, 1_500), (30, 200), (300, 5_000)


def _with_factors(table):
    """Add twelve factors in place, so that the leading components are real ones."""
    rng = np.random.default_rng(2)
    factors = rng.standard_normal((len(table), 12)) / np.arange(1, 13) ** 0.5
    table += factors @ rng.standard_normal((12, table.shape[1]))
    return min(10, table.shape[1] // 2)


def _fitted(table):
    """Ours and scikit-learn's, fitted to the table with zeros in its gaps."""
    count = _with_factors(table)
    return covary.pca(np.nan_to_num(table), count), PCA(count).fit(np.nan_to_num(table))


def _exact_peers(table, components):
    solvers = ["full"] if min(table.shape) < 1000 or not isinstance(components, int) else []
    solvers += ["covariance_eigh"] if table.shape[1] <= 2000 else []
    solvers += ["arpack"] if isinstance(components, int) and table.shape[1] > 100 else []
    return {f"sklearn {s}": lambda s=s: PCA(components, svd_solver=s).fit(table) for s in solvers}


@survey("pca", (TINY, USUAL, LARGE, WIDE, SQUARE, BOTH_LARGE, FEW_ROWS, VERY_WIDE))
def a_few(table):
    count = _with_factors(table)
    return Case(lambda data: covary.pca(data, count), _exact_peers(table, count))


@survey("pca of noise", (SQUARE, BOTH_LARGE))
def of_noise(table):
    return Case(lambda data: covary.pca(data, 10), _exact_peers(table, 10))


@survey("pca, all", (TINY, USUAL, WIDE, SQUARE, FEW_ROWS, VERY_WIDE))
def every_component(table):
    _with_factors(table)
    return Case(covary.pca, _exact_peers(table, None))


@survey("pca, 90%", (USUAL, WIDE, SQUARE, VERY_WIDE))
def a_share(table):
    _with_factors(table)
    return Case(lambda data: covary.pca(data, 0.9), _exact_peers(table, 0.9))


@survey("pca, standardised", (TINY, USUAL, VERY_WIDE))
def standardised(table):
    count = _with_factors(table)
    peers = {"sklearn": lambda: PCA(count).fit((table - table.mean(0)) / table.std(0, ddof=1))}
    return Case(lambda data: covary.pca(data, count, standardize=True), peers)


@survey("pca", (TINY, USUAL, WIDE, FEW_ROWS, VERY_WIDE), gaps=[0.05])
def with_gaps(table):
    count = _with_factors(table)
    return Case(lambda data: covary.pca(data, count))


@survey("pca, sparse", (USUAL, WIDE, VERY_WIDE))
def of_sparse(table):
    matrix = csr_array(table * (np.random.default_rng(2).random(table.shape) < 0.03))
    solvers = ("arpack", "covariance_eigh") if table.shape[1] < 1000 else ("arpack",)
    peers = {f"sklearn {s}": lambda s=s: PCA(10, svd_solver=s).fit(matrix) for s in solvers}
    return Case(lambda _: covary.pca(matrix, 10), peers, takes_table=False)


@survey("transform", (TINY, USUAL, LARGE, WIDE, VERY_WIDE))
@survey("transform", (USUAL, WIDE), gaps=[0.05])
def transform(table):
    ours, theirs = _fitted(table)
    peers = {} if np.isnan(table).any() else {"sklearn": lambda: theirs.transform(table)}
    return Case(ours.transform, peers)


@survey("transform of one row", (TINY, WIDE))
def one_row(table):
    ours, theirs = _fitted(table)
    peers = {"sklearn": lambda: theirs.transform(table[:1])}
    return Case(lambda _: ours.transform(table[0]), peers, takes_table=False)


@survey("inverse_transform", (TINY, USUAL, LARGE, WIDE, VERY_WIDE))
def inverse_transform(table):
    ours, theirs = _fitted(table)
    scores = ours.transform(table)
    peers = {"sklearn": lambda: theirs.inverse_transform(scores)}
    return Case(lambda _: ours.inverse_transform(scores), peers, takes_table=False)


def _survey_method(name, with_sklearn):
    @survey(f"PCA.{name}", (TINY, USUAL, WIDE, VERY_WIDE))
    def method(table):
        ours, theirs = _fitted(table)
        return Case(getattr(ours, name), {"sklearn": lambda: with_sklearn(theirs, table)})


def _rebuilt(model, table):
    return model.inverse_transform(model.transform(table))


_survey_method("scores", PCA.transform)
_survey_method("reconstruct", _rebuilt)
_survey_method("residual", lambda model, table: table - _rebuilt(model, table))
_survey_method("t2", lambda model, x: model.transform(x) ** 2 @ (1 / model.explained_variance_))
_survey_method("q", lambda model, table: ((table - _rebuilt(model, table)) ** 2).sum(axis=1))


@survey("sklearn.PCA.fit_transform", (TINY, USUAL, WIDE, VERY_WIDE))
def adapter(table):
    count = _with_factors(table)
    peers = {"sklearn": lambda: PCA(count).fit_transform(table)}
    return Case(lambda data: covary.sklearn.PCA(count).fit_transform(data), peers)


@survey("images.compress and restore", [(1_200, 1_800)])
def picture(table):
    """The table, smoothed, is a colour picture. The peer neither cuts patches nor rounds."""
    pixels = (table.cumsum(0).cumsum(1) / 20 % 256).astype(np.uint8).reshape(len(table), -1, 3)
    patches = pixels.reshape(-1, 432)
    peers = {"sklearn": lambda: _rebuilt(PCA(6).fit(patches), patches)}
    return Case(lambda _: covary.images.compress(pixels).restore(), peers, takes_table=False)
