"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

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


def kernel(function: F) -> F:
    """Compile on first use, and keep the machine code on disk for later runs."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return cast(F, numba.njit(**_OPTIONS)(function))


def helper(function: F) -> F:
    """A part of a kernel. Python cannot call it, which makes it quicker to compile."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """A helper that is copied into its callers, so that a loop over it can be vectorised."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
