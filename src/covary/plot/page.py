"""Figures to one HTML file that needs no network."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from covary.atomic import replacing
from covary.errors import FileError
from covary.typing import FilePath

_OTHER_FORMATS = {".pdf", ".png", ".jpg", ".jpeg", ".svg", ".docx", ".xlsx", ".csv", ".json"}


def write_page(path: FilePath, figures: Mapping[str, Figure], title: str = "covary") -> None:
    """Write `figures`, each under its heading, to one offline HTML page, atomically."""
    write_template(path, "plot/page.html", title=title, figures=figures)


def require_page_name(path: FilePath) -> None:
    """Refuse a name that promises another format than HTML."""
    if (suffix := Path(path).suffix.lower()) in _OTHER_FORMATS:
        raise FileError(f"a page is HTML, not {suffix}; write {Path(path).with_suffix('.html')}")


def write_template(path: FilePath, template: str, **fields: Any) -> None:
    """Write a template of this package that extends plot/page.html. All fields are escaped."""
    require_page_name(path)
    templates = Environment(
        loader=PackageLoader("covary", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(draw=_drawn, plotly=Markup(get_plotlyjs()), version=version("covary"))
    page = templates.get_template(template).render(fields)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _drawn(figure: Figure) -> Markup:
    # Inside a script element, only "<" can end the JSON early.
    spec = Markup(figure.to_json().replace("<", "\\u003c"))
    return Markup(
        '<div class="figure" style="height:{}px"><script type="application/json">{}</script></div>'
    ).format(figure.layout.height or 450, spec)
