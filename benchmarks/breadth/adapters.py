"""Each scikit-learn adapter beside the estimator that it replaces. PCA is with the components."""

from functools import partial

from sklearn import covariance, discriminant_analysis, linear_model, naive_bayes
from sklearn.impute import IterativeImputer

import covary.sklearn as ours
from benchmarks.breadth import TINY, USUAL, Case, survey
from benchmarks.breadth.bayes import labels, targets

SMALL, NARROW, MEDIUM, FEW_ROWS = (2_000, 20), (300_000, 5), (5_000, 200), (300, 1_500)
SHAPES = TINY, SMALL, USUAL, NARROW, MEDIUM


def _survey_pair(title, make, make_peer, methods, shapes=SHAPES, answers=None, gaps=(0,)):
    """`fit` and each method, of the two estimators that `make` and `make_peer` give."""

    @survey(f"{title}: fit", shapes, gaps)
    def fit(table):
        y = answers(table) if answers else None
        peers = {"scikit-learn": lambda: make_peer().fit(table, y)}
        return Case(lambda data: make().fit(data, y), peers)

    def apply(method, options, table):
        y = answers(table) if answers else None
        mine, theirs = (getattr(each().fit(table, y), method) for each in (make, make_peer))
        return Case(partial(mine, **options), {"scikit-learn": lambda: theirs(table, **options)})

    for method, options in methods.items():
        survey(f"{title}: {method}", shapes, gaps)(partial(apply, method, options))


CLASSIFIERS = {
    "GaussianNB": ("diagonal", naive_bayes.GaussianNB),
    "LDA": ("shared", partial(discriminant_analysis.LinearDiscriminantAnalysis, "lsqr")),
    "QDA": ("full", partial(discriminant_analysis.QuadraticDiscriminantAnalysis, solver="eigen")),
}
for name, (kind, peer) in CLASSIFIERS.items():
    for count, shapes in ((2, SHAPES), (40, [USUAL])):
        _survey_pair(
            f"{name}, {count} classes",
            partial(ours.GaussianClassifier, covariance_type=kind),
            peer,
            {"predict": {}, "predict_proba": {}},
            shapes,
            partial(labels, classes=count),
        )

for prior, peer, methods, shapes in (
    ("evidence", linear_model.BayesianRidge, {"predict": {"return_std": True}}, SHAPES),
    (1.0, linear_model.Ridge, {"predict": {}}, (*SHAPES, FEW_ROWS)),
    ("flat", linear_model.LinearRegression, {}, SHAPES),
):
    regressor = partial(ours.BayesianRegressor, prior=prior)
    _survey_pair(peer.__name__, regressor, peer, methods, shapes, targets)

_survey_pair(
    "EmpiricalCovariance",
    ours.Covariance,
    covariance.EmpiricalCovariance,
    {"score": {}, "mahalanobis": {}},
)
_survey_pair(
    "LedoitWolf", partial(ours.Covariance, shrinkage="ledoit-wolf"), covariance.LedoitWolf, {}
)
_survey_pair("OAS", partial(ours.Covariance, shrinkage="oas"), covariance.OAS, {})
_survey_pair("GraphicalLasso", ours.GraphicalLasso, covariance.GraphicalLasso, {}, SHAPES[:3])
_survey_pair(
    "EllipticEnvelope",
    ours.OutlierDetector,
    covariance.EllipticEnvelope,
    {"predict": {}},
    (TINY, (1_000, 10)),
)
_survey_pair(
    "IterativeImputer", ours.Imputer, IterativeImputer, {"transform": {}}, (TINY, SMALL), gaps=[0.1]
)
