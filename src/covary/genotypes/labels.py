"""A file that gives samples their populations, in any of the layouts that such lists come in."""

import csv
from collections.abc import Sequence
from pathlib import Path

from covary.errors import FileError, listed
from covary.genotypes.plink import Sample, existing
from covary.typing import FilePath


def read_labels(
    path: FilePath, samples: Sequence[Sample], column: str | None = None
) -> list[str | None]:
    """Each sample's label, from the line that has its id in the first two fields; or None.

    The label is the last field, or the one that the first line calls `column`. A line with both
    the family and the id takes precedence.
    """
    lines = _fields(existing(Path(path).expanduser()))
    if column is not None:
        header = lines[0] if lines else []
        if column not in header:
            raise FileError(f"{path} has no column {column!r}; its first line is {listed(header)}")
        place = header.index(column)
        lines = [[*line[:2], line[place]] for line in lines[1:] if len(line) > place]
    by_pair = {(line[0], line[1]): line[-1] for line in lines if len(line) > 2}
    by_second = {second: label for (_, second), label in by_pair.items()}
    by_first = {line[0]: line[-1] for line in lines}
    ids = {sample.id for sample in samples}
    by_id = max(by_second, by_first, key=lambda labels: len(ids & labels.keys()))
    found = [by_pair.get(sample, by_id.get(sample.id)) or None for sample in samples]
    if not any(found):
        raise FileError(
            f"{path} labels none of the samples; give lines of `ID LABEL` or `FAMILY ID ... LABEL`"
        )
    return found


def _fields(path: Path) -> list[list[str]]:
    text = path.read_text("utf-8-sig", "surrogateescape")
    separator = next((mark for mark in "\t," if mark in text), " ")
    lines = [line.strip(" ") for line in text.splitlines()]
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise FileError(f"{path} is not a list of labels: {error}") from None
    # Some lists end every line with a separator, which must not make every label empty.
    width = max((len(row) - _empty_at_end(row) for row in rows), default=0)
    return [[field.strip() for field in row[:width]] for row in rows if len(row[:width]) > 1]


def _empty_at_end(row: list[str]) -> int:
    return next((count for count, field in enumerate(reversed(row)) if field), len(row))
