"""The model file: a zip of `header.json` and .npy arrays. See docs/model-files.md."""

import json
import math
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from covary.atomic import replacing
from covary.errors import FileError, LimitError, ParameterError
from covary.typing import FilePath

VERSION = 1
MAX_UNPACKED_BYTES = 8 << 30
MAX_HEADER_BYTES = 256 << 20

type State = dict[str, Any]
"""Nested dicts and lists of JSON values and numeric arrays. Lists come back as tuples."""


class Saved(ABC):
    """A value that goes into a model file. `covary.api` maps each `kind` back to its class."""

    __slots__ = ()
    kind: ClassVar[str]

    @abstractmethod
    def to_state(self) -> State:
        """What the model file holds."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild the value. Kernels trust shapes, so check each array with `expect`."""

    def save(self, path: FilePath) -> None:
        """Write a model file, atomically. `covary.load` reads it back."""
        write(path, self.kind, self.to_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.to_state(),)


def expect(array: Any, *shape: int | None, dtype: Any = np.float64) -> NDArray[Any]:
    """A stored array, read-only, checked against a shape in which None is any length."""
    checked: NDArray[Any] = np.asarray(array).astype(dtype, "C", casting="safe", copy=False)
    if checked.ndim != len(shape) or any(
        wanted not in (None, length) for wanted, length in zip(shape, checked.shape, strict=True)
    ):
        raise ValueError(f"an array has shape {checked.shape} where {shape} belongs")
    checked.setflags(write=False)
    return checked


def write(path: FilePath, kind: str, state: State, *, compress: bool = False) -> None:
    arrays: dict[str, NDArray[Any]] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.ndarray):
            arrays[name := f"{len(arrays)}.npy"] = value
            return {"$array": name}
        if isinstance(value, np.number | np.bool_):
            return value.item()
        raise ParameterError(f"cannot save {value!r}; name the columns with text or numbers")

    header = {"format": "covary", "version": VERSION, "kind": kind, "state": state}
    text = json.dumps(header, default=set_aside, separators=(",", ":"))
    if sum(array.nbytes for array in arrays.values()) + len(text) > MAX_UNPACKED_BYTES:
        raise LimitError(f"a model file holds at most {MAX_UNPACKED_BYTES >> 30} GiB")
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", method) as file:
        with file.open("header.json", "w") as member:
            member.write(text.encode())
        for name, array in arrays.items():
            with file.open(name, "w", force_zip64=array.nbytes > 1 << 30) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


def read[T](path: FilePath, restore: Callable[[str, State], T]) -> T:
    """Open a model file and hand its kind and state to `restore`."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileError(f"there is no model file at {path}")
    with path.open("rb") as stream:
        if stream.read(2) != b"PK":
            raise _foreign(path)
        try:
            with zipfile.ZipFile(stream) as file, np.errstate(all="ignore"):
                header = _header(file, path)
                return restore(header["kind"], _with_arrays(header["state"], file))
        except FileError, LimitError:
            raise
        except Exception as error:  # Damage can surface anywhere, from zlib to a constructor.
            raise FileError(
                f"{path} is truncated or damaged ({error}); copy it again, or refit the model"
            ) from error


def _foreign(path: Path) -> FileError:
    return FileError(f"{path} is not a covary model file; `covary fit` or `.save()` writes one")


def _header(file: zipfile.ZipFile, path: Path) -> State:
    if "header.json" not in file.namelist():
        raise _foreign(path)
    if (
        sum(member.file_size for member in file.infolist()) > MAX_UNPACKED_BYTES
        or file.getinfo("header.json").file_size > MAX_HEADER_BYTES
    ):
        raise LimitError(
            f"{path} unpacks to more than a model file may: {MAX_UNPACKED_BYTES >> 30} GiB, "
            f"with a header of {MAX_HEADER_BYTES >> 20} MiB"
        )
    header = json.loads(file.read("header.json"))
    if not isinstance(header, dict) or header.get("format") != "covary":
        raise _foreign(path)
    if header["version"] > VERSION:
        raise FileError(
            f"{path} has format version {header['version']}, which is newer than the "
            f"{VERSION} that this covary reads; upgrade covary"
        )
    return header


def _with_arrays(value: Any, file: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_with_arrays(item, file) for item in value)
    if not isinstance(value, Mapping):
        return value
    if "$array" not in value:
        return {key: _with_arrays(item, file) for key, item in value.items()}
    with file.open(value["$array"]) as member:
        # NumPy allocates whatever the .npy header claims, so hold that against the real size.
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize > file.getinfo(value["$array"]).file_size:
            raise ValueError("an array is shorter than its header says")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
