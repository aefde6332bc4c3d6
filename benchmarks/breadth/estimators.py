"""Fitting and scoring around gaps, shrinkage, the robust fit, the graphical lasso and normality."""

import numpy as np
from scipy import sparse
from sklearn.covariance import OAS, GraphicalLasso, GraphicalLassoCV, LedoitWolf, MinCovDet

import covary
from benchmarks.breadth import LARGE, TINY, USUAL, WIDE, Case, survey

SMALL, MEDIUM = (1_000, 20), (5_000, 100)
# Past this many cells, the iterative peers take many seconds.
MOST_SLOW_PEER_CELLS = 20_000


def _cross_products(table):
    whole = np.nan_to_num(table)
    return {"bare X'X": lambda: whole.T @ whole}


def _replace_cells(table, whole):
    """The gaps stay."""
    np.copyto(table, whole, where=~np.isnan(table))


def _if_small(table, peers):
    return peers if table.size <= MOST_SLOW_PEER_CELLS else _cross_products(table)


@survey("fit", (TINY, SMALL, (200_000, 3), USUAL, MEDIUM), gaps=(0.01, 0.1))
@survey("fit", (TINY, (200_000, 3), (20_000, 10)), gaps=(0.5,))
def fit_around_gaps(table):
    return Case(covary.fit, _cross_products(table))


@survey("fit", ((5_000, 500),), gaps=(0.01,))
def wide_fit_around_gaps(table):
    return Case(lambda _: covary.fit(table), _cross_products(table), takes_table=False)


@survey("fit, three outages", (USUAL, LARGE, (2_000, 150)))
def fit_around_outages(table):
    """A third of the columns are missing for a tenth of the rows, three times."""
    rows, dim = table.shape
    for outage in range(3):
        table[outage * rows // 10 : (outage + 1) * rows // 10, outage:dim:3] = np.nan
    return Case(covary.fit, _cross_products(table))


@survey("fit, rank 5", ((400, 40),), gaps=(0.1,))
def fit_of_low_rank(table):
    rng = np.random.default_rng(0)
    _replace_cells(table, rng.normal(size=(len(table), 5)) @ rng.normal(size=(5, table.shape[1])))
    return Case(covary.fit, _cross_products(table))


def _model(form, dim):
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((dim, 3))
    if form == "diagonal":
        return covary.Gaussian.diagonal(0, np.arange(1, dim + 1))
    if form == "low rank":
        return covary.Gaussian.low_rank(0, factor, np.ones(dim))
    if form == "sparse":
        chain = sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(dim, dim))
        return covary.Gaussian.from_precision(0, chain)
    if form == "singular":
        factor = rng.standard_normal((dim, dim - 2))
        return covary.Gaussian(0, factor @ factor.T)
    return covary.Gaussian(0, factor @ factor.T + np.eye(dim))


def _register_scoring(form, shapes):
    def prepare(table):
        model = _model(form, table.shape[1])
        whole = model.sample(len(table), seed=0)
        _replace_cells(table, whole)
        return model, {"bare, without gaps": lambda: model.logpdf(whole)}

    @survey(f"logpdf, {form}", shapes, gaps=(0.02,))
    def logpdf(table):
        model, floor = prepare(table)
        return Case(model.logpdf, floor)

    @survey(f"impute, {form}", shapes, gaps=(0.1,))
    def impute(table):
        model, floor = prepare(table)
        return Case(model.impute, floor)


for _form in ("dense", "singular"):
    _register_scoring(_form, (TINY, USUAL, (500, 300)))
for _form in ("diagonal", "low rank", "sparse"):
    _register_scoring(_form, (USUAL, (50, 2_000)))


@survey("fit, Ledoit-Wolf")
def ledoit_wolf(table):
    peer = {"scikit-learn": lambda: LedoitWolf().fit(table)}
    return Case(lambda data: covary.fit(data, shrinkage="ledoit-wolf"), peer)


@survey("fit, OAS")
def oas(table):
    peer = {"scikit-learn": lambda: OAS().fit(table)}
    return Case(lambda data: covary.fit(data, shrinkage="oas"), peer)


@survey("fit, OAS", (TINY, USUAL, (60, 100)), gaps=(0.1,))
def oas_around_gaps(table):
    return Case(lambda data: covary.fit(data, shrinkage="oas"), _cross_products(table))


@survey("fit, robust", (TINY, SMALL, USUAL, LARGE, (2_000, 100)))
def robust(table):
    peer = {"scikit-learn": lambda: MinCovDet(random_state=0).fit(table)}
    return Case(lambda data: covary.fit(data, robust=True), _if_small(table, peer))


@survey("fit, robust", (TINY, USUAL), gaps=(0.05,))
def robust_around_gaps(table):
    return Case(lambda data: covary.fit(data, robust=True), _cross_products(table))


@survey("graphical_lasso, given penalty", (TINY, SMALL, USUAL, WIDE))
def lasso(table):
    standard = table / table.std(axis=0)
    peer = {"scikit-learn": lambda: GraphicalLasso(0.05).fit(standard)}
    return Case(lambda data: covary.graphical_lasso(data, 0.05), _if_small(table, peer))


@survey("graphical_lasso, chosen penalty", (TINY, SMALL, USUAL, WIDE))
def chosen_lasso(table):
    peer = {"scikit-learn": lambda: GraphicalLassoCV().fit(table)}
    return Case(covary.graphical_lasso, _if_small(table, peer))


@survey("graphical_lasso, given penalty", (TINY, USUAL), gaps=(0.1,))
def lasso_around_gaps(table):
    return Case(lambda data: covary.graphical_lasso(data, 0.05), _cross_products(table))


@survey("normality", (TINY, USUAL, WIDE))
@survey("normality", (USUAL,), gaps=(0.1,))
def normality(table):
    return Case(covary.normality, _cross_products(table))
