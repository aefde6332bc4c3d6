"""On a first run, a second process compiles the report's last kernels, and this one the first.

Numba compiles on one core at a time, and the two processes meet in its cache on disk.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

lazy import numpy as np

from covary.cli.waiting import on_first_compile
from covary.threads import thread_count
lazy from covary.estimate.fit import fit
lazy from covary.sensors.fill import fill_accuracy


@contextmanager
def compiling_ahead() -> Iterator[None]:
    with ExitStack() as stack:

        def start() -> None:
            # -P keeps the working folder off the import path, as it is for the command itself.
            command, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
            stack.callback(process.wait)
            stack.callback(process.kill)

        if thread_count() > 1:
            stack.enter_context(on_first_compile(start))
        yield


def _use_the_kernels() -> None:
    walks = np.random.default_rng(0).normal(size=(4_000, 9)).cumsum(axis=0)
    fit(walks)
    walks[::9, 0] = np.nan
    fit(walks)
    fill_accuracy(walks)


if __name__ == "__main__":
    _use_the_kernels()
