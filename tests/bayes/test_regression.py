import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import linalg, optimize, stats

import covary
from covary import Gaussian, regress
from covary.cli import run
from covary.errors import ColumnError, DataError, LimitError, ParameterError, SingularError

PRIORS = ["evidence", "flat", 2.0, Gaussian.isotropic([0, 1, 0], 2.0)]


def simulated(rng, rows=40, dim=3, noise=0.5):
    x = rng.normal(size=(rows, dim)) + rng.normal(size=(rows, 1)) + 3
    slopes = rng.normal(size=dim)
    return x, 2 + x @ slopes + noise * rng.normal(size=rows), slopes


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


def same_fit(first, second, rel=1e-6):
    assert first.mean == pytest.approx(second.mean, rel=rel)
    assert first.coefficients.cov == pytest.approx(second.coefficients.cov, rel=rel)
    assert first.noise_variance == pytest.approx(second.noise_variance, rel=rel)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_evidence_maximum_in_any_unit(unit):
    x = [[1, 2], [3, 1], [-2, 0], [4, 5], [0, -1], [2, 2], [-3, 1], [1, -4]]
    y = np.array([0.4, 5.3, -4.6, 2.7, 1.5, 1.6, -6.8, 6.4]) * unit
    found = regress(np.column_stack([x, y]), 2, intercept=False).predict([2, -1])
    expected = 5.159368398143653 * unit, 0.4560881537201519 * unit
    assert (found.mean, found.std) == pytest.approx(expected, rel=1e-4, abs=0)


@pytest.mark.parametrize("prior", [0.25, Gaussian([0], [[1]]), Gaussian(0, 1, ["year"])])
def test_the_intercept_is_uncertain_too(prior):
    data = {"year": [2001, 2002, 2004, 2007, 2011], "y": [3, 4.5, 6, 10, 13.5]}
    found = regress(pd.DataFrame(data), "y", prior=prior, noise_variance=0.25).predict([2005])
    assert (found.mean, found.std) == pytest.approx((7.4, 0.5477225575051661), rel=1e-13)


@pytest.mark.parametrize(
    "prior", [0.25, Gaussian.isotropic(np.zeros(4), 1), Gaussian(np.zeros(4), np.eye(4))]
)
def test_unseen_directions_keep_their_prior(prior):
    x, y = np.array([[1, 2, 0, 1], [0, 1, 3, -1]]), np.array([1, 2])
    model = regress(np.column_stack([x, y]), 4, prior, noise_variance=0.25, intercept=False)
    mean = [0.13345356176735798, 0.4328223624887286, 0.4977457168620379, -0.032461677186654644]
    cov = np.linalg.inv(np.eye(4) + 4 * x.T @ x)
    assert model.coefficients.mean == pytest.approx(mean, abs=1e-13)
    assert model.coefficients.cov == pytest.approx(cov, abs=1e-13)
    assert model.std**2 == pytest.approx(cov.diagonal())
    evidence = stats.multivariate_normal(cov=x @ x.T + 0.25 * np.eye(2)).logpdf(y)
    assert model.log_evidence == pytest.approx(evidence)


@pytest.mark.parametrize("shape", [(40, 3), (20_000, 25)])
def test_flat_prior_is_least_squares(shape, rng):
    x, y, _ = simulated(rng, *shape)
    design, dof = with_ones(x), shape[0] - shape[1] - 1
    best, (misfit,), *_ = np.linalg.lstsq(design, y)
    cov = misfit / dof * np.linalg.inv(design.T @ design)
    model = regress(x, y, "flat")
    assert model.coefficients.columns == ("intercept", *range(shape[1]))
    assert model.coefficients.mean == pytest.approx(best, rel=1e-10)
    assert model.coefficients.cov == pytest.approx(cov, rel=1e-8)
    assert model.r_squared == pytest.approx(1 - misfit / len(y) / y.var())
    std = np.sqrt(misfit / dof + ((design[:5] @ cov) * design[:5]).sum(axis=1))
    expected = stats.t.interval(0.9, dof, design[:5] @ best, std)
    assert np.array(model.predict(x[:5], 0.9)[2:]) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("shape", [(30, 4), (6, 15)])
def test_ridge_is_the_penalised_solution(shape, rng):
    x, y, _ = simulated(rng, *shape)
    design = with_ones(x)
    inverse = np.linalg.inv(design.T @ design + np.diag([0] + [3] * shape[1]))
    model, new = regress(x, y, 3, noise_variance=0.3), rng.normal(size=(4, shape[1]))
    assert model.coefficients.mean == pytest.approx(inverse @ design.T @ y)
    assert model.coefficients.cov == pytest.approx(0.3 * inverse)
    variance = 0.3 * (with_ones(new) @ inverse @ with_ones(new).T).diagonal()
    assert model.predict(new, noise=False).std ** 2 == pytest.approx(variance)


