"""The distributions beside SciPy's, and regression and the classifier on every kind of table."""

import numpy as np
from scipy import stats

import covary
from benchmarks.breadth import LARGE, TINY, USUAL, WIDE, Case, survey
from covary import bayes

ONE, SOME, MANY = (1, 8), (100, 8), (50_000, 8)
ALPHA, SCALE = np.arange(1.0, 9), np.eye(8) + 0.3


def _pairs():
    """Each distribution of ours, and SciPy's."""
    student = bayes.StudentT(covary.Gaussian(0, SCALE), 5)
    return {
        "Beta": (bayes.Beta(3, 40), stats.beta(3, 40)),
        "Dirichlet": (bayes.Dirichlet(ALPHA), stats.dirichlet(ALPHA)),
        "StudentT": (student, stats.multivariate_t(np.zeros(8), SCALE, 5)),
        "NormalInverseWishart": (bayes.NormalInverseWishart(0, SCALE), stats.invwishart(10, SCALE)),
    }


def _beside_scipy(ours, theirs):
    return Case(lambda _: ours(), {"SciPy": theirs}, takes_table=False)


def _survey_beta(method, peer):
    @survey(f"Beta.{method}", ((1, 1), (100, 1), (50_000, 1)))
    def beta(table):
        ours, theirs = _pairs()["Beta"]
        rates = ours.sample(len(table), seed=0)
        values = ours.cdf(rates) if method == "quantile" else rates
        return _beside_scipy(
            lambda: getattr(ours, method)(values), lambda: getattr(theirs, peer)(values)
        )


def _survey_sampling(name):
    @survey(f"{name}.sample", (ONE, SOME, (20_000, 8)))
    def sample(table):
        (ours, theirs), rng = _pairs()[name], np.random.default_rng(0)
        return _beside_scipy(
            lambda: ours.sample(len(table), rng), lambda: theirs.rvs(len(table), rng)
        )


for method in ("logpdf", "cdf", "logcdf", "logsf"):
    _survey_beta(method, method)
_survey_beta("quantile", "ppf")
for name in _pairs():
    _survey_sampling(name)


@survey("Dirichlet.logpdf", (ONE, SOME, MANY))
def dirichlet_logpdf(table):
    ours, theirs = _pairs()["Dirichlet"]
    points = ours.sample(len(table), seed=0)
    return _beside_scipy(lambda: ours.logpdf(points), lambda: theirs.logpdf(points.T))


@survey("Dirichlet.entropy", [ONE])
def dirichlet_entropy(_):
    ours, theirs = _pairs()["Dirichlet"]
    return _beside_scipy(ours.entropy, theirs.entropy)


@survey("Dirichlet.log_predictive", [ONE])
def dirichlet_predictive(_):
    ours, counts = bayes.Dirichlet(ALPHA), np.arange(8)
    return _beside_scipy(
        lambda: ours.log_predictive(counts),
        lambda: stats.dirichlet_multinomial.logpmf(counts, ALPHA, counts.sum()),
    )


@survey("StudentT.logpdf", (ONE, SOME, MANY))
def student_logpdf(table):
    ours, theirs = _pairs()["StudentT"]
    return Case(ours.logpdf, {"SciPy": lambda: theirs.logpdf(table)})


@survey("GaussianMean.update", (TINY, USUAL), gaps=(0, 0.05))
def known_covariance(table):
    fitted = covary.fit(np.nan_to_num(table))
    return Case(bayes.GaussianMean(fitted, fitted).update)


@survey("NormalInverseWishart.update", (TINY, USUAL, WIDE))
def unknown_covariance(table):
    prior = bayes.NormalInverseWishart(0, np.eye(table.shape[1]))
    return Case(prior.update, {"np.cov": lambda: np.cov(table, rowvar=False)})


@survey("expectation", ((200, 1), (1_000_000, 1)))
def expectation(table):
    def with_scipy():
        squares = np.square(table[:, 0])
        return squares.mean(), stats.sem(squares)

    return Case(lambda data: bayes.expectation(data, np.square), {"SciPy": with_scipy})


@survey("frequencies", ((200, 1), (1_000_000, 1)))
def frequencies(table):
    labels = np.abs(3 * table[:, 0]).astype(int)
    peers = {"NumPy": lambda: np.unique(labels, return_counts=True)}
    return Case(lambda _: bayes.frequencies(labels), peers, takes_table=False)


def targets(table):
    """A number for each row, which depends on the row."""
    rng = np.random.default_rng(1)
    signal = np.nan_to_num(table) @ rng.standard_normal(table.shape[1])
    return signal + rng.standard_normal(len(table))


def labels(table, classes):
    """Equally large classes, which depend on the row."""
    return targets(table).argsort().argsort() * classes // len(table)


@survey("regress", gaps=[0])
@survey("regress", (TINY, USUAL, LARGE), gaps=[0.01])
def regress(table):
    target = targets(table)
    return Case(lambda data: covary.regress(data, target), {"bare fit": lambda: covary.fit(table)})


@survey("Regression.predict", (TINY, USUAL, WIDE), gaps=(0, 0.01))
def predict(table):
    return Case(covary.regress(np.nan_to_num(table), targets(table)).predict)


@survey("Classifier.fit", (TINY, USUAL, WIDE))
@survey("Classifier.fit", (TINY, USUAL), gaps=[0.01])
def classifier(table):
    classes = labels(table, 3)
    return Case(lambda data: bayes.Classifier.fit(data, classes))


@survey("Classifier.predict", (TINY, USUAL, WIDE), gaps=(0, 0.01))
def classify(table):
    return Case(bayes.Classifier.fit(np.nan_to_num(table), labels(table, 3)).predict)
