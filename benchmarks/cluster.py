"""Fits of a Dask array that is already in the memory of two worker processes."""

import atexit
from functools import cache

import numpy as np

import covary
from benchmarks.race import Contest, race, scaled_error

CHUNK_CELLS = 1 << 22


@cache
def client():
    from distributed import Client

    started = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(started.close)
    return started


def persisted(rows, dim):
    import dask.array as da
    from distributed import wait

    noise = da.random.default_rng(0).standard_normal((rows, dim), chunks=(CHUNK_CELLS // dim, dim))
    table = client().persist(noise * 0.9 ** np.arange(dim).clip(max=30) + noise[:, :1] + 3)
    wait(table)
    return table


@race("Dask fit 8M x 8", 2, rows=8_000_000, dim=8)
@race("Dask fit 2M x 32", 2, rows=2_000_000, dim=32)
@race("Dask fit 500k x 128", 2, rows=500_000, dim=128)
def fit(rows, dim):
    import dask.array as da

    table = persisted(rows, dim)
    peers = {"dask.array.cov": lambda: da.cov(table, rowvar=False).compute()}
    return Contest(lambda: covary.fit(table, ddof=1).cov, peers)


@race("Dask PCA 2M x 32, k = 5", 2, rows=2_000_000, dim=32)
def pca(rows, dim):
    table = persisted(rows, dim)

    def dask_ml(solver):
        from dask_ml.decomposition import PCA

        return PCA(5, svd_solver=solver, random_state=0).fit(table).explained_variance_

    peers = {
        "dask-ml": lambda: dask_ml("full"),
        "dask-ml randomized": lambda: dask_ml("randomized"),
    }
    return Contest(lambda: covary.pca(table, 5).variances, peers, scaled_error, 1e-6)
