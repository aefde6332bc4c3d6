"""Every operation on every form, against plain dense formulas."""

import pickle
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import covary
from covary import Gaussian
from covary.errors import LimitError

DIM = 40
STRUCTURED = ["isotropic", "diagonal", "low-rank", "sparse-precision"]
FULL_RANK = [*STRUCTURED, "dense"]
SINGULAR = ["singular dense", "singular diagonal", "singular low-rank", "rank 3", "point"]
KINDS = FULL_RANK + SINGULAR
GIVEN, REST = [31, 2, 17, 5], [j for j in range(DIM) if j not in (31, 2, 17, 5)]


def make(kind, seed=0):
    """A Gaussian, and its covariance worked out separately."""
    rng = np.random.default_rng(seed)
    mean, noise = rng.normal(size=DIM), rng.uniform(0.5, 2, DIM)
    factor, square = rng.normal(size=(DIM, 3)), rng.normal(size=(DIM, 2 * DIM)) / 8
    if kind.startswith("singular"):
        noise[[2, 7]] = factor[[2, 7]] = square[[2, 7]] = 0
        square[5], square[20] = square[31], square[17] - 2 * square[9]
    links = sparse.random_array((DIM, DIM), density=0.05, rng=rng)
    precision = links @ links.T + sparse.diags_array(noise + 0.1)
    match kind.removeprefix("singular "):
        case "isotropic":
            return Gaussian.isotropic(mean, 1.7), 1.7 * np.eye(DIM)
        case "diagonal":
            return Gaussian.diagonal(mean, noise), np.diag(noise)
        case "low-rank":
            return Gaussian.low_rank(mean, factor, noise), factor @ factor.T + np.diag(noise)
        case "sparse-precision":
            return Gaussian.from_precision(mean, precision), np.linalg.inv(precision.toarray())
        case "dense":
            return Gaussian(mean, square @ square.T), square @ square.T
        case "rank 3":
            return Gaussian.low_rank(mean, factor, 0), factor @ factor.T
    return Gaussian(mean, np.zeros((DIM, DIM))), np.zeros((DIM, DIM))


def pinv(matrix):
    return np.linalg.pinv(matrix, rcond=1e-11, hermitian=True)


def log_density(x, mean, cov):
    values = np.linalg.eigvalsh(cov)
    return (
        -(np.log(2 * np.pi * values[values > 1e-10]).sum() + (x - mean) @ pinv(cov) @ (x - mean))
        / 2
    )


def conditional(mean, cov, given, values):
    rest = np.setdiff1d(range(len(mean)), given)
    gain = cov[np.ix_(rest, given)] @ pinv(cov[np.ix_(given, given)])
    rest_cov = cov[np.ix_(rest, rest)] - gain @ cov[np.ix_(given, rest)]
    return mean[rest] + gain @ (values - mean[given]), rest_cov


