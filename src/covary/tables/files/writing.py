"""Write batches to a file."""

from collections.abc import Iterable

import polars as pl

from covary.atomic import replacing
from covary.typing import FilePath


def write(frames: Iterable[pl.DataFrame], path: FilePath) -> None:
    with replacing(path) as scratch:
        frame = pl.concat(frames)
        (frame.write_parquet if scratch.suffix == ".parquet" else frame.write_csv)(scratch)
