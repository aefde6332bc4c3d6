"""What each column does every day and every week, which no few lags can remember."""

from typing import NamedTuple

import numpy as np

from covary.sensors.fill.readings import Readings
from covary.sensors.fill.series import Lines
from covary.typing import Floats, Ints

DAY = 86_400_000_000
"""In microseconds."""
USUAL_DAYS = (1440, 288, 144, 96, 48, 24)
"""The rows in a day, at the usual rates of sampling. Each is a multiple of `THINNING`."""
THINNING = 6
PEAK = 10
"""The least power of a cycle, over the median at the frequencies around it, in a lone column."""
FEWEST_REPEATS = 4
FEWEST_PHASES = 4
GROUPS = 8
DOUBT = 3
"""A harmonic is kept as far as its power exceeds this many times what chance would give it."""
NOTABLE_GAP = 1 / 6
"""Of a day. The lags alone carry a cycle across a shorter gap."""
NOTABLE_SHARE = 0.01


class Period(NamedTuple):
    """A `length` on the clock, cut into so many phases: about one for each row."""

    length: int
    phases: int

    def ticks(self, clock: Ints) -> Ints:
        return np.asarray(np.rint(clock * (self.phases / self.length)), np.int64)


class Cycle(NamedTuple):
    """The (phases, d) `profile` is how far each column is usually above its level."""

    period: Period
    profile: Floats

    def at(self, clock: Ints) -> Floats:
        """(n, d), for the n times."""
        return self.profile.take(self.period.ticks(clock) % self.period.phases, axis=0)


def useful_periods(sample: Readings, step: int) -> list[Period]:
    """The day and the week, if gaps are long enough to need them and the rows hold a few of each.

    `step` is the time from row to row. If it is 0, the length of a day is sought in the values.
    """
    lines = Lines.through(sample.values)
    day, step = (DAY, step) if step else (_rows_in_a_day(sample, lines), 1)
    notable = np.count_nonzero(lines.span > max(NOTABLE_GAP * day / step, 2))
    if notable <= NOTABLE_SHARE * len(lines.span):
        return []
    periods = (Period(length, round(length / step)) for length in (day, 7 * day))
    most_phases = len(sample.values) / FEWEST_REPEATS
    return [period for period in periods if FEWEST_PHASES <= period.phases <= most_phases]


def learn_cycles(readings: Readings, periods: list[Period]) -> list[Cycle]:
    """From the changes between rows, in which a slow level or a trend is not seen."""
    if not periods:
        return []
    lines, (rows, dim) = Lines.through(readings.values), readings.values.shape
    changes = _interpolated(readings.values, lines)
    changes[1:] = np.diff(changes, axis=0)
    changes[0] = changes[readings.breaks] = 0
    # Where a line crosses much of a cycle it flattens it, and the average shrinks by as much.
    flattened = lines.place[lines.span > periods[0].phases / 2] % dim
    kept = np.maximum(1 - np.bincount(flattened, minlength=dim) / rows, 1 / rows)
    cycles = []
    for period in periods:
        usual = Cycle(period, _usual_changes(changes, readings.clock, period))
        if period != periods[-1]:
            changes -= usual.at(readings.clock)
        profile = usual.profile.cumsum(axis=0) / kept
        cycles.append(Cycle(period, profile - profile.mean(axis=0)))
    return cycles


def _usual_changes(changes: Floats, clock: Ints, period: Period) -> Floats:
    """The mean at each phase, with only the harmonics on which groups of repeats agree."""
    (rows, dim), phases = changes.shape, period.phases
    groups = min(rows // phases, GROUPS)
    slot = period.ticks(clock) % (groups * phases)
    cell = slot[:, None] * dim + np.arange(dim)
    sums = np.bincount(cell.ravel(), changes.ravel(), groups * phases * dim).reshape(-1, dim)
    means = sums / np.maximum(np.bincount(slot, minlength=len(sums)), 1)[:, None]
    harmonics = np.fft.rfft(means.reshape(groups, phases, dim), axis=1)
    mean = harmonics.mean(axis=0)
    power = np.maximum(np.abs(mean) ** 2, 1e-30)
    each_power = sum(np.einsum("gij,gij->ij", p, p) for p in (harmonics.real, harmonics.imag))
    chance = (each_power / groups - power) / (groups - 1)  # The variance of the mean.
    mean *= (1 - DOUBT * chance / power).clip(0, 1)
    mean[0] = 0  # A trend.
    return np.fft.irfft(mean, phases, axis=0)


def _rows_in_a_day(sample: Readings, lines: Lines) -> int:
    """The longest of the usual days at which some column's spectrum has a peak, or else 0."""
    unbroken = np.append(np.flatnonzero(sample.breaks), len(sample.breaks))[1]
    count = unbroken // THINNING
    days = [day for day in USUAL_DAYS if unbroken >= FEWEST_REPEATS * day]
    if not days:
        return 0
    values = _interpolated(sample.values, lines)[: count * THINNING]
    sums = np.ones(THINNING) @ values.reshape(count, THINNING, -1)
    spectrum = np.fft.rfft(np.diff(sums, axis=0, prepend=sums[:1]), axis=0)
    peak = PEAK + 3 * np.log(sample.dim)  # Among more columns, chance has higher peaks.
    for day in days:
        repeats = round(count * THINNING / day)
        around = np.abs(spectrum[max(repeats - 8, 1) : repeats + 9]) ** 2
        median = np.sort(around, axis=0)[len(around) // 2]
        if (np.abs(spectrum[repeats]) ** 2 > peak * median).any():
            return day
    return 0


def _interpolated(values: Floats, lines: Lines) -> Floats:
    filled = values.copy()
    filled.reshape(-1)[lines.place] = lines.value
    return filled
