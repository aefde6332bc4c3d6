import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import covariance, decomposition, discriminant_analysis, linear_model, naive_bayes
from sklearn.base import clone
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import IterativeImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import covary
import covary.sklearn as ours


@pytest.fixture
def X(rng):
    return rng.normal(size=(400, 5)) @ (np.eye(5) + 0.4 * rng.normal(size=(5, 5))) + np.arange(5)


def assert_same(first, second, names, **tolerance):
    for name in names.split():
        assert_allclose(getattr(first, name), getattr(second, name), err_msg=name, **tolerance)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("name", ours.__all__)
def test_scikit_learns_own_checks(name):
    estimator = getattr(ours, name)()
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    if hasattr(estimator, "transform"):
        estimator_checks.check_set_output_transform_pandas(name, estimator)
        estimator_checks.check_set_output_transform_polars(name, estimator)
        estimator_checks.check_transformer_get_feature_names_out(name, estimator)


@pytest.mark.parametrize("options", [{"n_components": 2, "whiten": True}, {"n_components": 0.9}])
def test_pca_equals_scikit_learns(X, options):
    mine, theirs = ours.PCA(**options).fit(X), decomposition.PCA(**options).fit(X)
    names = "components_ explained_variance_ explained_variance_ratio_ singular_values_ mean_"
    assert_same(mine, theirs, names + " noise_variance_ n_components_ n_samples_")
    assert_allclose(scores := mine.transform(X), theirs.transform(X), atol=1e-10)
    assert_allclose(mine.inverse_transform(scores), theirs.inverse_transform(scores))
    if not mine.whiten:
        assert_allclose(mine.score_samples(X), theirs.score_samples(X))
        assert_allclose(mine.get_precision(), theirs.get_precision())


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({}, covariance.EmpiricalCovariance()),
        ({"assume_centered": True}, covariance.EmpiricalCovariance(assume_centered=True)),
        ({"shrinkage": 0.1}, covariance.ShrunkCovariance()),
        ({"shrinkage": "ledoit-wolf"}, covariance.LedoitWolf()),
        ({"shrinkage": "oas"}, covariance.OAS()),
    ],
)
def test_covariance_equals_scikit_learns(X, options, theirs):
    mine = ours.Covariance(**options).fit(X)
    assert_same(mine, theirs.fit(X), "location_ covariance_ precision_")
    assert mine.shrinkage_ == pytest.approx(getattr(theirs, "shrinkage_", mine.shrinkage or 0))
    assert_allclose(mine.mahalanobis(X), theirs.mahalanobis(X))
    assert mine.score(X) == pytest.approx(theirs.score(X))
    assert mine.error_norm(np.eye(5)) == pytest.approx(theirs.error_norm(np.eye(5)))


def test_a_singular_covariance_has_a_pseudo_inverse(X):
    mine = ours.Covariance().fit(X[:, [0, 1, 1]])
    assert_allclose(mine.precision_, np.linalg.pinv(mine.covariance_, 1e-10), atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"assume_centered": True}, {"covariance": "precomputed"}])
def test_graphical_lasso_equals_scikit_learns(X, options):
    X = np.cov(X.T) if "covariance" in options else X
    theirs = covariance.GraphicalLasso(0.2, tol=1e-9, enet_tol=1e-12, **options).fit(X)
    mine = ours.GraphicalLasso(0.2, tol=1e-12, **options).fit(X)
    assert_same(mine, theirs, "precision_ location_", atol=1e-5)


def test_the_regressor_agrees_with_bayesian_ridge_on_standardised_columns(X, rng):
    X = StandardScaler().fit_transform(X)
    y = X @ np.arange(5) + 3 + rng.normal(size=400)
    mine, theirs = ours.BayesianRegressor().fit(X, y), linear_model.BayesianRidge().fit(X, y)
    assert_same(mine, theirs, "coef_ intercept_ alpha_ lambda_ sigma_", rtol=0.01)
    assert_allclose(mine.predict(X, True), theirs.predict(X, return_std=True), atol=0.01)


@pytest.mark.parametrize("priors", [None, [0.2, 0.8]])
@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        ("full", QuadraticDiscriminantAnalysis),
        ("shared", discriminant_analysis.LinearDiscriminantAnalysis),
        ("diagonal", naive_bayes.GaussianNB),
    ],
)
def test_the_classifier_agrees_with_its_peers(X, rng, kind, peer, priors):
    y = np.where(X[:, 0] + rng.normal(size=400) > 0.5, "high", "low")
    mine = ours.GaussianClassifier(covariance_type=kind, shrinkage=0, priors=priors).fit(X, y)
    theirs = peer(priors=priors).fit(X, y)
    assert_allclose(mine.predict_proba(X), theirs.predict_proba(X), atol=0.005)  # Divisors differ.
    assert_allclose(mine.means_, [X[y == name].mean(axis=0) for name in mine.classes_])