@pytest.mark.parametrize("shape", [(25, 4), (12, 14)])
@pytest.mark.parametrize("known", [None, 0.7])
def test_evidence_is_at_its_maximum(shape, known, rng):
    x, y, _ = simulated(rng, *shape, noise=2)
    contrasts = linalg.null_space(np.ones((1, len(y)))).T
    z = contrasts @ (x / x.std(axis=0))

    def loss(logs):
        cov = (known or np.exp(logs[0])) * (np.eye(len(z)) + z @ z.T / np.exp(logs[1]))
        return np.log(len(y)) / 2 - stats.multivariate_normal(cov=cov).logpdf(contrasts @ y)

    model = regress(x, y, noise_variance=known)
    assert model.log_evidence == pytest.approx(-loss(np.log([model.noise_variance, model.ridge])))
    assert model.log_evidence >= -optimize.minimize(loss, [0, 0]).fun - 1e-9


def test_a_gaussian_prior_with_unknown_noise(rng):
    x, y, _ = simulated(rng)
    prior, design = Gaussian([1, 0, 0, 0], np.eye(4) + 1), with_ones(x)

    def loss(noise):
        cov = design @ prior.cov @ design.T + noise * np.eye(40)
        return -stats.multivariate_normal(design @ prior.mean, cov).logpdf(y)

    model, best = regress(x, y, prior), optimize.minimize_scalar(loss, (0.1, 0.2), tol=1e-10)
    assert (model.noise_variance, model.log_evidence) == pytest.approx((best.x, -best.fun))


@pytest.mark.parametrize("rank", [4, 1])
def test_a_prior_over_the_intercept_too_conditions_the_joint(rank, rng):
    x, y, _ = simulated(rng, 9)
    root, design = rng.normal(size=(4, rank)), with_ones(x)
    prior, new = root @ root.T, with_ones(rng.normal(size=(5, 3)))
    gain = np.linalg.solve(design @ prior @ design.T + 0.3 * np.eye(9), design @ prior).T
    cov = prior - gain @ design @ prior
    model = regress(x, y, Gaussian(0, prior), noise_variance=0.3)
    assert model.coefficients.cov == pytest.approx(cov)
    found = model.predict(new[:, 1:], noise=False)
    assert found.mean == pytest.approx(new @ gain @ y)
    assert found.std**2 == pytest.approx((new @ cov @ new.T).diagonal())


def test_a_posterior_is_the_next_prior(rng):
    x, y, _ = simulated(rng)
    frame = pd.DataFrame(np.column_stack([x, y]), columns=list("abcy"))
    first = regress(frame[:15][list("cyab")], "y", "flat", noise_variance=0.25)
    both = regress(frame[15:], "y", first.coefficients, noise_variance=0.25)
    same_fit(both, regress(frame, "y", "flat", noise_variance=0.25), 1e-9)


@pytest.mark.parametrize("prior", PRIORS)
def test_weights_repeat_rows_and_batches_stream(prior, rng):
    x, y, _ = simulated(rng)
    table, repeats = np.column_stack([y, x]), rng.integers(4, size=40)
    repeated = regress(iter(np.array_split(np.repeat(table, repeats, axis=0), 5)), 0, prior)
    same_fit(regress(table, 0, prior, weights=repeats), repeated)
    frame = pl.DataFrame({"w": repeats, "y": y} | dict(zip("abc", x.T, strict=True)))
    same_fit(regress(frame, "y", prior, weights="w"), repeated)
    assert repeated.predict(table).mean == pytest.approx(repeated.predict(x).mean)


@pytest.mark.parametrize("prior", ["evidence", "flat"])
def test_units_shifts_and_order_do_not_matter(prior, rng):
    x, y, _ = simulated(rng)
    moved = ((x + 1e6) * [1e-30, 1, 1e30])[:, ::-1]
    found = regress(moved[::-1], y[::-1] * 1e-20, prior).predict(moved)
    assert np.array(found) * 1e20 == pytest.approx(np.array(regress(x, y, prior).predict(x)), 1e-6)


