"""Every model saves, pickles, displays and stays as it is."""

import dataclasses
import pickle

import numpy as np
import pytest

import covary
from covary import bayes

ROWS = np.array([[0, 1, 2], [1, 0, 1], [2, 2, 5], [3, 1, 3], [4, 4, 9], [5, 2, 6.0]])
NAMES = ["<b>", "x", "y"]
KINDS = ["beta", "dirichlet", "gaussian_mean", "normal_inverse_wishart", "student_t"]
KINDS += ["regression", "classifier"]


def models():
    """kind: (model, a question, its answer by hand or by NumPy)"""
    frame = dict(zip(NAMES, ROWS.T, strict=True))
    ridged = np.linalg.solve(5 * np.cov(ROWS[:, :2].T) + np.eye(2), 5 * np.cov(ROWS.T)[:2, 2])
    prior = covary.Gaussian.isotropic([0, 0, 0], 1, NAMES)
    return {
        "beta": (bayes.Beta(3, 1), lambda m: m.cdf(0.5), 1 / 8),
        "dirichlet": (bayes.Dirichlet({"<b>": 1, "x": 3}), lambda m: m.mean, [0.25, 0.75]),
        "gaussian_mean": (
            bayes.GaussianMean(prior, 1),
            lambda m: m.update(ROWS).mean,
            ROWS.sum(axis=0) / 7,
        ),
        "normal_inverse_wishart": (
            bayes.NormalInverseWishart(0, np.eye(3), strength=2, columns=NAMES),
            lambda m: m.update(ROWS).mean,
            ROWS.sum(axis=0) / 8,
        ),
        "student_t": (bayes.StudentT(prior, 1), lambda m: m.interval(0.5).upper, [1, 1, 1]),
        "regression": (
            covary.regress(frame, "y", 1),
            lambda m: m.predict([[3.5, 5 / 3], [np.nan, np.nan]]).mean,
            [13 / 3 + ridged[0], 13 / 3],
        ),
        "classifier": (
            bayes.Classifier.fit(frame, ["<b>"] * 3 + ["high"] * 3),
            lambda m: m.predict(ROWS[[0, 5]]) == "high",
            [False, True],
        ),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_saves_pickles_and_displays(kind, tmp_path, saved_v1):
    model, ask, expected = models()[kind]
    model.save(tmp_path / "model")
    copies = covary.load(tmp_path / "model"), covary.load(saved_v1 / f"{kind}.covary")
    for copy in (model, pickle.loads(pickle.dumps(model)), *copies):
        assert type(copy) is type(model)
        assert ask(copy) == pytest.approx(expected)
        assert repr(copy) == repr(model)
    assert "<table>" in model._repr_html_()
    assert "<b>" not in model._repr_html_()
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.anything = 1
