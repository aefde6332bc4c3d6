"""The monitor, the report and the plots."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import covary
from benchmarks.breadth import LARGE, TINY, USUAL, WIDE, Case, survey
from covary import plot

FEW_ROWS = ((1, 52), (10, 52))


def _in_time(table):
    """Make each row depend on the one before, in place, as sensors' rows do. Gaps stay."""
    table[:] = table * 0 + lfilter([0.6], [1, -0.8], np.nan_to_num(table), axis=0)
    return table


def _hotelling(normal):
    """A hand-written T2, with none of the monitor's lags, blame, findings or input checks."""
    mean, root = normal.mean(axis=0), np.linalg.cholesky(np.linalg.inv(np.cov(normal.T)))
    return lambda rows: (((rows - mean) @ root) ** 2).sum(axis=1)


def _envelope(normal):
    from sklearn.covariance import EllipticEnvelope

    return EllipticEnvelope(random_state=0).fit(normal)


@survey("Monitor.fit", (TINY, (3_000, 12), USUAL, WIDE), gaps=(0, 0.01))
def fit(table):
    whole = np.nan_to_num(_in_time(table))
    peers = {"bare T2": lambda: _hotelling(whole)(whole)}
    if table.size < 50_000:  # Beyond that it takes many seconds.
        peers["EllipticEnvelope"] = lambda: _envelope(whole)
    return Case(covary.Monitor.fit, peers)


@survey("Monitor.fit, robust", (TINY, USUAL, WIDE))
def robust_fit(table):
    _in_time(table)
    peers = {"EllipticEnvelope": lambda: _envelope(table)} if table.size < 50_000 else {}
    return Case(lambda data: covary.Monitor.fit(data, robust=True), peers)


def _checking_peers(normal, rows):
    from sklearn.covariance import EmpiricalCovariance

    # EllipticEnvelope predicts with this same call, but takes far longer to fit.
    t2, plain = _hotelling(normal), EmpiricalCovariance().fit(normal)
    return {"bare T2": lambda: t2(rows), "scikit-learn": lambda: plain.mahalanobis(rows)}


@survey("Monitor.check", gaps=(0, 0.01))
def check(table):
    whole = np.nan_to_num(_in_time(table))
    monitor = covary.Monitor.fit(table[:20_000])
    return Case(monitor.check, _checking_peers(whole[:20_000], whole))


@survey("Monitor.check, with blame", (TINY, USUAL, WIDE))
def blame(table):
    monitor = covary.Monitor.fit(_in_time(table)[:20_000])
    return Case(lambda data: monitor.check(data).event_list)


@survey("Monitor.check, after=", FEW_ROWS)
def stream(table):
    normal = _in_time(np.random.default_rng(0).normal(size=(2_000, table.shape[1])))
    table[:] = normal[100 : 100 + len(table)]
    monitor = covary.Monitor.fit(normal)
    before = monitor.check(normal[:100])
    return Case(lambda data: monitor.check(data, after=before), _checking_peers(normal, table))


@survey("Monitor.whatif", (TINY, WIDE))
def whatif(table):
    monitor = covary.Monitor.fit(table)
    return Case(lambda _: monitor.whatif({0: 1.0}), takes_table=False)


@survey("report", (TINY, USUAL), gaps=(0.01,))
def report(table):
    _in_time(table)

    def write(data):
        with tempfile.TemporaryDirectory() as folder:
            covary.report(data, Path(folder) / "report.html")

    return Case(write)


@survey("plot.correlation", (TINY, WIDE))
def correlation(table):
    import plotly.express as px

    model = covary.fit(table)
    peers = {"Plotly Express": lambda: px.imshow(model.corr)}
    return Case(lambda _: plot.correlation(model, cluster=True), peers, takes_table=False)


@survey("plot.network", (TINY, WIDE))
def network(table):
    model = covary.fit(table)
    return Case(lambda _: plot.network(model), takes_table=False)


@survey("plot.density", (TINY,))
def density(table):
    model = covary.fit(table)
    return Case(lambda _: plot.density(model), takes_table=False)


def _scatter(table):
    import plotly.express as px

    return {"Plotly Express": lambda: px.scatter(x=table[:, 0], y=table[:, 1])}


@survey("plot.ellipses", (TINY, USUAL, LARGE))
def ellipses(table):
    model = covary.fit(table)
    return Case(lambda data: plot.ellipses(model, data), _scatter(table))


@survey("plot.scores", (TINY, USUAL, LARGE))
def scores(table):
    return Case(plot.scores, _scatter(table))


@survey("plot.loadings", (TINY, WIDE))
def loadings(table):
    model = covary.pca(table, 3)
    return Case(lambda _: (plot.loadings(model), plot.scree(model)), takes_table=False)


@survey("plot.timeline", ((200, 2), (5_000_000, 2)))
def timeline(table):
    import plotly.express as px

    score = table[:, 0] ** 2
    peers = {"Plotly Express": lambda: px.line(y=score)}
    return Case(lambda _: plot.timeline(score, 6.6), peers, takes_table=False)
