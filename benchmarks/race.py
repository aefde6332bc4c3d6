"""What a race is, and how it is timed."""

import os
import timeit
import tracemalloc
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import numpy as np

from benchmarks.rscript import R

PAUSE_SECONDS = 0.25  # Long enough for the last contestant's BLAS threads to stop spinning.
SLOW_SECONDS = 1.5
SAMPLE_SECONDS = 0.02


def scaled_error(ours: Any, theirs: Any) -> float:
    """The largest difference, relative to the largest entry."""
    return float(np.max(np.abs(np.asarray(ours) - theirs)) / np.max(np.abs(theirs)))


@dataclass(frozen=True)
class Contest:
    """Calls that take no arguments. Only they are timed; `error(ours, theirs)` is not.

    A peer is absent if it raises ImportError or FileNotFoundError, so import inside the call.
    """

    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any] | R]
    error: Callable[[Any, Any], float] = scaled_error
    tolerance: float = 1e-9


@dataclass(frozen=True)
class Race:
    area: str
    title: str
    target: float
    prepare: Callable[[], Contest]


@dataclass(frozen=True)
class Timing:
    seconds: float
    answer: Any


RACES: list[Race] = []


def race(title: str, target: float, **arguments: Any) -> Callable[[Any], Any]:
    """Register `function(**arguments) -> Contest`. The target is the fastest peer's time over ours.

    Stack the decorator for several shapes.
    """

    def register(function: Any) -> Any:
        entry = Race(
            function.__module__.split(".")[-1], title, target, partial(function, **arguments)
        )
        # Stacked decorators run from the bottom up; keep the order in which they are written.
        twins = [i for i, other in enumerate(RACES) if other.prepare.func is function]
        RACES.insert(twins[0] if twins else len(RACES), entry)
        return function

    return register


def best_time(call: Callable[[], Any] | R, repeats: int, *, warm_up: bool = False) -> Timing:
    """The best of a few runs. A slow call runs once, and a very quick one in a loop."""
    sleep(PAUSE_SECONDS)
    if isinstance(call, R):
        return Timing(*call.run(repeats, SLOW_SECONDS))
    with warnings.catch_warnings(action="ignore"):
        if warm_up:
            call()
        start = perf_counter()
        answer = call()
        seconds = perf_counter() - start
        for repeat in range(repeats):
            # The first call may have paid for imports, so only a very slow one stands alone.
            if seconds > (SLOW_SECONDS if repeat else 5 * SLOW_SECONDS):
                break
            loops = max(1, int(SAMPLE_SECONDS / seconds))
            seconds = min(seconds, timeit.timeit(call, number=loops) / loops)
    return Timing(seconds, answer)


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most that Python, NumPy and Numba hold at once during the call, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def readable_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1}f} {unit}"


def public_data(name: str) -> Path:
    """A file of the public data sets. Without it, the race is reported as skipped."""
    default = Path(__file__).parents[2] / "shared" / "data"
    path = Path(os.environ.get("COVARY_DATA", default)) / name
    if not path.exists():
        raise FileNotFoundError(f"no {name}; set COVARY_DATA to the folder of public data")
    return path


def correlated_rows(rows: int, dim: int) -> np.ndarray:
    """A seeded table with a full, well-conditioned covariance and a mean away from zero."""
    rng = np.random.default_rng(0)
    mixing = np.eye(dim) + rng.standard_normal((dim, dim)) / (2 * np.sqrt(dim))
    table = rng.standard_normal((rows, dim)) @ mixing
    table += rng.uniform(-3, 3, dim)
    return table
