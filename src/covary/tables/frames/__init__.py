"""Data frames as batches. Each library has a module, which is imported when its frame is met."""

from typing import Any

from covary.errors import DataError
from covary.tables.frames.base import FrameBatch
lazy from covary.tables.frames.arrow import ArrowBatch
lazy from covary.tables.frames.pandas import PandasBatch
lazy from covary.tables.frames.polars import PolarsBatch


def frame_batch(frame: Any, flat: bool = False) -> FrameBatch:
    if hasattr(type(frame), "iloc"):
        return PandasBatch(frame, flat)
    if hasattr(type(frame), "column_names"):
        return ArrowBatch(frame)
    if hasattr(type(frame), "__arrow_c_stream__"):
        return PolarsBatch(frame, flat)
    raise DataError(
        f"cannot read a {type(frame).__name__}; convert it to a pandas, Polars or Arrow table"
    )
