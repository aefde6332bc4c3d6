"""Time each whole command, and take its peak resident memory. Needs Linux or macOS.

The table has a time and 20 serially dependent columns, with 1% of the cells missing at random. It
is written to a temporary folder: 160 MB of Parquet and 200 MB of CSV for each million rows.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter

DIM, GAP_SHARE, BATCH_ROWS, WARM_UP_ROWS = 20, 0.01, 250_000, 20_000
FORMATS = ("parquet", "csv")
COMMANDS = {
    "fit": "fit table.{format} -o gaussian",
    "pca": "pca table.{format} -k 5",
    "graph": "graph table.{format}",
    "regress": "regress table.{format} --target s0",
    "monitor": "monitor table.{format} -o monitor",
    "check": "check monitor table.{format}",
    "fill": "fill table.{format} -o filled.{format}",
    "report": "report table.{format} -o report.html",
    "sample": "sample gaussian -n {rows} -o sample.{format}",
    "show": "show gaussian",
    "whatif": "whatif gaussian --given s0=1",
    "image compress": "image compress picture.png picture.covary",
    "image restore": "image restore picture.covary restored.png",
    "demo": "demo -o demo.html",
    "--help": "--help",
}
NEEDS = {"check": "monitor", "image restore": "image compress"}
NEEDS |= dict.fromkeys(("sample", "show", "whatif"), "fit")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("rows", nargs="+", type=float, help="sizes of the table, such as 1e6 1e7")
    parser.add_argument("--commands", default="", help="run only commands with this pattern")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--warm", action="store_true", help="the kernels are already compiled")
    options = parser.parse_args()
    names = [name for name in COMMANDS if re.search(options.commands, name)]
    tables = [(int(rows), kind) for rows in options.rows for kind in options.formats]
    if not options.warm:
        _measure_all(names, WARM_UP_ROWS, FORMATS[0])

    on_tables = [name for name in names if "{format}" in COMMANDS[name]]
    columns = [_measure_all(on_tables, *table) for table in tables]
    _print_table([f"{rows:,} rows, {kind}" for rows, kind in tables], on_tables, columns)
    others = [name for name in names if name not in on_tables]
    _print_table(["Time and memory"], others, [_measure_all(others, WARM_UP_ROWS, FORMATS[0])])


def _print_table(headings: list[str], names: list[str], columns: list[dict[str, str]]) -> None:
    if names:
        print(f"\n| Command | {' | '.join(headings)} |\n|{'---|' * (1 + len(headings))}")
    for name in names:
        print(f"| `{name}` | {' | '.join(column[name] for column in columns)} |", flush=True)


def _measure_all(names: list[str], rows: int, kind: str) -> dict[str, str]:
    """Run these commands, and those that make their models, on one table."""
    if not names:
        return {}
    wanted = {*names, *map(NEEDS.get, names)}
    with tempfile.TemporaryDirectory() as folder:
        # A command's peak starts from that of its parent, which must therefore stay small.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(_write_inputs, Path(folder), rows, kind).result()
        return {
            name: _measure(line.format(format=kind, rows=rows).split(), folder)
            for name, line in COMMANDS.items()
            if name in wanted
        }


def _measure(arguments: list[str], folder: str) -> str:
    command, start = [sys.executable, "-m", "covary", *arguments], perf_counter()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        notes = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 1):  # `check` gives 1 if it finds anything.
        print(f"covary {' '.join(arguments)}: {notes}", file=sys.stderr)
        return "fails"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{seconds:.1f} s, {peak / 1e9:.2f} GB"


def _write_inputs(folder: Path, rows: int, kind: str) -> None:
    import numpy as np
    from PIL import Image

    from covary.tables.files import write

    write(_batches(rows), folder / f"table.{kind}")
    waves = np.random.default_rng(0).normal(size=(1000, 1500, 3)).cumsum(axis=0).cumsum(axis=1)
    Image.fromarray((128 + 127 * np.sin(waves / 300)).astype(np.uint8)).save(folder / "picture.png")


def _batches(rows: int):
    import numpy as np
    import polars as pl
    from scipy.signal import lfilter

    rng, state = np.random.default_rng(0), np.zeros((1, DIM))
    for start in range(0, rows, BATCH_ROWS):
        count = min(BATCH_ROWS, rows - start)
        shocks = rng.normal(size=(count, DIM)) + rng.normal(size=(count, 1))
        values, state = lfilter([1], [1, -0.9], shocks, axis=0, zi=state)
        values[rng.random(values.shape) < GAP_SHARE] = np.nan
        times = np.datetime64("2000-01-01", "ms") + 1000 * np.arange(start, start + count)
        columns = {f"s{j}": values[:, j].round(6) for j in range(DIM)}
        yield pl.DataFrame({"time": times} | columns, nan_to_null=True)


if __name__ == "__main__":
    main()
