"""How every kernel is compiled."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

# Full fastmath would assume that there is no NaN, and NaN is how a gap is stored.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

signed = cast(Callable[[Any], int], np.int64)
"""For addresses, and for constants: Numba would compile a callee again for each literal."""
unsigned = cast(Callable[[Any], int], np.uint64)
"""For indices, which then need no check for being negative."""


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and keep the machine code on disk for later runs."""
    # Numba's cache notices changes to a kernel's own file, but not to the files that it calls into.
    # So that an upgrade cannot leave stale code running, those go into the name that it is kept by.
    function.__qualname__ += "_" + _digest(function.__module__.rpartition(".")[2])
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return cast(F, numba.njit(**_OPTIONS)(function))


def helper[F: Callable[..., Any]](function: F) -> F:
    """A part of a kernel. Python cannot call it, which makes it quicker to compile."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A helper that is copied into its callers, so that a loop over it can be vectorised."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@cache
def _digest(module: str) -> str:
    """Of a module of this package, and of all those that it imports from here."""
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    imported = re.findall(rb"^from covary\.kernels(?:\.| import )(\w+)", source, re.MULTILINE)
    digests = "".join(_digest(name.decode()) for name in imported)
    return f"{zlib.crc32(source + digests.encode()):08x}"
