"""The thread pool that block functions run on."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import chain, islice
from typing import Any

lazy from threadpoolctl import ThreadpoolController

from covary.errors import ParameterError

_worker = threading.local()


def thread_count() -> int:
    """`COVARY_THREADS`, or else the number of cores that this process may use."""
    if setting := os.environ.get("COVARY_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ParameterError(f"COVARY_THREADS is {setting!r}; set it to 1 or more")
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on the pool. Results keep their order, and only a few items are held at a time."""
    rest = iter(items)
    head = list(islice(rest, 2))
    items = chain(head, rest)
    # A worker that waited for other workers could deadlock the pool.
    if len(head) < 2 or hasattr(_worker, "active"):
        yield from map(function, items)
        return
    count = thread_count()
    pending: deque[Future[R]] = deque()
    with single_threaded_blas():
        try:
            for item in items:
                pending.append(_pool(count).submit(function, item))
                if len(pending) > 3 * count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def even_slices(length: int, most: int) -> list[slice]:
    """range(length) in nearly equal parts of at most `most`, to be shared among threads."""
    count = -(-length // most)
    if 1 < count < length:
        count += count % 2  # An odd part out would leave a thread idle.
    return [slice(length * part // count, length * (part + 1) // count) for part in range(count)]


@cache
def _pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, "covary", lambda: setattr(_worker, "active", True))


class _BlasLimit:
    """BLAS's thread limit is process-wide: the first caller sets it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Any = None


_blas = _BlasLimit()


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, seen only once loaded)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from competing with the pool, or from waking threads for small matrices."""
    with _blas.lock:
        if not _blas.holders:
            _blas.limiter = _blas_libraries().limit(limits=1)
        _blas.holders += 1
    try:
        yield
    finally:
        with _blas.lock:
            _blas.holders -= 1
            if not _blas.holders:
                _blas.limiter.restore_original_limits()


def blas_for(dim: int) -> AbstractContextManager[None]:
    """The BLAS threads that suit d x d matrices.

    NumPy and SciPy each have their own, which spin against each other when work is short. The
    smallest matrices never wake them; LAPACK's eigensolver does from 26 rows on.
    """
    return single_threaded_blas() if 24 < dim <= 1000 else nullcontext()


def _after_fork() -> None:
    """A forked child inherits none of the threads that the pool or the lock refer to."""
    _pool.cache_clear()
    _blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
