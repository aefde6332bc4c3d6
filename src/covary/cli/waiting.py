"""While the user waits: a progress bar, a word on the first run's compiling, and a way out."""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.abc import MetaPathFinder
from threading import Lock, Thread

lazy from numba.core import event
lazy from rich import progress
lazy from rich.console import Console

from covary.cli import output

_PATIENCE_SECONDS = 0.5
_CLEAN_UP_SECONDS = 2
_one_bar = Lock()


def stop_promptly() -> None:
    """Unwind on Ctrl-C or SIGTERM, which removes scratch files; and stop soon in any case.

    Python handles a signal only between bytecodes, which a long LAPACK call can put off.
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sender, receiver = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while (number := receiver.recv(1)[0]) not in (signal.SIGINT, signal.SIGTERM):
            pass
        time.sleep(_CLEAN_UP_SECONDS)
        os._exit(128 + number)

    Thread(target=watch, daemon=True).start()


def progress_bar[T](steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Pass the steps through. On a terminal, a loop that keeps the user waiting gets a bar."""
    rest = iter(steps)
    if sys.stderr.isatty():
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for done, step in enumerate(rest, 1):
            yield step
            if time.monotonic() > deadline and _one_bar.acquire(blocking=False):
                try:
                    yield from _with_bar(rest, description, done, total)
                finally:
                    _one_bar.release()
    yield from rest


def _with_bar[T](steps: Iterator[T], description: str, done: int, total: int | None) -> Iterator[T]:
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(output.printable(description), total=total, completed=done)
        for step in steps:
            yield step
            bar.advance(task)


def compiling_note() -> AbstractContextManager[None]:
    text = "Compiling for this machine. It takes some seconds, and is done once."
    return on_first_compile(lambda: output.note(text))


@contextmanager
def on_first_compile(action: Callable[[], None]) -> Iterator[None]:
    """Act once if Numba starts to compile. Commands without kernels never load it."""
    with ExitStack() as stack:

        class FirstKernel(MetaPathFinder):
            def find_spec(self, name: str, *_: object) -> None:
                if name == "covary.kernels.jit":
                    _listen_to_numba(stack, action)

        sys.meta_path.insert(0, finder := FirstKernel())
        stack.callback(sys.meta_path.remove, finder)
        yield


def _listen_to_numba(stack: ExitStack, action: Callable[[], None]) -> None:
    first = Lock()

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if first.acquire(blocking=False):
                action()

        def on_end(self, _: object) -> None:
            pass

    stack.enter_context(event.install_listener("numba:compile", Listener()))
