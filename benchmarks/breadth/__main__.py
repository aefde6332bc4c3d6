"""Time public calls beside their peers and through each way in, and print a Markdown table."""

import argparse
import pkgutil
import re
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter, sleep
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from benchmarks.breadth import ENTRIES, Entry
from benchmarks.race import print_row, readable_time

SAMPLE_SECONDS = 0.004
BUDGET_SECONDS = 0.06
# Idle BLAS threads spin for about this long, and would slow the next contestant.
PAUSE_SECONDS = 0.12


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.breadth", description=__doc__)
    parser.add_argument("names", nargs="*", help="an area, or a pattern in a row's title")
    parser.add_argument("--array", action="store_true", help="skip the other ways in")
    parser.add_argument("--no-peers", action="store_true", help="skip the peers")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    headings = ("Call", "covary", "Fastest peer", "Ratio", "Other ways in, over the array")
    print_row(*headings)
    print_row(*["---"] * len(headings))
    for entry in _select(options.names):
        _measure(entry, other_ways=not options.array, peers=not options.no_peers)


def _select(names: list[str]) -> list[Entry]:
    areas = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])}
    areas.remove("__main__")
    for area in sorted(areas & set(names) or areas):
        import_module(f"benchmarks.breadth.{area}")
    pattern = "|".join(name for name in names if name not in areas)
    return [entry for entry in ENTRIES if re.search(pattern, entry.title, re.IGNORECASE)]


def _measure(entry: Entry, *, other_ways: bool, peers: bool) -> None:
    table = entry.table()
    case = entry.prepare(table)
    sleep(PAUSE_SECONDS)
    ours = _best(partial(case.ours, table))
    ways = _containers(table) if other_ways and case.takes_table else {}
    costs = {way: _best(partial(case.ours, data)) / ours for way, data in ways.items()}
    rivals = {name: _best(call) for name, call in case.peers.items() if peers}
    fastest = min(rivals, key=rivals.get, default=None)
    print_row(
        entry.title,
        readable_time(ours),
        f"{fastest} {readable_time(rivals[fastest])}" if fastest else "",
        f"{rivals[fastest] / ours:.2f}x" if fastest else "",
        ", ".join(f"{way} {cost:.1f}" for way, cost in costs.items()),
    )


def _containers(table: np.ndarray) -> dict[str, Any]:
    """The same numbers in each container. Frames name their columns "0", "1" and so on."""
    columns = {str(j): np.ascontiguousarray(column) for j, column in enumerate(table.T)}
    return {
        "Fortran": np.asfortranarray(table),
        "float32": table.astype(np.float32),
        "pandas": pd.DataFrame(columns),
        "Polars": pl.DataFrame(columns, nan_to_null=True),
        "Arrow": pa.table({name: pa.array(v, from_pandas=True) for name, v in columns.items()}),
    }


def _best(call: Callable[[], Any]) -> float:
    """The best time of at least two runs. The first may pay for imports and compiling."""
    call()
    start = perf_counter()
    best = timeit.timeit(call, number=1)
    while perf_counter() - start < BUDGET_SECONDS:
        loops = max(1, int(SAMPLE_SECONDS / best))
        best = min(best, timeit.timeit(call, number=loops) / loops)
    return best


if __name__ == "__main__":
    main()