@pytest.mark.parametrize(
    ("name", "peer", "lacking"),
    [
        ("PCA", decomposition.PCA, ""),
        ("Covariance", covariance.LedoitWolf, ""),
        ("Covariance", covariance.MinCovDet, ""),
        ("GraphicalLasso", covariance.GraphicalLasso, ""),
        ("OutlierDetector", covariance.EllipticEnvelope, ""),
        ("Imputer", IterativeImputer, "estimator fill_value"),
        ("BayesianRegressor", linear_model.BayesianRidge, "alpha_1 alpha_2 lambda_1 lambda_2"),
        ("GaussianClassifier", naive_bayes.GaussianNB, ""),
        ("GaussianClassifier", QuadraticDiscriminantAnalysis, "covariance_estimator"),
    ],
)
def test_the_peers_parameters_are_accepted(X, name, peer, lacking):
    options = {
        key: value for key, value in peer().get_params().items() if key not in lacking.split()
    }
    assert getattr(ours, name)(**options).fit(X, X[:, 0] > 0).n_features_in_ == 5


@pytest.mark.parametrize("share", [0.3, 1])
def test_reg_param_mixes_in_the_identity(X, share):
    X, y = np.column_stack([X, np.full(400, 7)]), X[:, 0] > 0
    mine = ours.GaussianClassifier(reg_param=share).fit(X, y)
    expected = (1 - share) * np.cov(X[y, :5].T, ddof=0) + share * np.eye(5)
    assert_allclose(mine.covariance_[1], np.pad(expected, (0, 1)), atol=1e-12)
    theirs = QuadraticDiscriminantAnalysis(reg_param=share).fit(X, y)
    assert_allclose(mine.decision_function(X), theirs.decision_function(X), rtol=0.01, atol=0.03)
    assert_allclose(mine.means_, theirs.means_)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_shared_covariance_gives_the_linear_rule(X, classes):
    y = np.digitize(X[:, 0], [0, 1][: classes - 1])
    mine = ours.GaussianClassifier(covariance_type="shared", shrinkage=0).fit(X, y)
    theirs = discriminant_analysis.LinearDiscriminantAnalysis("lsqr").fit(X, y)
    assert_same(mine, theirs, "coef_ intercept_ covariance_")


def test_the_linear_rule_holds_far_from_zero_and_around_gaps(X):
    y = np.where(X[:, 0] > 0, "high", "low").astype(object)
    near, far = (
        ours.GaussianClassifier(covariance_type="shared").fit(X + shift, y) for shift in (0, 1e8)
    )
    logs = near.predict_log_proba(X)
    assert_allclose(far.decision_function(X + 1e8), logs[:, 1] - logs[:, 0], atol=1e-5)
    X[0, 0] = np.nan
    assert_array_equal(near.predict(X), near.classes_[near.predict_proba(X).argmax(axis=1)])
    assert near.classifier_.classes == ("high", "low")


def test_weights_and_smoothing_equal_those_of_naive_bayes(X, rng):
    y, weights = X[:, 0] > 0, rng.random(400)
    mine = ours.GaussianClassifier(covariance_type="diagonal", var_smoothing=0.1).fit(X, y, weights)
    theirs = naive_bayes.GaussianNB(var_smoothing=0.1).fit(X, y, weights)
    assert_same(mine, theirs, "theta_ var_ class_prior_")


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_the_imputer_takes_codes_bounds_and_indicators_and_drops_empty_columns(X):
    X[:50, 0] = X[:, 2] = -99
    options = {"missing_values": -99, "min_value": 0, "add_indicator": True}
    mine, theirs = ours.Imputer(**options).fit(X), IterativeImputer(**options).fit(X)
    assert_array_equal(mine.get_feature_names_out(), theirs.get_feature_names_out())
    assert_allclose(mine.transform(X), theirs.transform(X), atol=0.05)
    kept = ours.Imputer(missing_values=-99, keep_empty_features=True).fit_transform(X)
    assert_array_equal(kept[:, 2], 0)


