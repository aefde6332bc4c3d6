import multiprocessing.forkserver
import os
import signal
from itertools import count

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy.signal import lfilter

import covary
from covary import bayes
from covary.cli import run
from covary.errors import DataError
from covary.sensors.fill import filler
from covary.tables import as_table
from covary.tables.distributed import DaskTable

UNEVEN = (0, 700, 1, 0, 2, 297, 500, 0)
SLOW_IMPORTS = [
    "covary.bayes",
    "covary.decomposition",
    "covary.sensors.fill",
    "covary.tables.distributed",
    "dask.dataframe",
    "numba.np.arraymath",
]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Workers are forked from a server that has made the slow imports once.
    multiprocessing.set_forkserver_preload(SLOW_IMPORTS)
    multiprocessing.forkserver.ensure_running()
    settings = {"scheduler.work-stealing": False, "worker.multiprocessing-method": "forkserver"}
    with (
        dask.config.set({f"distributed.{name}": value for name, value in settings.items()}),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture
def values(rng):
    values = lfilter([1], [1, -0.9], rng.normal(size=(1500, 4)) + rng.normal(size=(1500, 1)), 0)
    values[rng.random(values.shape) < 0.05] = np.nan
    values[690:710, 1] = np.nan  # Across four partitions.
    return values


@pytest.fixture
def frame(values):
    times = pd.date_range("2024-01-01", periods=len(values), freq="h", name="time")
    return pd.DataFrame(values, times, list("abcd")).assign(site="north")


def uneven(values):
    return da.from_array(values, (UNEVEN, (3, 1)))


def test_fits_equal_the_local_ones(client, values, rng):
    weights, complete = rng.random(len(values)), np.nan_to_num(values)
    for table, answer in [
        (complete, lambda data: covary.fit(data, weights=weights).cov),
        (values, lambda data: covary.fit(data).cov),
        (complete, lambda data: covary.fit(data, robust=True).cov),
        (complete, lambda data: covary.pca(data, 2).components),
        (complete, lambda data: covary.regress(data, 0).mean),
    ]:
        assert_allclose(answer(uneven(table)), answer(table), rtol=1e-9)


def test_bayesian_models_equal_the_local_ones(client, values):
    rows, labels = np.nan_to_num(values), (values[:, 0] > 0).astype(int)
    known_spread = bayes.GaussianMean(covary.Gaussian.isotropic(np.zeros(4), 10), cov=2)
    unknown_spread = bayes.NormalInverseWishart(np.zeros(4), np.eye(4), strength=0.1, dof=6)
    for prior, data, parts in [
        (bayes.Beta(1, 1), labels, da.from_array(labels, (UNEVEN,))),
        (bayes.Dirichlet(1, [0, 1]), labels, da.from_array(labels, (UNEVEN,))),
        (known_spread, values, uneven(values)),
        (unknown_spread, rows, uneven(rows)),
    ]:
        assert_allclose(prior.update(parts).mean, prior.update(data).mean)
        assert prior.log_evidence(parts) == pytest.approx(prior.log_evidence(data))
    local, remote = (bayes.Classifier.fit(data, labels) for data in (rows, uneven(rows)))
    assert_array_equal(remote.predict(uneven(rows)), local.predict(rows))
    student = unknown_spread.update(rows).predictive
    assert_allclose(student.logpdf(uneven(values)), student.logpdf(values))


def test_a_check_runs_on_the_workers_and_crosses_the_edges_of_partitions(client, values):
    monitor = covary.Monitor.fit(uneven(values))
    assert monitor.lags and monitor.limit == pytest.approx(covary.Monitor.fit(values).limit)
    values[695:720, 0] += 20
    values[900:1100, 2] = 1
    start = monitor.check(values[:50])
    local, remote = (monitor.check(data, after=start) for data in (values, uneven(values)))
    assert isinstance(remote.score, da.Array) and isinstance(remote.alarm, da.Array)
    assert_allclose(remote.score, local.score)
    assert local.event_list and local.finding_list and repr(remote) == repr(local)
    assert_frame_equal(remote.events, local.events)
    assert_frame_equal(remote.findings, local.findings)


def test_a_fill_crosses_the_edges_of_partitions(client, values, monkeypatch, tmp_path):
    local = covary.fill(values)
    monkeypatch.setattr(filler, "sample_rows", lambda table: 0)  # The workers must fill.
    remote = covary.fill(uneven(values))
    for name in ("values", "lower", "mask"):
        assert isinstance(getattr(remote, name), da.Array)
        assert_allclose(getattr(remote, name).compute(), getattr(local, name), atol=1e-9)
    covary.fill(uneven(values), out=tmp_path / "filled.npy")
    assert_allclose(np.load(tmp_path / "filled.npy"), local.values, atol=1e-9)


def test_frames_come_back_lazy_with_their_index_and_labels(client, frame):
    parts = dd.from_pandas(frame, npartitions=5)
    parts = parts.map_partitions(lambda part: part[abs(part.index.day_of_year - 22) > 10])
    frame = parts.compute()
    assert 0 in parts.map_partitions(len).compute().tolist()
    gaussian, pca = covary.fit(frame), covary.pca(frame, 2)
    for answer in (gaussian.impute, pca.scores, lambda data: covary.fill(data).values):
        lazy = answer(parts)
        assert lazy.divisions == parts.divisions
        pd.testing.assert_frame_equal(lazy.compute(), answer(frame))


def test_per_row_results_wait_and_only_summaries_leave_the_workers(client):
    def sent():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    rows = da.random.default_rng(0).normal(size=(400_000, 4), chunks=(20_000, 4))
    before = sent()
    gaussian = covary.fit(rows)
    assert sent() - before < rows.blocks[0].nbytes / 10
    tasks = client.cluster.scheduler.n_tasks
    scores = gaussian.logpdf(rows)
    assert client.cluster.scheduler.n_tasks == tasks and scores.shape == (400_000,)
    assert_allclose(scores[:9].compute(), gaussian.logpdf(rows[:9].compute()))


def test_large_weights_reach_the_workers(client, rng):
    values, weights = rng.normal(size=(2, 50_000))
    fitted = covary.fit(da.from_array(values, 20_000), weights=weights**2)
    assert fitted.mean == pytest.approx(np.average(values, weights=weights**2))


def test_the_commands_take_a_scheduler(cluster, frame, tmp_path, capsys):
    frame.to_csv(path := tmp_path / "rooms.csv")
    remote = ["--scheduler", cluster.scheduler_address]
    tasks = cluster.scheduler.n_tasks
    assert run(["fill", str(path), "-o", str(tmp_path / "out.parquet"), *remote]) == 0
    assert cluster.scheduler.n_tasks > tasks
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert_allclose(written[list("abcd")], covary.fill(frame).values[list("abcd")])
    assert set(written["site"]) == {"north"}


@pytest.fixture
def killed(client, monkeypatch):
    """The fullest worker is killed before the fourth pass over rows that workers keep."""
    reduce, passes, victims = DaskTable.reduce, count(1), []

    def reduce_after_killing(table, *arguments, **options):
        if not table.lazy and next(passes) == 4:  # EM's steps pass over a table of their own.
            holder = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
            victims.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(victims[0], signal.SIGKILL)
        return reduce(table, *arguments, **options)

    monkeypatch.setattr(DaskTable, "reduce", reduce_after_killing)
    return victims


def test_a_worker_killed_during_em_changes_nothing(killed, values):
    survived = covary.fit(uneven(values))
    assert len(killed) == 1
    assert_array_equal(survived.cov, covary.fit(uneven(values)).cov)


def test_a_command_sends_its_rows_again_when_their_worker_dies(killed, cluster, frame, tmp_path):
    frame.to_csv(path := tmp_path / "rooms.csv")
    model = tmp_path / "model"
    assert run(["fit", str(path), "-o", str(model), "--scheduler", cluster.scheduler_address]) == 0
    assert len(killed) == 1
    assert_allclose(covary.load(model).cov, covary.fit(frame).cov)


def test_columns_without_gaps_keep_their_types(frame):
    frame = frame.assign(serial=2**60 + np.arange(1500) ** 3, on=frame["a"] > 0)
    for parts in (dd.from_pandas(frame, npartitions=2), [frame[:700], frame[700:]]):
        (filled,) = dask.compute(covary.fill(parts).values)
        pd.testing.assert_frame_equal(filled[["serial", "on"]], frame[["serial", "on"]])


@pytest.mark.parametrize("overlap", [(0, 0), (2, 0), (1, 3), (800, 400)])
def test_every_block_has_its_place_and_its_overlap(overlap):
    def rows_of(block):
        return block.start, block.own, block.values[:, 0].tolist()

    table, own = as_table(da.from_array(np.arange(1500.0), (UNEVEN,))), []
    for start, part, rows in table.map(rows_of, overlap):
        stop = start + part.stop - part.start
        assert rows == list(range(max(start - overlap[0], 0), min(stop + overlap[1], 1500)))
        own += rows[part]
    assert own == list(range(1500))


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_local_schedulers_unknown_lengths_and_single_columns(values, frame, scheduler):
    rows = uneven(values)
    with dask.config.set(scheduler=scheduler):
        assert_allclose(
            covary.fit(rows[rows[:, 0] > 0]).cov, covary.fit(values[values[:, 0] > 0]).cov
        )
        column = covary.fit(dd.from_pandas(frame, npartitions=3)["b"])
        assert column.columns == ("b",) and column.mean == pytest.approx(frame["b"].mean())
        series = dd.from_pandas(frame, npartitions=3)["b"]
        assert_allclose(column.logpdf(series), column.logpdf(frame["b"]))
        assert_allclose(covary.fill(rows[:, 1]).values, covary.fill(values[:, 1]).values)
        gaussian = covary.fit(values)
        assert gaussian.logpdf(rows[5]) == gaussian.logpdf(values[5])


def test_errors_name_the_row_in_the_whole_table(values):
    values[1200, 2] = np.inf
    with pytest.raises(DataError, match="row 1200"):
        covary.fit(uneven(values))
    with pytest.raises(DataError, match="empty"):
        covary.fit(uneven(values)[:0])
