"""The classifier on MNIST, and how often a regression's intervals hold the truth."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import covary
from benchmarks.bayes import digits

PEERS = {
    "full": QuadraticDiscriminantAnalysis(reg_param=0.05),
    "shared": LinearDiscriminantAnalysis(),
    "diagonal": GaussianNB(),
}
SHAPES = (8, 3), (12, 3), (30, 10), (100, 5), (30, 25), (20, 60)
FITS, NEW_ROWS = 200, 20


def classifier() -> None:
    train, labels, test, truth = digits()
    print(
        "\n| Covariance | Default | `shrinkage=0, ridge=0.05` | scikit-learn |\n|---|---|---|---|"
    )
    for covariance, peer in PEERS.items():
        models = (
            covary.bayes.Classifier.fit(train, labels, covariance),
            covary.bayes.Classifier.fit(train, labels, covariance, shrinkage=0, ridge=0.05),
            peer.fit(train, labels),
        )
        shares = [f"{np.mean(model.predict(test) == truth):.1%}" for model in models]
        print(f"| {covariance} | {' | '.join(shares)} |")


def coverage() -> None:
    rng = np.random.default_rng(0)
    print("\n| Rows x predictors | New targets | Slopes |\n|---|---|---|")
    for rows, dim in SHAPES:
        targets_held, slopes_held = [], []
        for _ in range(FITS):
            x = rng.normal(size=(rows + NEW_ROWS, dim)) + rng.normal(size=(rows + NEW_ROWS, 1))
            slopes = rng.normal(size=dim)
            y = 2 + x @ slopes + rng.normal(size=len(x))
            model = covary.regress(x[:rows], y[:rows])
            predicted, (lower, upper) = model.predict(x[rows:]), model.interval()
            targets_held.append((predicted.lower < y[rows:]) & (y[rows:] < predicted.upper))
            slopes_held.append((lower[1:] < slopes) & (slopes < upper[1:]))
        print(f"| {rows} x {dim} | {np.mean(targets_held):.1%} | {np.mean(slopes_held):.1%} |")


def main() -> None:
    classifier()
    coverage()
