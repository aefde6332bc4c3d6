"""Cutting a stream of rows into blocks, which may overlap."""

from collections.abc import Iterable, Iterator

from covary.tables.batches import Block
from covary.threads import even_slices

_FEWEST_CELLS = 1 << 17
_QUICK_CELLS = 1 << 18
_USUAL_CELLS = 1 << 20
_MOST_CELLS = 1 << 23


def block_rows(rows: int | None, dim: int) -> int:
    """Enough blocks to share among threads, each big enough to outweigh a d x d result."""
    if rows is None:
        cells = max(_USUAL_CELLS, 10 * dim * dim)
    else:
        cells = max(min(rows * dim // 16, _USUAL_CELLS), _QUICK_CELLS, 10 * dim * dim)
        cells = min(cells, max((rows + 1) // 2 * dim, _FEWEST_CELLS))  # Two, if worth a thread.
    return max(min(cells, _MOST_CELLS) // max(dim, 1), 1)


def cut(
    wholes: Iterable[Block], size: int, overlap: tuple[int, int], rows: int | None
) -> Iterator[Block]:
    """Blocks of at most `size` own rows. Rows are copied only where overlap joins two wholes."""
    before, after = overlap
    held: Block | None = None
    for whole in wholes:
        joined = whole
        if held is not None and held.cells.rows:
            joined = held.followed_by(whole.between(0, min(before + after, whole.cells.rows)))
            if whole.cells.rows > before + after:  # Past the seam, it is read in place.
                yield from evenly(
                    joined, joined.own.start, joined.cells.rows - after, size, overlap
                )
                joined = whole.between(before, whole.cells.rows, overlap)
        first, end = joined.own.start, joined.cells.rows
        last = joined.start + end - first == rows
        ready = end if last else max(end - after, first)
        yield from evenly(joined, first, ready, size, overlap)
        held = joined.between(ready, end, (before, 0))
    if held is not None and (held.own.stop > held.own.start or held.start == 0):
        yield held


def evenly(
    block: Block, first: int, end: int, size: int, overlap: tuple[int, int]
) -> Iterator[Block]:
    for part in even_slices(end - first, size):
        yield block.between(first + part.start, first + part.stop, overlap)
