"""A monitor learns what is normal for a table of sensors, and checks new rows against it.

    normal rows -> learning/ -> model/ <- checking/ <- new rows

`learning` builds a `Model`, `checking` reads it, and `Monitor` is the face of both. The words
that they share:

    feature    A column that varies, standardised: its level, or its change since the row before.
    window     A row's features beside those of the few rows before it.
    surprise   How unlikely one window is under a Gaussian, where 1 is ordinary.
    score      A row's surprise, smoothed over the last few rows.
    alarm      A row whose score is over the limit.
    event      Alarms that follow closely on each other, with the sensors to blame.
    finding    A fault that the score need not show: a frozen, drifting or vanished sensor.
    block      A fifth of the normal rows. Limits come from blocks that were left out of the fit.
    span       Two dozen rows, whose medians show drift.
"""

from covary.sensors.monitor.checking.check import Check
from covary.sensors.monitor.checking.episodes import Episode, Event, Finding, in_words
from covary.sensors.monitor.model.drift import SPAN
from covary.sensors.monitor.monitor import Monitor
from covary.sensors.monitor.notes import note_on_alarms

__all__ = ["SPAN", "Check", "Episode", "Event", "Finding", "Monitor", "in_words", "note_on_alarms"]
