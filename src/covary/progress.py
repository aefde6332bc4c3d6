"""Long loops say how far they are. Nothing is shown unless someone listens, as the CLI does."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Listener(Protocol):
    def __call__[T](self, steps: Iterable[T], description: str, total: int | None) -> Iterable[T]:
        """Pass `steps` through, showing progress on the way."""


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track[T](steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """The same steps, reported to the current listener."""
    listener = _listener.get()
    return steps if listener is None else listener(steps, description, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
