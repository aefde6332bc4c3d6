"""Outputs that are complete or absent, whatever interrupts the writing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from covary.errors import FileError
from covary.typing import FilePath


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds."""
    given = Path(path).expanduser()
    if given.is_dir():
        raise FileError(f"{path} is a folder; give the name of a file to write")
    if given.exists() and not given.is_file():
        yield given  # A pipe or a device is written to, never replaced.
        return
    target = given.resolve()
    if not target.parent.is_dir():
        raise FileError(f"cannot write {path}: its folder does not exist")
    scratch = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix}")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.filename is not None and Path(error.filename) == scratch:
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)
