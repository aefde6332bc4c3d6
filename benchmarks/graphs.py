"""The graphical lasso, from a covariance matrix to a sparse precision."""

import numpy as np

import covary
from benchmarks.race import Contest, public_data, race
from benchmarks.rscript import R


def _stock_returns():
    prices = np.loadtxt(public_data("sp500/close_prices.csv"), delimiter=",", skiprows=1)
    return np.diff(np.log(prices), axis=0)


def _chain():
    table = np.random.default_rng(0).standard_normal((2000, 1000))
    for j in range(1, table.shape[1]):
        table[:, j] = 0.5 * table[:, j - 1] + np.sqrt(0.75) * table[:, j]
    return table


@race("Graphical lasso, S&P 452, penalty 0.3", 3, rows=_stock_returns, penalty=0.3)
@race("Graphical lasso, S&P 452, penalty 0.1", 3, rows=_stock_returns, penalty=0.1)
@race("Graphical lasso, chain of 1000, penalty 0.2", 3, rows=_chain, penalty=0.2)
def graphical_lasso(rows, penalty):
    corr = np.corrcoef(rows(), rowvar=False)
    dim = len(corr)
    given = covary.Gaussian(np.zeros(dim), corr)
    inputs = {"s": corr, "rho": penalty * (1 - np.eye(dim))}

    def ours():
        return covary.graphical_lasso(given, penalty).sparse_precision

    def objective(precision):
        fit = np.vdot(corr, precision) - np.linalg.slogdet(precision)[1]
        return fit + np.vdot(inputs["rho"], np.abs(precision))

    def error(ours, theirs):
        """How far our objective is above theirs, per column."""
        return (objective(ours.toarray()) - objective((theirs + theirs.T) / 2)) / dim

    peers = {
        "glassoFast": R("glassoFast", "glassoFast(s, rho)$wi", inputs),
        "glasso": R("glasso", "glasso(s, rho, penalize.diagonal = FALSE)$wi", inputs),
    }
    return Contest(ours, peers, error, 1e-7)
