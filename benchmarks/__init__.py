"""Races between covary and its peers. Run `python -m benchmarks --help`."""

import os

# These slow the peers down, and OpenBLAS reads them once, when NumPy is first imported.
for _setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_setting, None)
