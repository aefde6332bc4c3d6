"""PLINK's files: a .bed with its .bim and .fam, and .eigenvec."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from covary.atomic import replacing
from covary.decomposition.explained import component_names
from covary.errors import FileError
from covary.kernels.packed import SPARE_BYTES, Packed
from covary.progress import track
from covary.threads import even_slices, thread_map
from covary.typing import Bools, FilePath, Floats

_MAGIC = b"\x6c\x1b\x01"
_SAMPLE_MAJOR_MAGIC = b"\x6c\x1b\x00"
_FIELDS = 6  # In a line of a .bim, and of a .fam.
_BLOCK_BYTES = 32 << 20
_BLOCK_MARKERS = 4096
_NOT_AUTOSOMES = {"X", "Y", "M", "MT"}
_HUMAN_CODES = {"23", "24", "26"}  # For X, Y and MT.


class Sample(NamedTuple):
    family: str
    id: str


class Marker(NamedTuple):
    id: str
    counted: str
    """The allele whose copies are counted: the fifth field of the .bim."""
    other: str


class Fileset:
    """A .bed file with the .bim and .fam beside it. The genotypes stay on disk."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).expanduser()
        _check_magic(self.path)
        self.samples, self.founders = _read_fam(self.path.with_suffix(".fam"))
        self.markers, self.autosomal = _read_bim(self.path.with_suffix(".bim"))
        self._row_bytes = (len(self.samples) + 3) // 4
        size = self.path.stat().st_size
        expected = len(_MAGIC) + len(self.markers) * self._row_bytes
        if size != expected:
            raise FileError(
                f"{path} has {size:,} bytes, but the {len(self.markers):,} markers of its .bim and "
                f"the {len(self.samples):,} samples of its .fam need {expected:,}; one of the "
                "three files is cut short or belongs to another set"
            )

    def __repr__(self) -> str:
        return f"<Fileset of {len(self.samples):,} samples and {len(self.markers):,} markers>"

    def map[T](self, function: Callable[[slice], T], description: str) -> Iterable[T]:
        """The function's result for each block of markers, on the pool and in order."""
        most = max(1, min(_BLOCK_MARKERS, _BLOCK_BYTES // self._row_bytes))
        blocks = even_slices(len(self.markers), most)
        return track(thread_map(function, blocks), description, len(blocks))

    def read(self, block: slice) -> Packed:
        """The genotypes of a block of markers."""
        markers = block.stop - block.start
        size = markers * self._row_bytes
        codes = np.empty(size + SPARE_BYTES, np.uint8)
        with self.path.open("rb") as file:
            file.seek(len(_MAGIC) + block.start * self._row_bytes)
            if file.readinto(codes[:size].data) < size:
                raise FileError(f"{self.path} was cut short while it was being read")
        codes[size:] = 0
        return Packed(codes, markers, len(self.samples))


def write_eigenvec(path: FilePath, samples: Sequence[Sample], scores: Floats) -> None:
    layout = "%s\t%s" + "\t%.8g" * scores.shape[1] + "\n"
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        file.write("\t".join(["#FID", "IID", *component_names(scores.shape[1])]) + "\n")
        for sample, row in zip(samples, scores, strict=True):
            file.write(layout % (*sample, *row.tolist()))


def existing(path: Path) -> Path:
    if path.is_file():
        return path
    if path.suffix in (".bim", ".fam"):
        raise FileError(f"there is no file {path}; a .bed needs its .bim and .fam beside it")
    raise FileError(f"there is no file {path}")


def _check_magic(path: Path) -> None:
    with existing(path).open("rb") as file:
        magic = file.read(len(_MAGIC))
    if magic == _SAMPLE_MAJOR_MAGIC:
        raise FileError(f"{path} is stored sample by sample; convert it with `plink --make-bed`")
    if magic != _MAGIC:
        raise FileError(
            f"{path} is not a PLINK 1 .bed file: its magic number is "
            f"{magic.hex(' ') or 'missing'}, not 6c 1b 01; `plink2 --make-bed` writes one"
        )


def _read_fam(path: Path) -> tuple[tuple[Sample, ...], Bools]:
    """The samples, and which of them have no parents."""
    samples, founders = [], []
    for family, name, father, mother, *_ in _records(path):
        samples.append(Sample(family, name))
        founders.append(father == mother == "0")
    return tuple(samples), np.array(founders)


def _read_bim(path: Path) -> tuple[tuple[Marker, ...], Bools]:
    """The markers, and which of them lie on autosomes."""
    markers, chromosomes = [], []
    for chromosome, name, _, _, counted, other, *_ in _records(path):
        markers.append(Marker(name, counted, other))
        chromosomes.append(sys.intern(chromosome))
    codes = {name: name.upper().removeprefix("CHR") for name in set(chromosomes)}
    # In cattle, sheep or dogs, 23 is an autosome. Then X has its name, or higher numbers follow.
    human = not {"X", "27"} & set(codes.values())
    left_out = _NOT_AUTOSOMES | _HUMAN_CODES if human else _NOT_AUTOSOMES
    return tuple(markers), np.array([codes[name] not in left_out for name in chromosomes])


def _records(path: Path) -> Iterator[list[str]]:
    empty = True
    with existing(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            fields = line.split()
            if len(fields) >= _FIELDS:
                empty = False
                yield fields
            elif fields:
                raise FileError(
                    f"line {number:,} of {path} has {len(fields)} fields where {_FIELDS} belong; "
                    "write the files again with `plink2 --make-bed`"
                )
    if empty:
        raise FileError(f"{path} is empty; copy the three files again")
