"""Put a file's own cells back where its numbers have not changed.

So 02100, 1.50, TRUE and a 19-digit serial number go out as they came in.
"""

from collections.abc import Iterable, Iterator

import polars as pl

from covary.tables.files.data_file import DataFile
from covary.tables.files.numbers import as_text


def with_own_spelling(frames: Iterable[pl.DataFrame], like: DataFile) -> Iterator[pl.DataFrame]:
    """The rows of a text file, with its numeric columns as text. New numbers follow its style."""
    decimal = like.source.decimal or "."

    def spelt(frame: pl.DataFrame, numbers: pl.Series, cells: pl.Series) -> pl.Expr:
        name = numbers.name
        is_same = pl.col(name) == pl.lit(numbers)
        # Only the changed numbers need spelling.
        changed = pl.when(~is_same.fill_null(False)).then(pl.col(name).fill_nan(None))
        fresh = as_text(changed, frame[name].dtype).str.replace(".", decimal, literal=True)
        fresh += like.plan.numeric[name].unit
        return pl.when(is_same).then(pl.lit(cells)).otherwise(fresh).alias(name)

    for frame, numbers, cells in _with_originals(frames, like, list(like.gaps)):
        yield frame.with_columns(spelt(frame, each, cells[each.name]) for each in numbers)


def with_own_types(frames: Iterable[pl.DataFrame], like: DataFile) -> Iterator[pl.DataFrame]:
    """The rows of a binary file, whose untouched columns stay integers, flags or decimals."""
    types = like.source.parts[0].types
    names = [name for name, gaps in like.gaps.items() if not gaps and types[name] != pl.Float64]
    if not names:
        yield from frames
        return
    for frame, numbers, cells in _with_originals(frames, like, names):
        yield frame.with_columns(cells[name] for name in names if frame[name].equals(numbers[name]))


def _with_originals(
    frames: Iterable[pl.DataFrame], like: DataFile, names: list[str]
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]]:
    """The frames cut as the file's parts are, with these columns as numbers and as cells."""
    rest, held = iter(frames), pl.DataFrame()
    for numbers, cells in like.originals(names, names):
        while len(held) < len(numbers):
            more = next(rest)
            held = pl.concat([held, more], how="vertical_relaxed") if len(held) else more
        yield held[: len(numbers)], numbers, cells
        held = held[len(numbers) :]
