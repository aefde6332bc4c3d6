"""Models as text and as notebook tables."""

from collections.abc import Mapping, Sequence
from html import escape

from covary.typing import Floats, Name

_MOST_ROWS = 20


def html_table(caption: str, names: Sequence[Name], figures: Mapping[str, Floats]) -> str:
    """A row of figures for each of the first names."""
    head = "".join(f"<th>{escape(title)}</th>" for title in ("", *figures))
    rows = [
        f"<th>{escape(str(name))}</th>" + "".join(f"<td>{v[j]:.6g}</td>" for v in figures.values())
        for j, name in enumerate(names[:_MOST_ROWS])
    ]
    if len(names) > _MOST_ROWS:
        rows.append(f"<td colspan={len(figures) + 1}>and {len(names) - _MOST_ROWS:,} more</td>")
    body = "".join(f"<tr>{row}</tr>" for row in (head, *rows))
    return f"<table><caption>{escape(caption)}</caption>{body}</table>"


def short_list(values: Floats, most: int = 6) -> str:
    shown = ", ".join(f"{value:.4g}" for value in values[:most])
    return f"[{shown}{', ...' if len(values) > most else ''}]"
