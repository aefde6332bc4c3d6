"""`covary.Monitor`: a model, with the names of its columns and a promised rate of false alarms."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
lazy from scipy.special import stdtrit

from covary.archive import Saved, State
from covary.errors import ConvergenceError, DataError, LimitError, ParameterError
from covary.estimate.fit import fit
from covary.gaussian import Gaussian
from covary.gaussian.arguments import require_level
from covary.sensors import timeline
from covary.sensors.monitor.checking.check import Check
from covary.sensors.monitor.checking.inputs import feed
from covary.sensors.monitor.checking.stream import Stream
from covary.sensors.monitor.learning import learn, sample_of
from covary.sensors.monitor.model import Model
from covary.sensors.monitor.model.storage import model_from, state_of
from covary.sensors.monitor.notes import notes_on
from covary.tables import as_table, rows_for
from covary.tables.conversion import package_of
from covary.tables.names import as_names, find
from covary.threads import single_threaded_blas
from covary.typing import Data, Floats, Name, frozen

MOST_COLUMNS = 2_000
_FEWEST_ROWS = 4
_SAMPLE_CELLS = 1 << 21
_SAMPLE_ROWS = 50_000


class WhatIf(NamedTuple):
    """The other columns' expected values, with intervals."""

    columns: tuple[Name, ...]
    mean: Floats
    std: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Monitor(Saved):
    """Alarms at a promised rate of false ones, and the sensors to blame. See `Monitor.fit`."""

    kind: ClassVar[str] = "monitor"

    columns: tuple[Name, ...]
    gaussian: Gaussian
    """The plain fit of the columns; after a robust fit, over the trusted rows."""
    rows: int
    """How many rows the limit was learnt from."""
    false_alarm: float
    notes: tuple[str, ...]
    """What was decided about the rows and the columns, in plain sentences."""
    model: Model

    def __post_init__(self) -> None:
        _require_rate(self.false_alarm)

    @classmethod
    def fit(cls, data: Data, false_alarm: float = 0.01, *, robust: bool = False) -> Self:
        """Learn from rows that are normal; or with `robust`, from rows of which most are.

        A row is scored, with the two before it if rows depend on each other, by its distance from
        a Gaussian. The limit is the score that `false_alarm` of the rows pass, in blocks of time
        that were left out of the fit.
        """
        _require_rate(false_alarm)
        table, _ = timeline.in_time_order(as_table(data))
        if table.dim > MOST_COLUMNS:
            raise LimitError(
                f"a monitor takes at most {MOST_COLUMNS:,} columns, not {table.dim:,}; "
                "choose some, or monitor their principal components"
            )
        most = min(max(_SAMPLE_CELLS // table.dim, 10 * table.dim), _SAMPLE_ROWS)
        values, times = timeline.stretches(table, most)
        if (rows := int((~np.isnan(values).all(axis=1)).sum())) < _FEWEST_ROWS:
            raise DataError(f"a monitor needs at least {_FEWEST_ROWS} rows with values, not {rows}")
        with single_threaded_blas():  # Many small fits, each of which would wake the threads.
            sample = sample_of(values, times, robust)
            if not len(sample.varying):
                raise DataError("no column varies, so there is nothing to learn; give more rows")
            model = learn(sample, robust)
        known = [table.columns[j] for j in sample.bounds.known]
        gaussian = None
        if not robust:
            with suppress(ConvergenceError):  # Gaps can leave the plain fit undetermined.
                gaussian = fit(table.select(known))
        gaussian = gaussian or Gaussian(*model.mean_and_cov(), columns=known)
        notes = notes_on(model, sample, table.columns, rows)
        return cls(table.columns, gaussian, rows, false_alarm, notes, model)

    def with_false_alarm(self, rate: float) -> Self:
        """The same monitor with another promised rate. Nothing is refitted."""
        return replace(self, false_alarm=rate)

    @cached_property
    def limit(self) -> float:
        """A row is in alarm when its score is over this."""
        return self.model.calibration.limit(self.false_alarm)

    @cached_property
    def block_rates(self) -> Floats:
        """Each held-out block's share of alarms, under a limit set without that block."""
        return frozen(self.model.calibration.block_rates(self.false_alarm))

    @property
    def measured_rate(self) -> float:
        """The mean of `block_rates`. After a robust fit it counts the faults too."""
        return float(self.block_rates.mean())

    @property
    def serial(self) -> bool:
        """Whether rows depend on each other, so that their order is used."""
        return self.model.features.serial

    @property
    def lags(self) -> int:
        """How many earlier rows are scored with each row."""
        return self.model.features.lags

    def check(self, rows: Data, after: Check | None = None) -> Check:
        """Score rows, and report events and findings. `after` continues an earlier check."""
        if after is not None and not self._made(after):
            raise ParameterError("after= must be the result of this monitor's previous check")
        if after is None:
            stream = Stream.new(self.model, self.limit, self.columns)
        else:
            stream = after.stream.continued(self.limit)
        stream, score, absent = feed(stream, rows)
        alarm = score > self.limit
        if isinstance(score, np.ndarray):  # Dask rows give Dask arrays.
            score.setflags(write=False)
            alarm.setflags(write=False)
        return Check(score, alarm, stream, absent, package_of(rows))

    def whatif(self, given: Mapping[Name, float], level: float = 0.95) -> WhatIf:
        """What the other columns would read. The intervals are as wide as the errors made in
        held-out blocks, which on real sensors is wider than the Gaussian's own.
        """
        require_level(level)
        rest, baseline = self.gaussian.condition(given), self.model.baseline
        names = [self.columns[j] for j in baseline.columns]
        unknown = np.array([name in rest.columns for name in names])
        known = np.array([name in self.gaussian.columns for name in names]) & ~unknown
        errors, freedom = baseline.held_out_errors(np.flatnonzero(known), np.flatnonzero(unknown))
        at = [rest.columns.index(names[j]) for j in np.flatnonzero(unknown)]
        std, reach = np.array(rest.std), np.zeros(rest.dim)
        std[at] = np.maximum(std[at], errors)
        reach[at] = std[at] * stdtrit(freedom, (1 + level) / 2)
        return WhatIf(
            rest.columns, rest.mean, *map(frozen, (std, rest.mean - reach, rest.mean + reach))
        )

    def expected(self, rows: Data, sensors: Sequence[Name]) -> Floats:
        """What these sensors should read in each row, given the other sensors in that row."""
        wanted = find(as_names(sensors), self.columns, "the monitor")
        values = rows_for(rows, self.columns)[0].to_numpy()
        values[:, wanted] = np.nan
        expected = np.tile(self.model.bounds.low, (len(values), 1))  # Constants keep their value.
        expected[:, self.model.baseline.columns] = self.model.baseline.expected(values)
        return expected[:, wanted]

    def to_state(self) -> State:
        return {
            "columns": self.columns,
            "gaussian": self.gaussian.to_state(),
            "rows": self.rows,
            "false_alarm": self.false_alarm,
            "notes": self.notes,
            "model": state_of(self.model),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        columns, notes = as_names(state["columns"]), tuple(map(str, state["notes"]))
        gaussian = Gaussian.from_state(state["gaussian"])
        model = model_from(state["model"], len(columns))
        return cls(columns, gaussian, int(state["rows"]), float(state["false_alarm"]), notes, model)

    def __repr__(self) -> str:
        low, high = self.block_rates.min(), self.block_rates.max()
        return (
            f"Monitor({len(self.columns):,} columns, {self.rows:,} rows, {self.lags} lags; "
            f"alarms promised {100 * self.false_alarm:.3g}%, measured {self.measured_rate:.1%}, "
            f"from {low:.1%} to {high:.1%} by block)"
        )

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return f"<p>{escape(repr(self))}</p><ul>{notes}</ul>"

    def _made(self, check: Any) -> bool:
        """Whether the check is of this monitor's making, or of a copy's."""
        if not isinstance(check, Check) or check.columns != self.columns:
            return False
        model = check.stream.model
        return (model.typical, model.features.dim) == (self.model.typical, self.model.features.dim)


def _require_rate(value: Any) -> None:
    if not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise ParameterError(
            f"false_alarm is {value!r}; give a share between 0 and 1, such as 0.01"
        )
