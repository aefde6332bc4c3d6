"""The one pass that parses a source, and the frames that it leaves behind."""

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from covary.errors import FileError
from covary.progress import track
from covary.tables.files.extents import Extents
from covary.tables.files.parts import Part, PartSource
from covary.tables.files.plan import Plan, Survey

MEMORY_BYTES = 160 << 20


class Cleaned:
    """A source's rows, with numbers as floats and the time as a datetime.

    They are parsed by the plan that the first part suggests, while all the parts are surveyed.
    Only a surprise late in the file costs a second pass.
    """

    def __init__(self, source: PartSource) -> None:
        self._source = source
        parts = self._parts()
        first = next(parts)
        self.names = first.cells.columns
        survey = Survey(source.options, self.names, source.layout.decimal if source.layout else ".")
        surveyed = map(survey.add, chain([first], parts))
        first = next(surveyed)
        guess = refusal = None
        try:
            self._keep(guess := survey.plan(), chain([first], surveyed))
        except FileError as error:
            refusal = error  # Later rows may settle the matter.
            for _ in surveyed:
                pass
        if (plan := survey.plan()) != guess:
            self._keep(plan, self._parts())
        elif refusal is not None:
            raise refusal

    def frames(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Frames with at least these columns."""
        yield from self._store.frames(names)
        if self._store.rows < self.extents.rows:
            timing = self.plan.timing
            if timing and timing.name in names:
                names = list({*(set(names) - {timing.name}), *timing.roles})
            yield from map(self.plan.clean, self._source.parts(names, start=self._store.rows))

    def _parts(self) -> Iterator[Part]:
        return iter(track(self._source.parts(), f"Reading {self._source.name}"))

    def _keep(self, plan: Plan, parts: Iterable[Part]) -> None:
        self.plan, self.extents = plan, Extents(list(plan.numeric), plan.codes)
        self._store = _Store()
        is_text = self._source.layout is not None
        for part in parts:
            frame = plan.clean(part)
            if is_text:  # The parser leaves many short chunks, which every pass would join.
                frame = frame.rechunk()
            self.extents.add(frame, part)
            # The rest of a binary file is as quick to read again as a copy of it.
            if is_text or not self._store.is_full:
                self._store.add(frame)


class _Store:
    """Frames in memory, and then in a temporary file that has no name to leave behind.

    They are kept as Arrow, which is written eight times faster than a pickle.
    """

    def __init__(self) -> None:
        self._held: list[pl.DataFrame] = []
        self._spans: list[tuple[int, int]] = []
        self._lock = threading.Lock()
        self._bytes = 0.0
        self.rows = 0

    @property
    def is_full(self) -> bool:
        return self._bytes > MEMORY_BYTES

    def add(self, frame: pl.DataFrame) -> None:
        self.rows += len(frame)
        if not self.is_full:
            self._held.append(frame)
            self._bytes += frame.estimated_size()
            return
        if not self._spans:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        start = self._file.tell()
        try:
            frame.write_ipc(self._file)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise OSError(
                f"cannot keep the parsed rows in {tempfile.gettempdir()} ({error}); "
                "set TMPDIR to a folder with more room"
            ) from error
        self._spans.append((start, self._file.tell() - start))

    def frames(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        yield from self._held
        for start, size in self._spans:
            with self._lock:
                self._file.seek(start)
                stored = self._file.read(size)
            yield pl.read_ipc(stored, columns=list(names) or None)
