"""Every error that covary raises on purpose."""

from collections.abc import Iterable


class CovaryError(ValueError):
    """Bad input. The message names the cause and the remedy."""


class DataError(CovaryError):
    """The values in a table cannot be used as they are."""


class ColumnError(CovaryError):
    """A column is missing, repeated or unknown."""


class ParameterError(CovaryError):
    """An argument is out of range, has the wrong shape, or contradicts another."""


class SingularError(CovaryError):
    """The answer does not exist, because the Gaussian has no spread in some direction."""


class ConvergenceError(CovaryError):
    """A solver could not prove its answer, or the data do not determine one."""


class LimitError(CovaryError):
    """The input is past a documented limit."""


class FileError(CovaryError):
    """A file is damaged, ambiguous or of the wrong kind."""


class MissingExtraError(CovaryError, ImportError):
    """An optional dependency is not installed."""

    @classmethod
    def of(cls, extra: str) -> MissingExtraError:
        return cls(f'this needs an extra; in a covary checkout, run: pip install ".[{extra}]"')


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: quoted, and cut short when there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
