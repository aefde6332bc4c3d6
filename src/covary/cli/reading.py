"""The options of every command that reads a table, defined once."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer
lazy import polars as pl

from covary.cli import output
lazy from covary.tables.distributed import DaskTable, run_on
lazy from covary.tables.files import DataFile, follow, scan
lazy from covary.tables.files.options import Options
lazy from covary.typing import FilePath, Name

TableFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A table: CSV or other text, gzip, xlsx, Parquet, Arrow or .npy. "
        "A quoted glob reads several; - reads standard input.",
    ),
]


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@dataclass(frozen=True)
class Reader:
    """The user's choices, which are the keyword arguments of `covary.scan`."""

    columns: Annotated[
        list[str] | None, _option("NAMES", "Use only these columns: a,b,c or 'room*'.")
    ] = None
    exclude: Annotated[list[str] | None, _option("NAMES", "Leave these columns out.")] = None
    time: Annotated[
        list[str] | None, _option("NAMES", "The column(s) that hold the time, or none.")
    ] = None
    missing: Annotated[
        list[str] | None,
        _option("CODES", "The numbers or words that mean a gap, or none. Default: found."),
    ] = None
    day_first: Annotated[
        bool | None,
        typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2024."),
    ] = None
    decimal: Annotated[str | None, _option("MARK", "The decimal mark: . or ,")] = None
    separator: Annotated[
        str | None, _option("MARK", "What parts the cells: a character, tab or space.")
    ] = None
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None
    skip: Annotated[int | None, _option("LINES", "The number of lines above the table.")] = None
    encoding: Annotated[
        str | None, _option("NAME", "The text encoding, such as cp1252. Default: UTF-8.")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "A workbook's sheet, by name or number.")] = None
    pivot: Annotated[
        list[str] | None,
        _option("SENSOR,VALUE", "Turn a long table (time, sensor, value) into a wide one."),
    ] = None
    transpose: Annotated[
        bool | None, typer.Option("--transpose", help="Each line is a sensor, and not a time.")
    ] = None
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Work on this Dask cluster, such as tcp://host:8786.")
    ] = None

    @property
    def options(self) -> dict[str, Any]:
        """Those that were given, and concern the file."""
        given = asdict(self) | {"scheduler": None}
        return {name: value for name, value in given.items() if value is not None}

    def scan(self, path: FilePath) -> DataFile:
        """Open a table, and say on stderr what was read."""
        file = scan(path, **self.options)
        output.note(str(file.summary))
        if self.scheduler is not None:
            file.remote = DaskTable.scattered(file)
        return file

    def follow(self, path: FilePath, columns: Sequence[Name]) -> Iterator[pl.DataFrame]:
        """Frames of these columns and the time, as rows arrive."""
        unwanted = self.unwanted(columns)
        wanted = [name for j, name in enumerate(columns) if j not in unwanted]
        return follow(path, **self.options | {"columns": wanted or columns})

    def unwanted(self, columns: Sequence[Name]) -> frozenset[int]:
        """The positions of a model's columns that --columns and --exclude leave out."""
        names = [str(name) for name in columns]
        left_out = Options(**self.options).left_out(names)
        return frozenset(j for j, name in enumerate(names) if name in left_out)


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the file options. It receives them as its parameter `reader: Reader`."""
    options = inspect.signature(Reader).parameters
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in (*own.values(), *options.values())
        if parameter.name != "reader"
    ]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        reader = Reader(**{name: arguments.pop(name) for name in options})
        job = functools.partial(command, reader=reader, **arguments)
        if reader.scheduler is None:
            return job()
        piped = "-" in map(str, arguments.values())
        return run_on(reader.scheduler, job, repeatable=not piped)

    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
