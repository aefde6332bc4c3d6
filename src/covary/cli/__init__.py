"""The `covary` command. Each subcommand is the function of the same name in its own module."""

import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, NoReturn
lazy from importlib.metadata import version

import typer

from covary import progress
from covary.cli import output, waiting
from covary.errors import CovaryError

# In the order that --help lists them. One whose module has an `app` is a group of commands.
_COMMANDS: list[str] = [
    "demo",
    "report",
    "fit",
    "show",
    "whatif",
    "sample",
    "graph",
    "regress",
    "pca",
    "image",
    "monitor",
    "check",
    "fill",
]

app = typer.Typer(
    name="covary",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help is slow to import, and reads brackets as markup.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        output.say(f"covary {version('covary')}")
        raise typer.Exit


@app.callback()
def _covary(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fit a Gaussian to a table, of any size and with gaps, and answer questions with it."""


for _name in _COMMANDS:
    _module = import_module(f"covary.cli.{_name}")
    if hasattr(_module, "app"):
        app.add_typer(_module.app, name=_name)
    else:
        app.command(_name)(getattr(_module, _name))


def run(arguments: list[str]) -> int:
    """Run a command line and return its exit code: 0, 1 if `check` found anything, 2 on error."""
    command = typer.main.get_command(app)
    try:
        with progress.listening(waiting.progress_bar), waiting.compiling_note():
            # Typer's own `main` turns a closed pipe into exit code 1, which is taken.
            with command.make_context("covary", list(arguments)) as context:
                command.invoke(context)
            sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as usage:
        usage.show()  # type: ignore[attr-defined]
        if "extra argument" in str(usage):  # The shell has expanded a glob, or parted a name.
            output.note("Quote a pattern, as in 'logs/*.csv', and any name that has a space.")
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 0
    except (CovaryError, OSError, MemoryError) as error:
        output.note(f"covary: error: {_explained(error)}")
        return 2
    return 0


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; use fewer columns (--columns), or free some memory"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def main() -> NoReturn:
    # Collecting among Numba's objects costs a good part of a second, most of it at exit.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    waiting.stop_promptly()
    try:
        code = run(sys.argv[1:])
    except Exception as error:
        if os.environ.get("COVARY_DEBUG"):
            raise
        output.note(f"covary: error: unexpected {error!r}; COVARY_DEBUG=1 shows where")
        code = 2
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again as it exits, and print the failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(code)
