"""A simulated building with known faults, for `covary demo` and for trying things out."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from covary.sensors.monitor import Check, Episode
from covary.typing import Floats, Seed

ROOMS = tuple(f"room {number}" for number in range(1, 10))
START = datetime(2026, 3, 2)  # A Monday.
STEP = timedelta(minutes=10)
HOUR = 6
DAY = 24 * HOUR
ROWS = 28 * DAY


@dataclass(frozen=True)
class PlantedFault:
    """What was done to one room's sensor, over `rows` of the table."""

    kind: str
    room: str
    rows: range
    description: str


FAULTS = (
    PlantedFault("spike", "room 3", range(615, 619), "a 40-minute spike of 350 ppm"),
    PlantedFault("offset", "room 7", range(1350, 1398), "reads 180 ppm low for 8 hours"),
    PlantedFault("frozen", "room 5", range(2210, 2320), "stuck on one value for 18 hours"),
    PlantedFault("drift", "room 1", range(ROWS - 5 * DAY, ROWS), "drifts up 200 ppm over 5 days"),
    PlantedFault("vanished", "room 9", range(ROWS - 2 * DAY, ROWS), "silent for the last 2 days"),
)


def simulate_building(seed: Seed = 0) -> tuple[pl.DataFrame, tuple[PlantedFault, ...]]:
    """Four weeks of CO2 readings (ppm) from nine rooms, and the faults planted in them.

    The rooms lie on a 3 x 3 plan and trade air through shared walls. They fill on working days.
    The table has a `time` column, a row every ten minutes, and gaps.
    """
    rng = np.random.default_rng(seed)
    readings = _air(rng) + rng.normal(0, 3, (ROWS, len(ROOMS)))
    for fault in FAULTS:
        _plant(fault.kind, readings[fault.rows.start : fault.rows.stop, ROOMS.index(fault.room)])
    readings[rng.random(readings.shape) < 0.005] = np.nan  # Lost packets.
    readings[12 * DAY : 12 * DAY + 2 * HOUR] = np.nan  # The logger restarts.
    readings[18 * DAY : 18 * DAY + 3 * HOUR, 3] = np.nan  # A flat battery.
    table = pl.DataFrame(readings.round(1), schema=ROOMS, orient="row").fill_nan(None)
    times = pl.datetime_range(START, START + (ROWS - 1) * STEP, STEP, eager=True)
    return table.insert_column(0, times.alias("time")), FAULTS


def matched(fault: PlantedFault, result: Check) -> Episode | None:
    """The finding of a fault's kind, or else the worst event, that blames its room at its time."""
    findings = [finding for finding in result.finding_list if finding.kind == fault.kind]
    events = sorted(result.event_list, key=lambda event: -event.severity)
    for episode in (*findings, *events * (fault.kind in ("spike", "offset"))):
        overlaps = episode.start_row <= fault.rows[-1] and episode.end_row >= fault.rows[0]
        if overlaps and episode.sensors[:1] == (fault.room,):
            return episode
    return None


def _air(rng: np.random.Generator) -> Floats:
    """Each room's true level: people add CO2, fans remove it, and neighbours share it."""
    plan = np.array([divmod(room, 3) for room in range(len(ROOMS))])
    walls = np.abs(plan[:, None] - plan).sum(axis=2) == 1
    exchange = 0.12 * (np.diag(walls.sum(axis=1)) - walls)
    mixing = np.linalg.inv(1.15 * np.eye(len(ROOMS)) + exchange)

    day, hour = np.divmod(np.arange(ROWS) / HOUR, 24)
    turnout = rng.uniform(0.75, 1.1, ROWS // DAY).repeat(DAY) * np.where(day % 7 < 5, 1, 0.15)
    presence = turnout * np.sin(np.pi * np.clip((hour - 7) / 12, 0, 1)) ** 2
    crowding = np.array([40, 65, 35, 55, 70, 170, 30, 115, 45])
    drafts = rng.normal(size=(ROWS, len(ROOMS))) @ np.linalg.cholesky(mixing @ mixing).T
    added = (0.1 + presence[:, None]) * crowding + 14 * drafts

    excess = np.zeros_like(added)
    for row in range(1, ROWS):
        excess[row] = mixing @ (excess[row - 1] + added[row])
    return np.asarray(450 + excess)


def _plant(kind: str, readings: Floats) -> None:
    match kind:
        case "spike":
            readings += 350
        case "offset":
            readings -= 180
        case "frozen":
            readings[:] = readings[0]
        case "drift":
            readings += np.linspace(0, 200, len(readings))
        case "vanished":
            readings[:] = np.nan
