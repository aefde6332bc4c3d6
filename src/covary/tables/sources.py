"""Where batches come from. Every source can be read any number of times."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import IO, Any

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
    labels = tuple(name for name in file.names if name not in numeric)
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
    """Makes an iterator repeatable. Its first batches stay in memory, and the rest go to a file.

    The file has no name, so only this process can reach what is pickled there, and nothing is left
    behind. Batches are copied unless they are `ours`, because an iterator may refill one buffer.
    """

    def __init__(self, batches: Iterable[Batch], ours: bool = False) -> None:
        self._fresh, self._ours = iter(batches), ours
        self._stored: list[Batch | int] = []
        """Each batch, or where it starts in the file."""
        self._held_bytes, self._failed = 0, False
        self._lock = threading.Lock()

    def __call__(self) -> Iterator[Batch]:
        for number in count():
            with self._lock:
                if number == len(self._stored) and not self._store_next():
                    return
                if isinstance(batch := self._stored[number], int):
                    self._file.seek(batch)
                    batch = pickle.load(self._file)
            yield batch

    def _store_next(self) -> bool:
        if self._failed:
            raise DataError("the iterator of batches failed on an earlier pass; make a new one")
        self._failed = True
        batch = next(self._fresh, None)
        if batch is not None:
            fits = self._held_bytes < _SPOOL_MEMORY_BYTES
            self._stored.append(self._held(batch) if fits else self._written(batch))
        self._failed = False
        return batch is not None

    def _held(self, batch: Batch) -> Batch:
        """Pickling finds any batch's buffers, and so its size, without copying them."""
        buffers: list[pickle.PickleBuffer] = []
        try:
            rest = pickle.dumps(batch, protocol=5, buffer_callback=buffers.append)
        except Exception as error:  # An object may refuse with any error that it likes.
            raise DataError(
                f"the iterator's batches cannot be copied for a second pass ({error}); "
                "pass them as a list, or drop the columns that hold Python objects"
            ) from None
        self._held_bytes += len(rest) + sum(buffer.raw().nbytes for buffer in buffers)
        if not self._ours:
            batch = pickle.loads(rest, buffers=[bytearray(buffer.raw()) for buffer in buffers])
        return batch

    def _written(self, batch: Batch) -> int:
        start = self._file.seek(0, os.SEEK_END)
        pickle.dump(batch, self._file, protocol=5)
        return start

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def kept(batches: Iterable[Batch]) -> Source:
    """Batches that covary made itself, computed now."""
    spool = Spool(batches, ours=True)
    return Source(next(spool()).schema(), lambda _: spool(), sum(batch.rows for batch in spool()))