@pytest.mark.parametrize(
    "name", ["Norris", "NoInt1", "NoInt2", "Filip", "Longley", "Wampler1", "Wampler2", "Wampler5"]
)
def test_nist_within_a_digit_of_qr(name, data_dir):
    path = data_dir / "nist_strd" / "linear" / f"{name}.dat"
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)", path.read_text(), re.M), dtype=float)
    y, x = np.hsplit(np.loadtxt(path, skiprows=60), [1])
    intercept = not name.startswith("NoInt")
    if x.shape[1] == 1:
        x = x ** np.arange(1, len(certified) + 1 - intercept)
    q, r = np.linalg.qr(with_ones(x) if intercept else x)
    errors = [
        np.abs(found / certified - 1).max()
        for found in (
            regress(x, y, "flat", intercept=intercept).coefficients.mean,
            linalg.solve_triangular(r, q.T @ y[:, 0]),
        )
    ]
    assert errors[0] <= 10 * max(errors[1], 1e-15)


@pytest.mark.parametrize(
    ("prior", "rows", "dim"), [("flat", 8, 3), ("evidence", 12, 3), ("evidence", 20, 60)]
)
def test_predictive_intervals_cover(prior, rows, dim, rng):
    covered = []
    for _ in range(200):
        x, y, _ = simulated(rng, rows + 20, dim)
        found = regress(x[:rows], y[:rows], prior).predict(x[rows:], 0.9)
        covered.append((found.lower < y[rows:]) & (y[rows:] < found.upper))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


def test_no_interval_collapses(rng):
    for _ in range(20):
        x, y, _ = simulated(rng, 10, 9)
        assert regress(x, y).predict(x[0]).std > 1e-4
        unrelated = regress(x[:, :2], rng.normal(size=10))
        assert (unrelated.std[1:] > 0.03).all()


def test_intervals_cover_around_gaps(rng):
    slopes_covered, rows_covered = [], []
    for _ in range(80):
        x, y, slopes = simulated(rng, 300)
        x[rng.random(x.shape) < [0.1, 0.2, 0.5]] = np.nan
        model = regress(x[:200], y[:200])
        lower, upper = model.interval(0.9)
        slopes_covered.append((lower < [2, *slopes]) & ([2, *slopes] < upper))
        found = model.predict(x[200:], 0.9)
        rows_covered.append((found.lower < y[200:]) & (y[200:] < found.upper))
    assert np.mean(slopes_covered) == pytest.approx(0.9, abs=0.06)
    assert np.mean(rows_covered) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(("rows", "dim"), [(33, 30), (45, 30), (20, 10)])
def test_new_rows_with_gaps_are_covered_after_few_rows(rows, dim, rng):
    covered = []
    for _ in range(80):
        x, y, _ = simulated(rng, rows + 50, dim, noise=1)
        gappy = np.where(rng.random((50, dim)) < 0.15, np.nan, x[rows:])
        found = regress(x[:rows], y[:rows]).predict(gappy)
        covered.append((found.lower < y[rows:]) & (y[rows:] < found.upper))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_gaps_that_depend_on_the_target_leave_no_bias(rng):
    x, y, slopes = simulated(rng, 20_000, noise=2)
    x[y > np.median(y), 0] = np.nan
    model = regress(x, y, "flat")
    assert model.mean[1:] == pytest.approx(slopes, abs=0.08)
    assert (model.count, "10,000 rows have gaps" in model.caption) == (20_000, True)


def test_dask_gives_the_same_fit(rng):
    x, y, _ = simulated(rng)
    x[::7, 1] = y[::9] = np.nan
    lazy = pytest.importorskip("dask.array").from_array(x, (13, 3))
    model = regress(lazy, y)
    same_fit(model, regress(x, y))
    assert model.predict(lazy).upper.compute() == pytest.approx(model.predict(x).upper)


@pytest.mark.parametrize(("shape", "gaps"), [((40, 3), 0), ((40, 3), 0.1), ((16, 30), 0.1)])
def test_rows_without_a_target_are_counted(shape, gaps, rng):
    x, y, _ = simulated(rng, *shape)
    x[rng.random(shape) < gaps] = np.nan
    y[:6] = np.nan
    same_fit(regress(x, y), regress(x[6:], y[6:]))
    assert "6 rows have no target" in repr(regress(x, y))


@pytest.mark.parametrize("shape", [(25, 20), (15, 40)])
def test_too_few_rows_for_a_joint_fit_of_the_gaps(shape, rng):
    x, y, _ = simulated(rng, *shape)
    gappy = np.where(rng.random(shape) < 0.1, np.nan, x)
    model = regress(gappy, y, 10)
    assert (model.count, "were kept" in model.caption) == (shape[0], True)
    assert np.corrcoef(model.mean[1:], regress(x, y, 10).mean[1:])[0, 1] > 0.8


