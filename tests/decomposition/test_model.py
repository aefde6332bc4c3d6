"""What a fitted PCA answers."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covary
from covary.errors import ColumnError, DataError

SIX_ROWS = np.array([[1, 2, 0], [3, 1, 4], [-2, 0, 1], [4, 5, 2], [0, -1, -3], [2, 2, 5]], float)
SIX_VARIANCES = [12.281863093491756, 3.918845511193198, 1.0659580619817124]


def test_streaming_rows_one_or_two_at_a_time():
    assert_allclose(covary.pca(iter(np.split(SIX_ROWS, 6))).variances, SIX_VARIANCES, rtol=1e-12)
    moments = sum(covary.Moments.of(pair) for pair in np.split(SIX_ROWS, 3))
    assert_allclose(covary.pca(moments, 1).variances, SIX_VARIANCES[:1], rtol=1e-12)


def test_a_tiny_component_keeps_its_variance_and_whitens():
    i = np.arange(40.0)
    a, b = i * 7 % 11 - 5, i * 5 % 3 - 1
    values = np.column_stack([a, a + b * 2.0**-27])
    model = covary.pca(values)
    assert_allclose(model.variances, [21.225641025278048, 1.919605466184455e-17], rtol=1e-5)
    assert_allclose(model.transform(values, whiten=True).std(axis=0, ddof=1), 1, atol=1e-5)
    assert_allclose(covary.pca(values, 1).noise_variance, 1.919605466184455e-17, rtol=1e-5)


def test_signs_survive_shuffling_when_loadings_tie(rng):
    values = np.random.RandomState(5).standard_normal((15, 2))
    values[:, 1] += values[:, 0]
    for _ in range(50):
        components = covary.pca(rng.permutation(values), standardize=True).components
        assert_allclose(components, np.array([[1, 1], [1, -1]]) / np.sqrt(2), atol=1e-10, rtol=0)


@pytest.mark.parametrize(
    ("values", "row", "noise", "logpdf"),
    [
        (SIX_ROWS, [6, 6, 9], 2.4924017865874553, -8.967932263913399),
        (
            [
                [1, 0, 2, 5, -1, 3, 0, 2],
                [4, 1, 0, 2, 2, -2, 1, 0],
                [0, 3, 1, -1, 4, 1, 2, 5],
                [2, 2, 6, 0, 1, 0, -3, 1],
            ],
            [1] * 8,
            3.030495551794415,
            -13.433562909337672,
        ),
    ],
)
def test_probabilistic_pca(values, row, noise, logpdf):
    model = covary.pca(values, 1)
    assert model.noise_variance == pytest.approx(noise, rel=1e-11)
    assert model.gaussian.logpdf(row) == pytest.approx(logpdf, abs=1e-10)


def test_standardised_variances_are_those_of_the_correlation():
    expected = [2.161241464638278, 0.6019966235856347, 0.2367619117760874]
    for units in (1, [1e-90, 3, 1e90]):
        model = covary.pca(SIX_ROWS * units, standardize=True)
        assert_allclose(model.variances, expected, rtol=1e-12)
        assert_allclose(model.gaussian.cov, np.cov((SIX_ROWS * units).T), rtol=1e-12)


def test_units_far_apart_keep_every_variance(rng):
    orthogonal = np.linalg.qr(np.column_stack([np.ones(99), rng.standard_normal((99, 40))]))[0]
    mixed = orthogonal[:, 1:] @ np.triu(np.eye(40) + 0.1)
    order, units = rng.permutation(40), 1e-2 ** np.arange(40)
    variances = covary.pca((mixed * units)[:, order]).variances
    assert_allclose(np.log(variances).sum(), np.log((1.1 * units) ** 2 / 98).sum(), rtol=1e-12)


def test_a_wide_model_scores_rows_without_a_square_matrix():
    values = np.random.RandomState(0).standard_normal((10, 1500))
    covary.pca(values, 2).gaussian.logpdf(values)
    tracemalloc.start()
    covary.pca(values, 2).gaussian.logpdf(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6


@pytest.mark.parametrize("standardize", [False, True])
def test_projection_reconstruction_and_residual(standardize, rng):
    values = rng.standard_normal((40, 6)) @ rng.standard_normal((6, 6)) + 3
    model = covary.pca(values, 2, standardize=standardize)
    scale = values.std(axis=0, ddof=1) if standardize else 1
    centred, axes = (values - values.mean(axis=0)) / scale, model.components
    residual = centred - centred @ axes.T @ axes
    assert_allclose(model.transform(values), centred @ axes.T)
    assert_allclose(model.residual(values), residual * scale)
    assert_allclose(model.reconstruct(values), values - residual * scale)
    assert_allclose(model.q(values), (residual**2).sum(axis=1))
    assert model.t2(values).sum() == pytest.approx(2 * 39)
    for whiten in (False, True):
        back = model.inverse_transform(model.transform(values, whiten), whiten)
        assert_allclose(back, values - residual * scale)
    assert model.transform(values[0]).shape == (2,)
    assert model.inverse_transform([0, 0]) == pytest.approx(values.mean(axis=0))
    assert isinstance(model.t2(values[0]), float) and isinstance(model.q(values[0]), float)


def test_frames_keep_their_names_index_and_labels():
    frame = pd.DataFrame(SIX_ROWS, columns=list("abc"), index=list("uvwxyz")).assign(site="north")
    model = covary.pca(frame, 2)
    scores = model.scores(frame[["c", "site", "a", "b"]])
    assert set(scores.columns) == {"site", "PC1", "PC2"} and scores.index.equals(frame.index)
    assert_allclose(scores[["PC1", "PC2"]], covary.pca(SIX_ROWS, 2).transform(SIX_ROWS))
    assert_allclose(model.inverse_transform(scores), model.reconstruct(frame)[list("abc")])
    assert model.loadings["column"].to_list() == list("abc")
    assert model.loadings["PC2"].to_list() == model.components[1].tolist()


def test_a_row_with_gaps_is_scored_by_its_conditional_mean():
    model = covary.pca(SIX_ROWS, 1)
    cov, mean, row = model.gaussian.cov, model.mean, np.array([6, np.nan, 9])
    seen = [0, 2]
    filled = cov[:, seen] @ np.linalg.solve(cov[np.ix_(seen, seen)], (row - mean)[seen])
    assert_allclose(model.transform(row), model.components @ filled)
    assert np.isnan(model.residual(row)).tolist() == [False, True, False]
    with pytest.raises(DataError, match="column 1 is infinite"):
        model.transform([6, np.inf, 9])


def test_truncating_equals_fitting_fewer():
    short, fitted = covary.pca(SIX_ROWS).truncated(0.9), covary.pca(SIX_ROWS, 2)
    assert_allclose(short.components, fitted.components)
    assert short.noise_variance == pytest.approx(SIX_VARIANCES[2])


def test_saving_and_pickling(tmp_path, saved_v1):
    model = covary.pca(SIX_ROWS, 1)
    model.save(tmp_path / "model")
    copies = [tmp_path / "model", saved_v1 / "pca.covary"]
    for copy in [*map(covary.load, copies), pickle.loads(pickle.dumps(model))]:
        assert copy.gaussian.logpdf([6, 6, 9]) == pytest.approx(-8.967932263913399, abs=1e-10)
        assert_allclose(copy.transform(SIX_ROWS), model.transform(SIX_ROWS))
        assert not copy.components.flags.writeable
    assert "71.1%" in repr(model) and "PC1" in model._repr_html_()


def test_tennessee_eastman_missed_detections(data_dir):
    folder = data_dir / "tennessee_eastman"
    model = covary.pca(np.loadtxt(folder / "d00.dat").T, 11, standardize=True)
    normal = np.loadtxt(folder / "d00_te.dat")
    limits = [np.sort(statistic(normal))[-10] for statistic in (model.t2, model.q)]
    assert_allclose(limits, [29.983, 50.871], atol=1e-3)
    published = np.loadtxt(folder / "published_pca_missed_detection.csv", delimiter=",", skiprows=1)
    assert len(published) == 21
    for fault, *rates in published:
        rows = np.loadtxt(folder / f"d{int(fault):02}_te.dat")[160:]
        missed = [np.mean(model.t2(rows) <= limits[0]), np.mean(model.q(rows) <= limits[1])]
        assert_allclose(missed, rates, atol=0.03, rtol=0)


def test_scores_never_replace_a_label():
    frame = pd.DataFrame(SIX_ROWS, columns=list("abc")).assign(PC1="a label")
    with pytest.raises(ColumnError, match="its own column 'PC1'"):
        covary.pca(frame, 2).scores(frame)
