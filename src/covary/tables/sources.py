"""Where batches come from. Every source can be read any number of times."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

from covary.errors import ColumnError, DataError, listed
from covary.tables.batches import Batch, Schema
from covary.tables.frames import frame_batch
from covary.typing import Name

_SPOOL_MEMORY_BYTES = 128 << 20


@dataclass(frozen=True)
class Source:
    """`batches(columns)` may leave out the columns that are not asked for; None asks for all."""

    schema: Schema
    batches: Callable[[Sequence[Name] | None], Iterable[Batch]]
    rows: int | None = None
    file: Any = None
    whole: Batch | None = None
    """All the rows, if they were given in memory as one batch."""


def in_memory(batch: Batch) -> Source:
    return Source(batch.schema(), lambda _: [batch], batch.rows, whole=batch)


def from_file(file: Any) -> Source:
    """A `files.DataFile`."""
    numeric = {str(name) for name in file.columns}
    labels = tuple(name for name in file.schema if name not in numeric)
    schema = Schema(tuple(file.columns), labels, file.time_column)
    return Source(schema, lambda columns: map(frame_batch, file.batches(columns)), file.rows, file)


def repeatable(batches: Callable[[], Iterable[Batch]]) -> Source:
    """Batches that can be asked for again. The first decides which columns are modelled."""
    first = next(iter(batches()), None)
    if first is None:
        raise DataError("the data are empty: the iterator gave no batches")
    schema = first.schema()
    names = {*schema.columns, *schema.label_columns}

    def checked(_: Sequence[Name] | None) -> Iterator[Batch]:
        for number, batch in enumerate(batches()):
            own = batch.schema()
            if differing := names ^ {*own.columns, *own.label_columns}:
                raise ColumnError(
                    f"batch {number} and the first batch differ in column {listed(differing)}; "
                    "give every batch the same columns"
                )
            yield batch

    return Source(schema, checked)


class Spool:
    """Makes an iterator repeatable by storing its batches, in a temporary file once they are many.

    Batches are stored as copies, because an iterator may refill the same buffer. The file has no
    name, so only this process can reach what is pickled there, and nothing is left behind.
    """

    def __init__(self, batches: Iterable[Batch], spill_at_once: bool = False) -> None:
        self._fresh = iter(batches)
        memory = 1 if spill_at_once else _SPOOL_MEMORY_BYTES
        self._file = tempfile.SpooledTemporaryFile(memory)  # noqa: SIM115
        self._starts, self._failed = [0], False
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __call__(self) -> Iterator[Batch]:
        for number in count():
            with self._lock:
                if number == len(self._starts) - 1 and not self._store_next():
                    return
                self._file.seek(self._starts[number])
                batch = pickle.load(self._file)
            yield batch

    def _store_next(self) -> bool:
        if self._failed:
            raise DataError("the iterator of batches failed on an earlier pass; make a new one")
        self._failed = True
        batch = next(self._fresh, None)
        if batch is not None:
            self._file.seek(self._starts[-1])
            pickle.dump(batch, self._file, protocol=5)
            self._starts.append(self._file.tell())
        self._failed = False
        return batch is not None


def kept(batches: Iterable[Batch], schema: Schema) -> Source:
    """Batches that covary made itself: the first stay as they are, and the rest are spooled."""
    held: list[Batch] = []
    rest, cells = iter(batches), 0
    while 8 * cells < _SPOOL_MEMORY_BYTES and (batch := next(rest, None)) is not None:
        held.append(batch)
        cells += batch.rows * len(schema.columns)
    spool = Spool(rest, spill_at_once=True)
    rows = sum(batch.rows for batch in chain(held, spool()))
    return Source(schema, lambda _: chain(held, spool()), rows)