def test_very_wide_tables_stay_small(rng):
    x = rng.normal(size=(10, 30_000))
    model = regress(x, x[:, 0], 1e-3)
    assert model.predict(x).mean == pytest.approx(x[:, 0], abs=1e-5)
    assert len(pickle.dumps(model)) < 8e6
    with pytest.raises(LimitError):
        model.coefficients  # noqa: B018


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("ridge", [3, 1e-9])
def test_wide_coefficients_have_the_right_precision(intercept, ridge, rng):
    x, y, _ = simulated(rng, 6, 40)
    design = with_ones(x) if intercept else x
    penalty = np.diag([0] * intercept + [ridge] * 40)
    found = regress(x, y, ridge, noise_variance=2, intercept=intercept)
    assert found.coefficients.precision == pytest.approx((design.T @ design + penalty) / 2)
    assert found.coefficients.std == pytest.approx(found.std)


@pytest.mark.parametrize("ridge", [10, 1e-5, 1e-12])
def test_a_wide_ridge_keeps_its_digits(ridge, rng):
    x, y, _ = simulated(rng, 8, 40)
    left, singular, right = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    gains = np.append(singular[:-1] / (singular[:-1] ** 2 + ridge), 0)  # Centring costs a rank.
    slopes = (y - y.mean()) @ left * gains @ right
    model = pickle.loads(pickle.dumps(regress(x, y, ridge)))
    assert model.mean[1:] == pytest.approx(slopes, abs=1e-12)


def test_a_wide_table_with_a_constant_column(rng, tmp_path):
    x, y, _ = simulated(rng, 6, 20)
    padded = regress(np.insert(x, 3, 5.0, axis=1), y).coefficients
    padded.save(tmp_path / "model")
    cov = np.delete(np.delete(covary.load(tmp_path / "model").cov, 4, 0), 4, 1)
    assert (padded.rank, padded.std[4]) == (21, 0)
    assert cov == pytest.approx(regress(x, y).coefficients.cov, rel=1e-5)


def test_batches_that_still_have_their_target_are_all_predicted(rng):
    table = np.column_stack(simulated(rng)[:2])
    model = regress(table, -1)
    found = model.predict(iter(np.array_split(table, 4)))
    assert found.mean == pytest.approx(model.predict(table).mean)


def test_weights_that_add_up_to_one_row_cannot_show_the_noise(rng):
    x, y, _ = simulated(rng, 60)
    with pytest.raises(DataError, match="how often a row counts"):
        regress(x, y, weights=np.full(60, (1 + 1e-15) / 60))


def test_degenerate_columns(rng):
    x, y, _ = simulated(rng)
    padded = np.column_stack([x, np.full(40, 0.1), x[:, 0]])
    model = regress(padded, y)
    assert (model.mean[4], model.mean[5]) == pytest.approx((0, model.mean[1]))
    with pytest.raises(SingularError, match="3, 4"):
        regress(padded, y, "flat")
    for prior in PRIORS[:3]:
        assert regress(x, np.full(40, 7.0), prior).predict(x[0]) == pytest.approx((7, 0, 7, 7))
    assert regress(x, x @ [1, 2, 3]).mean == pytest.approx([0, 1, 2, 3], abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"target": "z"}, ColumnError, "no column 'z'"),
        ({"target": "name"}, DataError, "not numeric"),
        ({"target": [1, 2]}, DataError, "one number for each row"),
        ({"target": [np.nan] * 3}, DataError, "has no values"),
        ({"prior": "vague"}, ParameterError, "'evidence', 'flat'"),
        ({"prior": -1}, ParameterError, "ridge strength"),
        ({"prior": Gaussian(0, np.eye(3))}, ParameterError, "has 3 columns"),
        ({"noise_variance": 0}, ParameterError, "positive"),
        ({"prior": "flat", "weights": [1, 1, 0]}, DataError, "give noise_variance"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    frame = pd.DataFrame({"x": [1, 2, 4], "y": [1, 0, 2], "name": list("abc")})
    with pytest.raises(error, match=message):
        regress(frame, **{"target": "y"} | arguments)


def test_command_line(tmp_path, capsys, rng):
    x, y, _ = simulated(rng)
    path, saved = tmp_path / "table.csv", tmp_path / "model"
    pl.DataFrame({"price": y} | dict(zip("abc", x.T, strict=True))).write_csv(path)
    assert run(["regress", str(path), "--target", "price", "--prior", "2", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)["coefficients"]
    assert [row["mean"] for row in printed] == pytest.approx(regress(x, y, 2).mean)
    assert run(["regress", str(path), "--target", "price", "-o", str(saved)]) == 0
    assert f"{covary.load(saved).mean[0]:.6g}" in capsys.readouterr().out
    assert run(["regress", str(path), "--target", "cost"]) == 2
