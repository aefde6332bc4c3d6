"""Regression and classification."""

import gzip

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.linear_model import BayesianRidge, Ridge

import covary
from benchmarks.race import Contest, correlated_rows, public_data, race, scaled_error


@race("Regression 1M x 30", 2, rows=1_000_000, dim=30)
@race("Regression 100k x 200", 2, rows=100_000, dim=200)
def regression(rows, dim):
    x, rng = correlated_rows(rows, dim), np.random.default_rng(1)
    y = x @ rng.standard_normal(dim) + rng.standard_normal(rows)
    peers = {
        "Ridge": lambda: Ridge().fit(x, y).coef_,
        "BayesianRidge": lambda: BayesianRidge().fit(x, y).coef_,
    }

    def error(coefficients, slopes):  # The three priors differ, by about this tolerance.
        return scaled_error(coefficients.mean[1:], slopes)

    return Contest(lambda: covary.regress(x, y).coefficients, peers, error, 1e-3)


def _idx(name, header):
    return np.frombuffer(gzip.decompress(public_data(f"mnist/{name}").read_bytes())[header:], "u1")


def digits():
    """Images to train on, their labels, and others to score on, with theirs."""
    train = _idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    test = np.loadtxt(public_data("mnist/mnist_5k.csv.gz"), delimiter=",")
    return train / 255, _idx("t10k-labels-idx1-ubyte.gz", 8), test[:, :-1] / 255, test[:, -1]


@race("Classifier on MNIST, fit 10k and predict 5k", 2)
def classifier():
    train, labels, test, truth = digits()

    def ours():
        return covary.bayes.Classifier.fit(train, labels).predict(test)

    def quadratic(**options):
        return QuadraticDiscriminantAnalysis(**options).fit(train, labels).predict(test)

    def accuracy_lost(ours, theirs):
        return np.mean(theirs == truth) - np.mean(ours == truth)

    peers = {
        "QDA (svd)": lambda: quadratic(reg_param=0.05),
        "QDA (eigen)": lambda: quadratic(solver="eigen", shrinkage=0.5),
    }
    return Contest(ours, peers, accuracy_lost, 0.002)
