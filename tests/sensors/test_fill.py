import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import covary
from covary.cli import run
from covary.errors import DataError
from covary.sensors.fill import fill_accuracy, filler, sample
from covary.sensors.fill.autoregression import Autoregression
from covary.sensors.fill.calibration import Calibration
from covary.sensors.fill.model import Guesses
from covary.sensors.fill.series import Lines, Series
from covary.sensors.fill.trial import Trial
from covary.tables import cutting


def sensors(rng, rows=2000, dim=4, memory=0.95):
    shocks = rng.normal(size=(rows, dim)) + 2 * rng.normal(size=(rows, 1))
    return lfilter([1], [1, -memory], shocks, axis=0)


def holes(rng, truth, share=0.1, length=1, together=False):
    hidden = rng.random((-(-len(truth) // length), 1 if together else truth.shape[1])) < share
    return np.where(hidden.repeat(length, axis=0)[: len(truth)], np.nan, truth)


def lines(table):
    return pd.DataFrame(table).interpolate(limit_direction="both").to_numpy()


def rmse(fills, truth, table):
    errors = (fills - truth) / np.nanstd(truth, axis=0)
    return np.sqrt(np.nanmean(errors[np.isnan(table)] ** 2))


def coverage(filled, truth):
    return ((filled.lower <= truth) & (truth <= filled.upper))[
        filled.mask & ~np.isnan(truth)
    ].mean()


def timed(values):
    frame = pd.DataFrame(values, pd.date_range("2024-01-01", periods=len(values), freq="10min"))
    return frame.add_prefix("room ")


@pytest.mark.parametrize(("lags", "dim"), [(0, 3), (1, 3), (2, 3), (8, 1), (2, 13)])
@pytest.mark.parametrize("shape", [(0.3, 1, False), (0.15, 3, True), (0.02, 1, False)])
def test_the_banded_solve_equals_dense_conditioning(rng, lags, dim, shape):
    rows = 450 // dim
    size, breaks = (lags + 1) * dim, rng.random(rows) < 0.03
    root = rng.normal(size=(size, 2 * size))
    model = Autoregression.from_moments(rng.normal(size=size), root @ root.T / size, dim)
    table = holes(rng, rng.normal(size=(rows, dim)), *shape)
    series = Series(table, breaks, lags)
    counted = series.depth == lags
    variance = model.condition(series)
    spread = series.gap_covariance(counted)

    precision, linear = np.zeros((len(series.cells),) * 2), np.zeros(len(series.cells))
    windows = [slice(row * dim, row * dim + size) for row in range(rows)]
    for window, depth in zip(windows, series.depth, strict=True):
        precision[window, window] += model.precisions[depth]
        linear[window] -= model.precisions[depth] @ model.mean
    cells = np.pad(table.ravel(), lags * dim)
    gaps, cov = np.isnan(cells), np.zeros_like(precision)
    cov[np.ix_(gaps, gaps)] = np.linalg.inv(precision[np.ix_(gaps, gaps)])
    expected = -cov @ (precision @ np.nan_to_num(cells) + linear)
    assert_allclose(series.cells[gaps], expected[gaps], atol=1e-10)
    assert_allclose(variance, cov.diagonal()[gaps], rtol=1e-10)
    assert_allclose(spread, sum(cov[w, w] for w in np.array(windows)[counted]), atol=1e-10)


def test_interpolation_equals_that_of_pandas(rng):
    table = holes(rng, sensors(rng, 60), 0.5)
    assert_allclose(Lines.through(table).value, lines(table)[np.isnan(table)])


def test_a_lone_gap_in_an_autoregression_has_its_closed_form(rng):
    truth = lfilter([1], [1, -0.8], rng.normal(size=20_000))
    table = truth.copy()
    table[10:-10:50] = np.nan
    gaps, filled = np.flatnonzero(np.isnan(table)), covary.fill(table)
    assert_allclose(filled.values[gaps], 0.8 / 1.64 * (truth[gaps - 1] + truth[gaps + 1]), atol=0.1)
    assert np.mean((filled.upper - filled.values)[gaps]) == pytest.approx(
        1.96 / 1.64**0.5, rel=0.08
    )


def test_independent_rows_get_their_conditional_mean_in_any_order(rng):
    gaussian = covary.Gaussian(np.zeros(4), 4 + np.eye(4))
    truth = gaussian.sample(4000, seed=1)
    table, order = holes(rng, truth, 0.2), rng.permutation(4000)
    filled = covary.fill(table)
    assert not filled.accuracy.uses_time
    assert np.abs(filled.values - gaussian.impute(table))[filled.mask].mean() < 0.05
    assert_allclose(covary.fill(table[order]).values, filled.values[order], atol=1e-9)
    assert 0.93 < coverage(filled, truth) < 0.97


@pytest.mark.parametrize("shape", [(0.15, 1, False), (0.15, 24, False), (0.05, 6, True)])
def test_it_beats_both_simple_fills_and_knows_its_own_error(rng, shape):
    truth = sensors(rng, 6000, memory=0.7)
    table = holes(rng, truth, *shape)
    filled = covary.fill(table)
    error = rmse(filled.values, truth, table)
    assert error < rmse(lines(table), truth, table)
    assert error < rmse(covary.fit(table).impute(table), truth, table)
    assert 0.92 < coverage(filled, truth) < 0.98
    assert filled.accuracy.error == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize(
    ("name", "shape", "peer"),
    [
        ("pm", (0.15, 1, False), np.inf),
        ("pm", (0.15, 24, False), 0.28),
        ("pm", (0.05, 6, True), np.inf),
        ("house", (0.15, 1, False), np.inf),
        ("house", (0.15, 144, False), 0.55),
        ("house", (0.05, 6, True), np.inf),
    ],
)
def test_public_sensors(rng, data_dir, name, shape, peer):
    """`peer` is the error of a same-row fill, where that is better than interpolation."""
    if name == "pm":
        frame = pd.read_csv(data_dir / "beijing/pm25_wide.csv")[-8760:]
    else:
        frame = pd.read_csv(data_dir / "appliances_energy/energydata_complete_resaved.csv.gz")[
            :8064
        ]
    truth = frame.select_dtypes("number").to_numpy(float)
    table = holes(rng, truth, *shape)
    filled = covary.fill(table)
    assert rmse(filled.values, truth, table) < min(rmse(lines(table), truth, table), peer)
    assert 0.92 < coverage(filled, truth) < 0.98
    assert filled.lower[:, np.nanmin(table, axis=0) >= 0].min() >= 0


def test_units_and_column_order_do_not_matter(rng):
    table, scales = holes(rng, sensors(rng), 0.1, 3), np.array([1e-200, 1, -7, 1e200])
    plain, moved = covary.fill(table), covary.fill(((table - 3) * scales)[:, ::-1])
    assert_allclose(moved.values[:, ::-1] / scales + 3, plain.values, atol=1e-8)
    width = (moved.upper - moved.lower)[:, ::-1] / np.abs(scales)
    assert_allclose(width, plain.upper - plain.lower, atol=1e-7)


@pytest.mark.parametrize("memory", [0, 0.95])
def test_constants_duplicates_and_sums_are_filled_exactly(rng, memory):
    a, b, c = sensors(rng, dim=3, memory=memory).T
    truth = np.column_stack([a, 1.8 * a + 32, b, c, b + c, np.full(len(a), 0.1)])
    filled = covary.fill(holes(rng, truth))
    determined = filled.mask[:, :2].sum(axis=1) < 2, filled.mask[:, 2:5].sum(axis=1) < 2
    assert_allclose(filled.values[determined[0], :2], truth[determined[0], :2], atol=1e-4)
    assert_allclose(filled.values[determined[1], 2:5], truth[determined[1], 2:5], atol=1e-4)
    assert_array_equal([filled.lower[:, 5], filled.values[:, 5], filled.upper[:, 5]], 0.1)


def test_what_was_never_negative_is_not_filled_negative(rng):
    truth = sensors(rng)
    truth[:, 0] = truth[:, 0].clip(0)
    filled = covary.fill(holes(rng, truth, 0.1, 20))
    assert filled.lower[:, 0].min() == filled.values[:, 0].min() == 0
    assert filled.values[filled.mask[:, 1], 1].min() < 0


@pytest.mark.parametrize("glitch", [9999, -3e38])
def test_a_wild_reading_stays_and_spoils_no_fill(rng, glitch):
    table = holes(rng, sensors(rng))
    table[700], table[701, 0] = (glitch, np.nan, 1, 1), np.nan
    filled = covary.fill(table)
    assert filled.values[700, 0] == glitch
    table[700, 0] = np.nan
    assert_allclose(filled.values[filled.mask], covary.fill(table).values[filled.mask], atol=1e-6)


def test_a_wild_episode_is_believed(rng):
    table = holes(rng, sensors(rng, memory=0.99))
    table[700:712, 0] = 5000
    table[706, 0] = np.nan
    assert covary.fill(table).values[706, 0] == pytest.approx(5000, rel=0.02)


def test_intervals_widen_where_the_other_columns_show_drift(rng):
    truth = sensors(rng, 6000, 8, memory=0.5) + np.outer(np.arange(6000) / 1000, [1, -1] * 4)
    table = truth.copy()
    table[600:, 0] = np.nan
    assert coverage(covary.fill(table), truth) > 0.9


def test_intervals_widen_where_a_stopped_sensor_had_a_drift_of_its_own(rng):
    truth = sensors(rng, 6000, memory=0.5)
    truth[:, 0] += np.arange(6000) / 400
    table = truth.copy()
    table[3000:, 0] = np.nan
    assert coverage(covary.fill(table), truth) > 0.9


def test_stopped_random_walks_are_not_led_astray_by_unrelated_ones(rng):
    ours, held = [], []
    for _ in range(8):
        truth = rng.normal(size=(600, 12)).cumsum(axis=0)
        table = truth.copy()
        table[300:, 0] = np.nan
        ours.append(rmse(covary.fill(table).values, truth, table))
        held.append(rmse(lines(table), truth, table))
    assert np.mean(ours) < 1.2 * np.mean(held)  # Holding the last reading is the best possible.


def test_a_stopped_duplicate_is_filled_from_its_twin(rng):
    truth = sensors(rng)[:, [0, 0, 1, 2]]
    table = truth.copy()
    table[800:, 0] = np.nan
    assert_allclose(covary.fill(table).values, truth, atol=1e-3)


@pytest.mark.parametrize("convert", [timed, np.asarray])
def test_a_lone_column_follows_its_day_and_its_week_across_a_gap(rng, convert):
    day, minute = np.divmod(10 * np.arange(8 * 1008), 1440)
    at_work = (minute >= 480) & (minute < 1020) & (day % 7 < 5)
    truth = at_work[:, None] + 0.1 * rng.normal(size=(len(day), 1)) + 0.01 * day[:, None]
    table = holes(rng, truth, 0.15, 144)
    filled = covary.fill(convert(table))
    assert rmse(np.asarray(filled.values), truth, table) < 0.4  # 0.2 is noise; a line has 1.1.


def test_a_lone_column_with_a_slow_level_does_not_lose_to_interpolation(rng):
    level, noise = rng.normal(size=(2, 20_000, 1))
    truth = 0.05 * level.cumsum(axis=0) + lfilter([0.3], [1, -0.7], noise, axis=0)
    table = holes(rng, truth, 0.15, 100)
    assert rmse(covary.fill(table).values, truth, table) < rmse(lines(table), truth, table)


def test_fills_move_towards_the_line_only_where_it_did_better(rng):
    column, (pull, noise) = np.arange(9000) % 3, rng.normal(size=(2, 9000))
    zeros, runs = np.zeros(9000, int), np.ones(9000, bool)
    guesses = Guesses(0.0 * zeros, 1.0 + zeros, pull, column, zeros, zeros, zeros)
    truth = np.array([-1, 0.5, 2])[column] * pull + 0.1 * noise
    trial = Trial(guesses, np.arange(9000), truth, pull, runs, runs)
    fills, _ = Calibration.fit(trial, 3)[0].apply(guesses)
    assert_allclose(fills, np.array([0, 0.5, 1])[column] * pull, rtol=0.02)


@pytest.mark.parametrize("last", [600, 4800, 6400])
def test_a_sensor_that_stopped_early_is_learnt_from_the_rows_it_has(rng, last):
    truth = sensors(rng, 8000)
    table = truth.copy()
    table[last:, 0] = np.nan
    assert rmse(covary.fill(table).values, truth, table) < 0.6  # The best possible is 0.51.


@pytest.mark.parametrize(("dim", "every"), [(1, 2), (4, 2), (4, 6), (4, 12)])
def test_a_column_read_at_a_slower_rate(rng, dim, every):
    truth = sensors(rng, 3000, dim, memory=0.9)
    table = truth.copy()
    table[np.arange(3000) % every > 0, 0] = np.nan
    filled = covary.fill(table)
    assert rmse(filled.values, truth, table) < 1.05 * rmse(lines(table), truth, table)
    assert 0.92 < coverage(filled, truth) < 0.985


def test_a_sensor_that_a_sample_would_miss_is_looked_for(rng, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_CELLS", 0)
    truth = sensors(rng, 60_000, memory=0.5)
    table = truth.copy()
    table[:4000, 0] = table[5000:, 0] = np.nan
    assert rmse(covary.fill(table).values, truth, table) < 0.6


def test_a_fill_does_not_reach_across_a_break(rng):
    frame = timed(sensors(rng, memory=0.99))
    frame.index += pd.to_timedelta(30 * (np.arange(2000) >= 1000), "D")
    frame.iloc[:1000] += 15 - frame.iloc[998]
    frame.iloc[1000:] += -15 - frame.iloc[1001]
    frame.iloc[999:1001] = np.nan
    filled = covary.fill(frame).values
    assert_allclose(filled.iloc[999:1001], [[15] * 4, [-15] * 4], atol=2)


def test_shuffled_rows_are_filled_in_time_order_and_stay_where_they_were(rng, tmp_path):
    frame = timed(holes(rng, sensors(rng)))
    order = rng.permutation(len(frame))
    plain, shuffled = covary.fill(frame), covary.fill(frame.iloc[order])
    pd.testing.assert_frame_equal(shuffled.values, plain.values.iloc[order])
    pd.testing.assert_frame_equal(shuffled.upper, plain.upper.iloc[order])
    covary.fill(frame.iloc[order], out=tmp_path / "out.parquet")
    assert_allclose(pl.read_parquet(tmp_path / "out.parquet").drop("time"), shuffled.values)


def test_stations_stacked_below_each_other_are_not_mixed(rng):
    truth = np.vstack([sensors(rng, 1000) for _ in range(3)])
    table = holes(rng, truth)
    filled = covary.fill(pd.concat(map(timed, np.split(table, 3))))
    assert rmse(filled.values.to_numpy(), truth, table) < rmse(lines(table), truth, table)


def test_blocks_and_batches_do_not_show(rng, monkeypatch):
    table = holes(rng, holes(rng, sensors(rng, 3000), 0.1, 200))
    whole = covary.fill(table)
    monkeypatch.setattr(cutting, "_FEWEST_CELLS", 1)
    monkeypatch.setattr(filler, "sample_rows", lambda table: 0)
    parts = covary.fill(iter(np.split(table, [1, 700, 700, 1900])))
    assert_allclose(parts.values, whole.values, atol=1e-6)
    assert_allclose(parts.upper, whole.upper, atol=1e-6)


def test_a_gap_longer_than_any_block_is_filled_as_in_one_piece(rng, monkeypatch):
    table = sensors(rng, 9000, 3, memory=0.5) + 0.1 * rng.normal(size=(9000, 3)).cumsum(axis=0)
    table[2500:8000, 0] = np.nan
    whole = covary.fill(table)
    monkeypatch.setattr(cutting, "_FEWEST_CELLS", 1)
    monkeypatch.setattr(filler, "sample_rows", lambda table: 0)
    parts = covary.fill(table)
    assert_allclose(parts.values, whole.values, atol=1e-4)
    assert_allclose(parts.upper, whole.upper, atol=1e-4)


@pytest.mark.parametrize(("rows", "dim", "memory"), [(40, 400, 0), (300, 100, 0.95)])
def test_wide_tables(rng, rows, dim, memory):
    truth = sensors(rng, rows, dim, memory)
    table = holes(rng, truth, 0.05)
    filled = covary.fill(table)
    error, common = rmse(filled.values, truth, table), truth.mean(axis=1, keepdims=True)
    assert error < min(1.15 * rmse(common, truth, table), rmse(lines(table), truth, table))
    assert 0.92 < coverage(filled, truth) < 0.98


@pytest.mark.parametrize(("rows", "share", "length"), [(9, 0.9, 1), (20, 0.5, 10), (40, 0.5, 10)])
def test_short_series_that_are_mostly_gaps_do_not_explode(rng, rows, share, length):
    for _ in range(4):
        truth = np.column_stack([sensors(rng, rows, 8), np.arange(rows), np.sin(np.arange(rows))])
        table = holes(rng, truth, share, length)
        table[:2], table[:, 8] = truth[:2], truth[:, 8]
        assert np.abs(covary.fill(table).values).max() < 10 * np.abs(truth).max()


def test_a_switch_that_a_stopped_sensor_never_saw_move_does_not_throw_it_far(rng):
    truth = sensors(rng, 1500, 3)
    truth[:, 1] = np.arange(1500) > 1000
    table = holes(rng, truth, 0.3)
    table[900:, 0] = np.nan
    assert np.abs(covary.fill(table).values[:, 0]).max() < 1.5 * np.abs(truth[:, 0]).max()


def test_tiny_tables():
    assert covary.fill([1, np.nan, 3]).values[1] == pytest.approx(2)
    assert covary.fill([1, 2, np.nan, 4, 5, 6, 7, 8]).values[2] == pytest.approx(3, abs=0.25)
    assert "No cells could be hidden" in str(covary.fill([[1.0, 2.0]]))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_everything_but_the_gaps_comes_back_unchanged(rng, convert):
    level = holes(rng, sensors(rng, 300))[:, 0]
    ids = 2**60 + rng.integers(1 << 40, size=300)
    frame = convert({"note": ["=x"] * 300, "level": level, "id": ids, "on": ids % 2 == 0})
    filled = pickle.loads(pickle.dumps(covary.fill(frame)))
    for table in (filled.values, filled.lower, filled.upper):
        assert type(table) is type(frame) and list(table.columns) == list(frame.columns)
        assert all(table[name].equals(frame[name]) for name in ("note", "id", "on"))
        assert_array_equal(table["level"].to_numpy()[~np.isnan(level)], level[~np.isnan(level)])
    assert_array_equal(filled.mask[:, 0], np.isnan(level))
    assert np.isnan(frame["level"].to_numpy()).any() and not filled.mask.flags.writeable


def test_accuracy_needs_no_gaps_and_passes_over_an_empty_column(rng):
    accuracy = fill_accuracy(np.column_stack([sensors(rng), np.full(2000, np.nan)]))
    assert accuracy.error < accuracy.baseline_error
    assert_array_equal(accuracy.hidden > 0, [True] * 4 + [False])


@pytest.mark.parametrize(("cell", "words"), [(np.nan, "no values .* 'b'"), (np.inf, "'b' is inf")])
def test_unusable_columns_are_named(cell, words):
    with pytest.raises(DataError, match=words):
        covary.fill({"a": [1, 2, np.nan], "b": [cell] * 3})


def test_the_command_writes_the_table_and_lists_the_filled_cells(rng, tmp_path, capsys):
    frame = timed(holes(rng, sensors(rng, 500))).assign(note="north").rename_axis("time")
    frame.to_csv(source := tmp_path / "rooms.csv")
    assert run(["fill", str(source), "-o", str(tmp_path / "out.csv"), "--json"]) == 0
    printed, expected = json.loads(capsys.readouterr().out), covary.fill(frame)
    written = pd.read_csv(tmp_path / "out.csv", index_col="time", parse_dates=True)
    pd.testing.assert_frame_equal(written, expected.values, check_freq=False)
    cells = pd.read_csv(tmp_path / "out.cells.csv")
    rows, columns = np.nonzero(expected.mask)
    assert list(zip(cells.row, cells.column, strict=True)) == list(
        zip(rows, frame.columns[columns], strict=True)
    )
    assert_allclose(cells.lower, expected.lower.drop(columns="note").to_numpy()[expected.mask])
    assert printed["filled"] == len(cells)
    assert printed["error"] == pytest.approx(expected.accuracy.error)

    assert run(["fill", str(source), "-o", str(tmp_path / "out.parquet")]) == 0
    assert "linear interpolation" in capsys.readouterr().out
    assert run(["fill", str(source), "-o", "-"]) == 0
    assert capsys.readouterr().out == (tmp_path / "out.csv").read_text()
    assert run(["fill", str(source), "-o", str(source)]) == 2
    assert run(["fill", str(source), "-o", str(tmp_path / "bad.format")]) == 2
    assert not list(tmp_path.glob("*bad*"))