def assert_is(gaussian, mean, cov):
    assert_allclose(gaussian.mean, mean, atol=1e-9)
    assert_allclose(gaussian.cov, cov, atol=1e-9)
    assert_allclose(gaussian.std**2, np.diag(cov), atol=1e-9)
    assert gaussian.rank == np.linalg.matrix_rank(cov, tol=1e-9)
    x = gaussian.sample(1, seed=1)[0]
    assert gaussian.logpdf(x) == pytest.approx(log_density(x, mean, cov), abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
class TestEachForm:
    def test_is_what_was_asked_for(self, kind):
        g, cov = make(kind)
        assert_is(g, g.mean, cov)
        assert g.entropy() == pytest.approx(g.rank / 2 - log_density(g.mean, g.mean, cov))

    def test_samples_have_its_moments_and_whiten(self, kind):
        g, cov = make(kind)
        rows = g.sample(20_000, seed=0)
        bound = 6 * np.sqrt(2 / len(rows)) * np.outer(g.std, g.std) + 1e-12
        assert (np.abs(np.cov(rows.T) - cov) <= bound).all()
        white = g.whiten(rows)
        assert white.shape == (len(rows), g.rank)
        assert_allclose((white**2).sum(axis=1), g.squared_mahalanobis(rows), atol=1e-8)
        assert_allclose(g.logpdf(rows)[:3], [log_density(x, g.mean, cov) for x in rows[:3]])

    def test_rows_with_gaps(self, kind, rng):
        g, cov = make(kind)
        rows = g.sample(30, seed=2)
        rows[rng.random(rows.shape) < np.linspace(0, 1, 30)[:, None]] = np.nan
        filled, errors = g.impute(rows, return_std=True)
        for row, score, fill, error in zip(rows, g.logpdf(rows), filled, errors, strict=True):
            seen = np.flatnonzero(~np.isnan(row))
            mean, rest_cov = conditional(g.mean, cov, seen, row[seen])
            expected = log_density(row[seen], g.mean[seen], cov[np.ix_(seen, seen)])
            assert score == pytest.approx(expected, abs=1e-7)
            assert_allclose(fill[np.isnan(row)], mean, atol=1e-8)
            assert_allclose(error[np.isnan(row)] ** 2, np.diag(rest_cov), atol=1e-8)
            assert (fill[seen] == row[seen]).all() and not error[seen].any()

    @pytest.mark.parametrize("kept", [GIVEN, REST[::-1], [2]])
    def test_marginal(self, kind, kept):
        g, cov = make(kind)
        marginal = g.marginal(kept)
        assert_is(marginal, g.mean[kept], cov[np.ix_(kept, kept)])
        assert marginal.columns == tuple(kept)
        narrow_graph = kind == "sparse-precision" and len(kept) < 32
        assert marginal.form.kind == ("dense" if narrow_graph else g.form.kind)

    def test_condition(self, kind):
        g, cov = make(kind)
        rows = g.sample(3, seed=3)
        rest = g.condition(dict(zip(GIVEN, rows[0, GIVEN], strict=True)))
        assert_is(rest, *conditional(g.mean, cov, GIVEN, rows[0, GIVEN]))
        assert (rest.columns, rest.form.kind) == (tuple(REST), g.form.kind)
        assert np.isfinite(rest.logpdf(rows[0, REST]))
        several = g.condition(rows[:, GIVEN], columns=GIVEN)
        assert_is(several[2], *conditional(g.mean, cov, GIVEN, rows[2, GIVEN]))

    @pytest.mark.parametrize("outputs", [3, DIM + 5])
    def test_affine(self, kind, outputs, rng):
        g, cov = make(kind)
        matrix, offset = rng.normal(size=(outputs, DIM)), rng.normal(size=outputs)
        assert_is(g.affine(matrix, offset), matrix @ g.mean + offset, matrix @ cov @ matrix.T)

    def test_scaling_keeps_the_form(self, kind):
        g, cov = make(kind)
        assert_is(g.affine(-3, 1), 1 - 3 * g.mean, 9 * cov)
        assert g.affine(-3).form.kind == g.form.kind
        assert_is(g.affine(0), 0 * g.mean, 0 * cov)

    @pytest.mark.parametrize("noise", [[0.5, 1, 2], [0.5, 0, 2]])
    @pytest.mark.parametrize("container", [np.array, sparse.csr_array])
    def test_observe(self, kind, noise, container, rng):
        g, cov = make(kind)
        matrix = rng.normal(size=(3, DIM))
        y = matrix @ g.sample(1, seed=4)[0]
        gain = cov @ matrix.T @ pinv(matrix @ cov @ matrix.T + np.diag(noise))
        posterior = g.observe(container(matrix), y, noise)
        assert_is(posterior, g.mean + gain @ (y - matrix @ g.mean), cov - gain @ matrix @ cov)

    def test_saves_and_pickles(self, kind, tmp_path):
        g, _ = make(kind)
        g.save(tmp_path / "model")
        rows = g.sample(5, seed=0)
        for copy in covary.load(tmp_path / "model"), pickle.loads(pickle.dumps(g)):
            assert (copy.form.kind, copy.columns, copy.rank) == (g.form.kind, g.columns, g.rank)
            assert_allclose(copy.logpdf(rows), g.logpdf(rows), rtol=1e-13)
            assert_allclose(copy.sample(5, seed=0), rows, atol=1e-12)

    def test_has_no_divergence_from_itself(self, kind):
        assert make(kind)[0].kl(make(kind)[0]) == pytest.approx(0, abs=1e-9)


def common_form(kinds, sparse_survives):
    if set(kinds) <= {"isotropic", "diagonal", "low-rank"}:
        return max(kinds, key=STRUCTURED.index)
    graphs = set(kinds) <= {"isotropic", "diagonal", "sparse-precision"}
    return "sparse-precision" if graphs and sparse_survives else "dense"


@pytest.mark.parametrize("kinds", list(product(KINDS, FULL_RANK)), ids="+".join)
def test_pairs(kinds):
    (g, a), (h, b) = make(kinds[0]), make(kinds[1], seed=1)
    gain = a @ np.linalg.inv(a + b)
    for first, second in (g, h), (h, g):
        assert_is(first + second, g.mean + h.mean, a + b)
        assert_is(first.product(second), g.mean + gain @ (h.mean - g.mean), a - gain @ a)
        assert first.log_overlap(second) == pytest.approx(log_density(g.mean, h.mean, a + b))
    if kinds[0] in SINGULAR:
        assert g.kl(h) == h.kl(g) == np.inf
        return
    assert (g + h).form.kind == common_form(kinds, sparse_survives=False)
    assert g.product(h).form.kind == common_form(kinds, sparse_survives=True)
    cross_entropy = np.trace(np.linalg.solve(b, a)) / 2 - log_density(g.mean, h.mean, b)
    assert g.kl(h) == pytest.approx(cross_entropy - stats.multivariate_normal(g.mean, a).entropy())


@pytest.mark.parametrize("kind", FULL_RANK)
def test_precision(kind):
    g, cov = make(kind)
    precision = np.linalg.inv(cov)
    assert_allclose(g.precision, precision, atol=1e-9)
    assert_allclose(g.sparse_precision.toarray(), precision, atol=1e-9)
    assert_is(Gaussian.from_precision(g.mean, precision), g.mean, cov)
    partial = -precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
    assert_allclose(g.partial_corr, partial + 2 * np.eye(DIM), atol=1e-9)
    assert len(g.edges()) == np.count_nonzero(np.abs(np.triu(partial, 1)) > 1e-10)
    for a, b, strength in g.edges().rows():
        assert strength == pytest.approx(partial[a, b])


@pytest.mark.parametrize("kinds", list(product(STRUCTURED, STRUCTURED)), ids="+".join)
def test_divergence_without_a_dense_root(kinds, monkeypatch):
    g, h = make(kinds[0])[0], make(kinds[1], seed=1)[0]
    expected = g.kl(h)
    monkeypatch.setattr("covary.forms.combine._MOST_CHEAP_COLUMNS", 0)
    assert g.kl(h) == pytest.approx(expected)


@pytest.mark.parametrize("kinds", list(product(KINDS, FULL_RANK)), ids="+".join)
def test_a_product_over_some_columns(kinds):
    (g, a), (h, b) = make(kinds[0]), make(kinds[1], seed=1)
    gain = a[:, GIVEN] @ np.linalg.inv((a + b)[np.ix_(GIVEN, GIVEN)])
    both = g.product(h.marginal(GIVEN))
    assert_is(both, g.mean + gain @ (h.mean - g.mean)[GIVEN], a - gain @ a[GIVEN])
    if "low-rank" in kinds and set(kinds) <= {"isotropic", "diagonal", "low-rank"}:
        assert both.form.kind == "low-rank"


@pytest.mark.parametrize("kind", ["diagonal", "low-rank", "sparse-precision"])
def test_readings_of_a_few_columns_keep_a_wide_model_structured(kind, rng):
    dim, few = 30_000, [3, 7, 8]
    if kind == "sparse-precision":
        links = sparse.diags_array([-1, 2.1, -1], offsets=[-1, 0, 1], shape=(dim, dim))
        g = Gaussian.from_precision(0, links)
    else:
        g = Gaussian.low_rank(0, rng.normal(size=(dim, 2)) * (kind == "low-rank"), 0.5)
    readings = [({7: -2}, 1.5, 0.3)]
    if kind != "low-rank":
        readings.append(({3: [1, 0], 7: [-1, 2]}, [1, 2], [[1, 0.5], [0.5, 2]]))
    narrow = Gaussian(0, g.marginal(few).cov, few)
    for reading in readings:
        right = narrow.observe(*reading)
        assert_is(g.observe(*reading).marginal(few), right.mean, right.cov)


def test_a_wide_low_rank_model_stays_linear(rng):
    dim = 100_000
    factor = rng.normal(size=(dim, 20))
    g = Gaussian.low_rank(0, factor, 0.5)
    rows = g.sample(4, seed=0)
    assert_allclose(g.squared_mahalanobis(rows), dim, atol=6 * np.sqrt(2 * dim))
    half = dict(enumerate(rows[0, : dim // 2]))
    joint = g.marginal(list(half)).logpdf(half) + g.condition(half).logpdf(rows[0, dim // 2 :])
    assert joint == pytest.approx(g.logpdf(rows[0]))
    rows[1, 3] = np.nan
    assert g.impute(rows)[1, 3] == pytest.approx(g.sample(4, seed=0)[1, 3], abs=4)
    for matrix in "cov", "corr", "precision", "partial_corr":
        with pytest.raises(LimitError, match="100,000 x 100,000"):
            getattr(g, matrix)


def test_a_wide_flat_meets_independent_noise(rng):
    factor = rng.normal(size=(30_000, 3))
    flat, noise = Gaussian.low_rank(0, factor, 0), Gaussian.isotropic(np.ones(len(factor)), 2)
    weights = np.linalg.solve(factor.T @ factor + 2 * np.eye(3), factor.sum(axis=0))
    assert_allclose(flat.product(noise).mean, factor @ weights, atol=1e-12)
    right = Gaussian.low_rank(0, factor, 2).logpdf(noise.mean)
    assert flat.log_overlap(noise) == pytest.approx(right)


def test_a_long_chain_stays_sparse():
    dim, rho = 100_000, 0.9
    diagonal = np.r_[1, np.full(dim - 2, 1 + rho**2), 1]
    beside = np.full(dim - 1, -rho)
    precision = sparse.diags_array([beside, diagonal, beside], offsets=[-1, 0, 1]) / (1 - rho**2)
    g = Gaussian.from_precision(0, precision)
    assert_allclose(g.std, 1)
    x = g.sample(1, seed=0)[0]
    steps = stats.norm.logpdf(x[1:], rho * x[:-1], np.sqrt(1 - rho**2)).sum()
    assert g.logpdf(x) == pytest.approx(stats.norm.logpdf(x[0]) + steps)
    assert_allclose(g.condition({0: 2.0}).mean[:50], 2 * rho ** np.arange(1, 51))
    thinned = g.marginal(range(0, dim, 2))
    assert thinned.sparse_precision.nnz == 3 * thinned.dim - 2
    assert thinned.marginal([10, 12]).corr[0, 1] == pytest.approx(rho**2)
    assert g.independent(3, 9, given=[5]) and not g.independent(3, 9)
    with pytest.raises(LimitError):
        _ = g.cov
