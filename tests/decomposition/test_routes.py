"""Every route against a plain SVD, and against the others."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, diags_array

import covary
from covary.decomposition import large, sparse, spectrum, tall, wide
from covary.errors import DataError, LimitError, ParameterError
from covary.tables import as_table


def by_sparse(table, components, standardize):
    return sparse.fit(csr_array(table.to_numpy()), table, components, standardize)


def by_sparse_products(*arguments):
    with patch.object(sparse, "_LARGEST_GRAM_SIDE", 0):
        return by_sparse(*arguments)


ROUTES = {
    "tall": tall.fit,
    "wide": wide.fit,
    "large": large.fit,
    "sparse": by_sparse,
    "sparse products": by_sparse_products,
}
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


def with_spectrum(rng, rows, dim, variances):
    """A table whose sample covariance has exactly these non-zero eigenvalues."""
    left = rng.standard_normal((rows, len(variances)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.standard_normal((dim, len(variances))))[0]
    return left * np.sqrt((rows - 1) * np.asarray(variances)) @ right.T


def assert_matches_svd(model, values, standardize=False, atol=1e-7):
    centred = values - values.mean(axis=0)
    if standardize:
        centred /= centred.std(axis=0, ddof=1)
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    variances, count = lengths**2 / (len(values) - 1), len(model.variances)
    assert_allclose(model.variances, variances[:count], rtol=1e-10)
    assert_allclose(model.residual_variance, variances[count:].sum(), rtol=1e-8, atol=1e-20)
    signs = np.sign((axes[:count] * model.components).sum(axis=1))
    assert (model.components.max(axis=1) > -model.components.min(axis=1) - 1e-9).all()
    assert_allclose(model.components, signs[:, None] * axes[:count], atol=atol)
    assert_allclose(model.mean, values.mean(axis=0), rtol=1e-12, atol=1e-12)


@routes
@pytest.mark.parametrize("shape", [(301, 37), (23, 301), (260, 190), (3, 2)])
@pytest.mark.parametrize("standardize", [False, True])
def test_routes_agree_on_pure_noise(route, shape, standardize, rng):
    values = rng.standard_normal(shape) + rng.uniform(-5, 5, shape[1])
    count = min(10, shape[1] - 1)
    model = route(as_table(values), count, standardize)
    assert_matches_svd(model, values, standardize)


@routes
@pytest.mark.parametrize("ties", [14, 150])
def test_more_equal_variances_than_a_block_holds(route, ties, rng):
    variances = np.append(np.full(ties, 4.0), np.linspace(1, 0.1, 160 - ties))
    values = with_spectrum(rng, 200, 180, variances)
    model = route(as_table(values), 16, False)
    assert_allclose(model.variances, variances[:16], rtol=1e-9)
    assert_allclose(model.components @ model.components.T, np.eye(16), atol=1e-12)
    assert_allclose(np.cov(model.transform(values).T), np.diag(variances[:16]), atol=1e-8)


@routes
@pytest.mark.parametrize("dim", [50, 90])
def test_more_components_than_the_rank(route, dim, rng):
    values = with_spectrum(rng, 60, dim, [9, 4, 1])
    model = route(as_table(values), 7, False)
    assert_allclose(model.variances, [9, 4, 1, 0, 0, 0, 0], rtol=1e-10, atol=0)
    assert_allclose(model.components @ model.components.T, np.eye(7), atol=1e-12)
    assert model.gaussian.rank == 3
    assert_allclose(model.transform(values, whiten=True).std(axis=0, ddof=1), [1] * 3 + [0] * 4)


@routes
@pytest.mark.parametrize("dim", [60, 110])
def test_a_column_in_huge_units_does_not_blur_the_others(route, dim, rng):
    values = rng.standard_normal((80, dim))
    others = values[:, 1:] - values[:, 1:].mean(axis=0)
    first = values[:, :1] - values[:, 0].mean()
    others -= first @ np.linalg.lstsq(first, others)[0]
    expected = np.linalg.svd(others, compute_uv=False) ** 2 / 79
    values[:, 0] *= 1e9
    model = route(as_table(values), 4, False)
    assert_allclose(model.variances[1:], expected[:3], rtol=1e-7)
    assert_allclose(model.residual_variance, expected[3:].sum(), rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_every_component_of_a_square_table_without_an_svd(weighted, rng, monkeypatch):
    values = with_spectrum(rng, 150, 140, np.logspace(0, -9, 140)) + 100
    weights = rng.integers(1, 3, 150) if weighted else np.ones(150, int)
    monkeypatch.setattr(spectrum, "of_root", None)
    model = covary.pca(values, weights=weights if weighted else None)
    assert_matches_svd(model, values.repeat(weights, axis=0))


@pytest.mark.parametrize("decay", [0.5, 0.95, 0.999])
def test_a_few_components_of_a_large_gram_matrix(decay, rng):
    """The Krylov solver is tried first, unless the spectrum is flat."""
    variances = 1e-3 + decay ** np.arange(510)
    values = with_spectrum(rng, 520, 510, variances)
    assert_matches_svd(covary.pca(covary.Moments.of(values), 3), values)


@pytest.mark.parametrize("shift", [0, 2, 1e6])
def test_a_wide_table_that_starts_with_an_outlier(shift, rng):
    values = rng.standard_normal((60, 400)) + shift
    values[0] += 100 * rng.standard_normal(400)
    assert_matches_svd(covary.pca(values, 5), values)


@routes
def test_a_far_mean_costs_no_digits(route, rng):
    values = rng.integers(-50, 50, (70, 40)).astype(float)
    near, far = (route(as_table(values + shift), 3, True) for shift in (0, 1e9))
    assert_allclose(far.variances, near.variances, rtol=1e-10)


@routes
@pytest.mark.parametrize("standardize", [False, True])
def test_weights_repeat_rows(route, standardize, rng):
    values, weights = rng.standard_normal((50, 45)), rng.integers(0, 4, 50)
    model = route(as_table(values, weights), 5, standardize)
    assert_matches_svd(model, values.repeat(weights, axis=0), standardize)


@routes
@pytest.mark.parametrize(("share", "count"), [(0.5, 1), (0.51, 2), (0.9999, 14), (1.0, 30)])
def test_a_share_keeps_just_enough(route, share, count, rng):
    variances = np.append(0.5 ** np.arange(1, 30), 0.5**29)
    model = route(as_table(with_spectrum(rng, 90, 70, variances)), share, False)
    assert len(model.variances) == count


@routes
def test_constant_columns(route, rng):
    values = np.column_stack([rng.standard_normal((30, 4)), np.full(30, 0.1)])
    model = route(as_table(values), 4, True)
    assert_allclose(model.variances, np.linalg.eigvalsh(np.corrcoef(values[:, :4].T))[::-1])
    assert_allclose(model.components[:, 4], 0, atol=1e-12)
    nothing = route(as_table(np.full((9, 3), 0.1)), 2, True)
    assert not nothing.variances.any() and not nothing.variance_ratio.any()


@pytest.mark.parametrize("route", [wide.fit, large.fit])
@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.int16,
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        lambda values: values[::-1],
        lambda values: iter(np.split(values, [0, 7])),
    ],
)
def test_every_layout(route, convert, rng):
    values = rng.integers(0, 99, (290, 75)).astype(float)
    assert_matches_svd(route(as_table(convert(values)), 4, False), values)


@pytest.mark.parametrize("dim", [1, 30])
def test_integers_that_share_their_memory(dim):
    values = np.broadcast_to(np.arange(50)[:, None], (50, dim))
    assert_allclose(
        large.fit(as_table(values), 1, False).variances, dim * np.var(range(50), ddof=1)
    )


@routes
@pytest.mark.parametrize(("unit", "word"), [(1e-170, "small"), (1e160, "large")])
@pytest.mark.parametrize("standardize", [False, True])
def test_units_that_cannot_be_squared_are_refused(route, unit, word, standardize, rng):
    table = as_table(unit * rng.standard_normal((12, 150)))
    with pytest.raises(DataError, match=f"too {word} to square"):
        route(table, 2, standardize) or covary.pca(table, 2, standardize=standardize)


@pytest.mark.parametrize("shape", [(700, 400), (400, 700)])
def test_a_sparse_matrix_in_several_parts(shape, rng, monkeypatch):
    monkeypatch.setattr(sparse, "_PART_ENTRIES", 1000)
    monkeypatch.setattr(sparse, "_LARGEST_GRAM_SIDE", 0)
    values = rng.exponential(size=shape) * (rng.random(shape) < 0.2)
    values[:9] = values[-9:] = 0
    model = covary.pca(csr_array(values), 3)
    assert_matches_svd(model, values)
    assert_allclose(model.transform(csr_array(values)[20]), model.transform(values[20]))


@pytest.mark.parametrize("repeated", [False, True])
def test_a_sparse_matrix_is_left_as_it_was(repeated, rng):
    columns = np.tile(np.arange(120), 9)
    columns[::2] = columns[1::2] if repeated else columns[::2]
    matrix = csr_array((rng.normal(5, 1, 9 * 120), columns, 120 * np.arange(10)))
    entries = matrix.data.copy()
    assert_matches_svd(covary.pca(matrix, 3), matrix.toarray())
    assert np.array_equal(matrix.data, entries) and np.array_equal(matrix.indices, columns)


@pytest.mark.parametrize("shape", [(40, 5000), (1000, 900)])
def test_the_public_call_at_shapes_past_moments(shape, rng):
    values = with_spectrum(rng, *shape, 0.8 ** np.arange(30))
    assert_allclose(covary.pca(values, 4).variances, 0.8 ** np.arange(4), rtol=1e-10)
    values[17, 33] = np.inf
    with pytest.raises(DataError, match="column 33 is infinite in row 17"):
        covary.pca(values, 4)


def test_threads_do_not_change_the_bits(rng, monkeypatch):
    table = as_table(with_spectrum(rng, 45_000, 200, 0.5 ** np.arange(9)))
    results = []
    for threads in "13":
        monkeypatch.setenv("COVARY_THREADS", threads)
        results.append(large.fit(table, 2, False).components)
    assert np.array_equal(*results)


def test_a_sparse_matrix_far_too_big_to_be_dense():
    size, heights = 60_000, np.array([900.0, 500, 200])
    matrix = diags_array(np.append(heights, np.ones(size - 3)))
    model = covary.pca(matrix, 3)
    assert_allclose(model.variances, heights**2 / size, rtol=1e-4)
    assert_allclose(model.transform(matrix).var(axis=0, ddof=1), model.variances)
    with pytest.raises(LimitError, match="fewer components"):
        covary.pca(matrix)


@pytest.mark.parametrize("components", [0, -1, 4, 1.5, 2.0, 0.0, True, "3", float("nan")])
def test_bad_counts(components, rng):
    with pytest.raises(ParameterError, match="components"):
        covary.pca(rng.standard_normal((9, 3)), components)


@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (1, 300), (0, 300)])
def test_too_few_rows(shape):
    with pytest.raises(DataError):
        covary.pca(np.ones(shape))
