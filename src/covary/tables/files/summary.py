"""What the reader made of a file."""

from collections.abc import Mapping
from dataclasses import dataclass

from covary.display import counted
from covary.errors import listed
from covary.typing import Name


@dataclass(frozen=True)
class ReadSummary:
    """What was read. `str` gives it in a line or two."""

    name: str
    rows: int
    columns: tuple[Name, ...]
    time_column: str | None
    gaps: int
    set_aside: Mapping[str, str]
    """The reason for each column that is kept only as a label."""
    missing_codes: Mapping[Name, tuple[float, ...]]
    """The values that were read as gaps, for each column that has any."""
    notes: tuple[str, ...]

    def __str__(self) -> str:
        first = f"Read {self.name}: {counted(self.rows, 'row')}, "
        first += counted(len(self.columns), "column")
        if self.time_column is not None:
            first += f", time in {self.time_column!r}"
        share = self.gaps / max(self.rows * len(self.columns), 1)
        first += f", {counted(self.gaps, 'gap')} ({share:.1%})." if self.gaps else ", no gaps."
        remarks = []
        for code in sorted({code for codes in self.missing_codes.values() for code in codes}):
            names = [name for name, codes in self.missing_codes.items() if code in codes]
            where = listed(names) if len(names) < 4 else f"{len(names):,} columns"
            remarks.append(f"Took {code:.10g} as a gap in {where} (--missing overrides).")
        reasons = [
            f"{listed(name for name, why in self.set_aside.items() if why == reason)} ({reason})"
            for reason in dict.fromkeys(self.set_aside.values())
        ]
        if reasons:
            remarks.append(f"Set aside {'; '.join(reasons)}.")
        return "\n".join(filter(None, [first, " ".join([*remarks, *self.notes])]))
