"""PLINK's files: a .bed with its .bim and .fam, a list of labels, and .eigenvec."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from covary.atomic import replacing
from covary.decomposition.explained import component_names
from covary.errors import FileError
from covary.kernels.packed import Packed
from covary.progress import track
from covary.threads import thread_map
from covary.typing import FilePath, Floats

T = TypeVar("T")

_MAGIC = b"\x6c\x1b\x01"
_BLOCK_BYTES = 32 << 20
_BLOCK_MARKERS = 3200
_NOT_AUTOSOMES = {
    prefix + code for prefix in ("", "CHR") for code in ("X", "Y", "M", "MT", "23", "24", "26")
}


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
        with _existing(self.path).open("rb") as file:
            magic = file.read(3)
        if magic != _MAGIC:
            raise FileError(
                f"{path} is stored sample by sample; convert it with `plink --make-bed`"
                if magic == b"\x6c\x1b\x00"
                else f"{path} is not a PLINK 1 .bed file: its magic number is "
                f"{magic.hex(' ') or 'missing'}, not 6c 1b 01; `plink2 --make-bed` writes one"
            )
        fam, bim = self.path.with_suffix(".fam"), self.path.with_suffix(".bim")
        people = list(_records(fam, 6))
        self.samples = tuple(Sample(*fields[:2]) for fields in people)
        self.founders = np.array([fields[2:4] == ["0", "0"] for fields in people])
        markers, autosomal = [], []
        for fields in _records(bim, 6):
            markers.append(Marker(fields[1], fields[4], fields[5]))
            autosomal.append(fields[0].upper() not in _NOT_AUTOSOMES)
        self.markers, self.autosomal = tuple(markers), np.array(autosomal)
        if not people or not markers:
            raise FileError(f"{bim if people else fam} is empty; copy the three files again")
        self._row_bytes = (len(people) + 3) // 4
        expected, size = 3 + len(markers) * self._row_bytes, self.path.stat().st_size
        if size != expected:
            raise FileError(
                f"{path} has {size:,} bytes, but the {len(markers):,} markers of {bim.name} and "
                f"the {len(people):,} samples of {fam.name} need {expected:,}; one of the three "
                "files is cut short or belongs to another set"
            )

    def map(self, function: Callable[[slice, Packed], T], description: str) -> Iterable[T]:
        """`function(which markers, their genotypes)` for each block, on the pool and in order."""
        step = max(1, min(_BLOCK_MARKERS, _BLOCK_BYTES // self._row_bytes))
        count = len(self.markers)
        blocks = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        results = thread_map(lambda block: function(block, self._read(block)), blocks)
        return track(results, description, len(blocks))

    def _read(self, block: slice) -> Packed:
        markers = block.stop - block.start
        codes = np.empty(markers * self._row_bytes + 8, np.uint8)
        with self.path.open("rb") as file:
            file.seek(3 + block.start * self._row_bytes)
            if file.readinto(codes[:-8].data) < len(codes) - 8:
                raise FileError(f"{self.path} was cut short while it was being read")
        codes[-8:] = 0
        return Packed(codes, markers, len(self.samples))


def read_labels(path: FilePath, samples: Sequence[Sample]) -> list[str]:
    """A label for each sample: the last field of the line that has its id in the first two.

    Family and id together take precedence. A sample without a line is "unlabelled".
    """
    text = _existing(Path(path).expanduser()).read_text("utf-8-sig", "surrogateescape")
    separator = r"\t" if "\t" in text else "," if "," in text else r"\s+"
    lines = [re.split(separator, line.strip()) for line in text.splitlines()]
    lines = [[field.strip(' "') for field in line] for line in lines if len(line) > 1]
    by_pair = {(line[0], line[1]): line[-1] for line in lines if len(line) > 2}
    by_first, by_second = (
        {line[at]: line[-1] for line in lines if line[at + 1 :]} for at in (0, 1)
    )
    ids = {sample.id for sample in samples}
    by_id = max(by_second, by_first, key=lambda labels: len(ids & labels.keys()))
    if not ids & by_id.keys():
        raise FileError(
            f"{path} names none of the samples; give lines of `ID LABEL` or `FAMILY ID ... LABEL`"
        )
    return [by_pair.get(sample) or by_id.get(sample.id, "unlabelled") for sample in samples]


def write_eigenvec(path: FilePath, samples: Sequence[Sample], scores: Floats) -> None:
    layout = "%s\t%s" + "\t%.8g" * scores.shape[1] + "\n"
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        file.write("\t".join(["#FID", "IID", *component_names(scores.shape[1])]) + "\n")
        for sample, row in zip(samples, scores, strict=True):
            file.write(layout % (*sample, *row.tolist()))


def _existing(path: Path) -> Path:
    if not path.is_file():
        partners = path.suffix in (".bim", ".fam")
        raise FileError(
            f"there is no file {path}" + partners * "; a .bed needs its .bim and .fam beside it"
        )
    return path


def _records(path: Path, width: int) -> Iterator[list[str]]:
    with _existing(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if len(fields := line.split()) >= width:
                yield fields
            elif fields:
                raise FileError(
                    f"line {number:,} of {path} has {len(fields)} fields where {width} belong; "
                    "write the files again with `plink2 --make-bed`"
                )