def test_the_imputer_draws_from_the_conditional(X):
    imputer = ours.Imputer(sample_posterior=True, random_state=0).fit(X)
    drawn = imputer.transform(np.tile([np.nan, np.nan, 1, 2, 3], (20_000, 1)))
    expected = imputer.gaussian_.condition({2: 1, 3: 2, 4: 3})
    assert_array_equal(drawn[:, 2:], np.tile([1, 2, 3], (20_000, 1)))
    assert_allclose(drawn[:, :2].mean(axis=0), expected.mean, atol=0.03)
    assert_allclose(np.cov(drawn[:, :2].T), expected.cov, atol=0.04)


def test_the_detector_finds_planted_rows(X):
    X[:20, 0] += 15
    X[25, 1] = np.nan
    labels = ours.OutlierDetector(contamination=0.05).fit_predict(X)
    assert_array_equal(np.flatnonzero(labels < 0), np.arange(20))


@pytest.mark.parametrize("rows", [400, 6, 4])
def test_the_imputer_gives_conditional_means_however_few_the_rows(X, rows):
    X = X[:rows]
    X[np.arange(4), np.arange(4)] = np.nan
    expected = covary.fit(X, shrinkage=None if rows == 400 else "oas").impute(X)
    assert_allclose(ours.Imputer().fit_transform(X), expected)


def test_a_pipeline_in_a_parallel_grid_search_with_frames(X, rng):
    y = (X - X.mean(axis=0)) @ np.linalg.eigh(np.cov(X.T))[1][:, 1] > 0  # The fourth component.
    frame = pd.DataFrame(X, columns=list("abcde")).mask(rng.random(X.shape) < 0.02)
    pipeline = make_pipeline(ours.Imputer(), ours.PCA(), ours.GaussianClassifier())
    pipeline.set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 4]}, cv=2, n_jobs=2)
    with parallel_config("multiprocessing"):  # Forked processes need not import everything again.
        search.fit(frame, y)
    assert search.best_params_ == {"pca__n_components": 4} and search.best_score_ > 0.85
    assert list(search.best_estimator_[:2].transform(frame)) == ["pca0", "pca1", "pca2", "pca3"]


def test_a_missing_extra_gives_the_command_that_installs_it():
    script = """
import importlib, sys
sys.modules["sklearn"] = sys.modules["dask"] = None
for name in ("covary.sklearn", "covary.tables.distributed"):
    try:
        importlib.import_module(name)
    except ImportError as error:
        print(type(error).__name__, error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert [line.split()[0] for line in printed] == ["MissingExtraError"] * 2
    assert [line.split("run: ")[1] for line in printed] == [
        'pip install ".[sklearn]"',
        'pip install ".[dask]"',
    ]


def test_pca_of_wide_rows_keeps_as_many_components_as_scikit_learn(rng):
    X = rng.normal(size=(6, 150))
    mine, theirs = ours.PCA().fit(X), decomposition.PCA().fit(X)
    assert_allclose(mine.transform(X), theirs.transform(X), atol=1e-10)
    assert_allclose(mine.components_ @ mine.components_.T, np.eye(6), atol=1e-12)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize(
    ("estimator", "methods"),
    [
        (ours.PCA(3), "transform score_samples"),
        (ours.Covariance(shrinkage="ledoit-wolf", assume_centered=True), "mahalanobis"),
        (ours.GraphicalLasso(0.1, standardize=True), "mahalanobis"),
        (ours.OutlierDetector(), "score_samples"),
        (ours.Imputer(), "transform"),
        (ours.BayesianRegressor(), "predict"),
        (ours.GaussianClassifier(covariance_type="shared"), "predict decision_function"),
        (ours.GaussianClassifier(covariance_type="diagonal", var_smoothing=1e-9), "predict_proba"),
    ],
)
@pytest.mark.parametrize("gaps", [False, True])
def test_a_large_frame_gives_what_its_array_gives(estimator, methods, library, gaps, rng):
    X = rng.normal(size=(20_000, 8)) @ rng.normal(size=(8, 8))
    X[:, 0], y = X[:, 0].round(), (X[:, 1] + rng.normal(size=len(X)) > 0).astype(int)
    X[::50, 3] = np.nan if gaps else 1.0
    names = list("hgfedcba")
    frame = pl.DataFrame(X, names, nan_to_null=True).cast({"h": pl.Int32})
    frame = {"pandas": frame.to_pandas(), "polars": frame, "arrow": frame.to_arrow()}[library]
    by_array, by_frame = clone(estimator).fit(X, y), clone(estimator).fit(frame, y)
    assert list(by_frame.feature_names_in_) == names
    for method in methods.split():
        found = getattr(by_frame, method)(frame)
        assert type(found) is np.ndarray
        assert_allclose(found, getattr(by_array, method)(X), rtol=1e-7, atol=1e-9)
