"""Makes a lazy import picklable, as whatever it imports.

Dask and joblib pickle a closure or a class method together with the globals that it names.
One of those may be a lazy import that has not been used yet.
"""

import copyreg
from operator import getitem
from types import LazyImportType
from typing import Any


def _reduce(pending: LazyImportType) -> tuple[Any, ...]:
    return getitem, ([pending.resolve()], 0)


copyreg.dispatch_table.setdefault(LazyImportType, _reduce)
