"""A model as named arrays, and back. Kernels check no index, so whatever is loaded is checked."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from covary.archive import State, expect
from covary.sensors.monitor.model import Model
from covary.sensors.monitor.model.baseline import Baseline
from covary.sensors.monitor.model.bounds import SHORTEST_RUN, Bounds
from covary.sensors.monitor.model.calibration import Bulk, Calibration
from covary.sensors.monitor.model.detector import Detector
from covary.sensors.monitor.model.drift import DriftLimits
from covary.sensors.monitor.model.features import MOST_LAGS, Features
from covary.sensors.monitor.model.smoother import Smoother
from covary.typing import Floats, Ints


def state_of(part: Any) -> Any:
    """A model, or any part of one, with its records turned into dictionaries."""
    if is_dataclass(part):
        names = [field.name for field in fields(part) if field.init]
    elif isinstance(part, tuple):
        names = type(part)._fields  # type: ignore[attr-defined]
    else:
        return part
    return {name: state_of(getattr(part, name)) for name in names}


def model_from(state: State, columns: int) -> Model:
    dim = len(state["copies"])
    features = _features(state["features"], dim, columns)
    model = Model(
        _bounds(state["bounds"], columns),
        features,
        _detector(state["detector"], dim, width=dim * (features.lags + 1)),
        float(state["typical"]),
        _smoother(state["smoother"], dim if features.serial else 0),
        _calibration(state["calibration"]),
        _baseline(state["baseline"], features.columns),
        DriftLimits(*(expect(state["drift_limits"][name], dim) for name in DriftLimits._fields)),
        expect(state["copies"], dim, dtype=np.int64),
    )
    if not 0 < model.typical < np.inf:
        raise ValueError("the monitor's scores have no unit")
    return model


def _finite(stored: object, *shape: int | None) -> Floats:
    array = expect(stored, *shape)
    if not np.isfinite(array).all():
        raise ValueError("the monitor holds numbers that are not finite")
    return array


def _bounds(state: State, columns: int) -> Bounds:
    names = "frozen_after", "pinned_after", "vanished_after"
    waits = [expect(state[name], columns, dtype=np.int64) for name in names]
    if np.min(waits) < SHORTEST_RUN:  # The room for a batch's ended runs is reckoned from this.
        raise ValueError("the monitor's run lengths are too short")
    return Bounds(expect(state["low"], columns), expect(state["high"], columns), *waits)


def _features(state: State, dim: int, columns: int) -> Features:
    features = Features(
        columns=expect(state["columns"], dim, dtype=np.int64),
        switches=expect(state["switches"], dim, dtype=np.int64),
        effects=_finite(state["effects"], dim),
        differenced=expect(state["differenced"], dim, dtype=bool),
        centre=_finite(state["centre"], dim),
        gain=_finite(state["gain"], dim),
        serial=bool(state["serial"]),
        lags=int(state["lags"]),
        step=int(state["step"]),
    )
    sources = np.append(features.columns, features.switches)
    if not (0 <= sources.min() <= sources.max() < columns and 0 <= features.lags <= MOST_LAGS):
        raise ValueError("the monitor refers to columns or rows that it does not have")
    return features


def _detector(state: State, dim: int, width: int) -> Detector:
    return Detector(dim, _finite(state["mean"], width), _finite(state["whitener"], width, width))


def _smoother(state: State, bands: int) -> Smoother:
    low, high = expect(state["band_low"], bands), expect(state["band_high"], bands)
    return Smoother(low, high, float(state["edge_score"]))


def _calibration(state: State) -> Calibration:
    scores = _finite(state["scores"], None)
    bulk = (
        None
        if state["bulk"] is None
        else Bulk(*(float(state["bulk"][name]) for name in Bulk._fields))
    )
    if len(scores) < 2 or not (bulk is None or (bulk.power > 0 and np.isfinite(bulk).all())):
        raise ValueError("the monitor's limit cannot be worked out")
    return Calibration(scores, bulk)


def _baseline(state: State, columns: Ints) -> Baseline:
    dim = len(columns)
    sums = _finite(state["sums"], None, dim + 1, dim + 1)
    if not len(sums) or (sums[:, -1, -1] <= 0).any():
        raise ValueError("the monitor has a block without rows")
    centre, scale = _finite(state["centre"], dim), _finite(state["scale"], dim)
    counters = expect(state["counters"], dim, dtype=bool)
    return Baseline(columns, centre, scale, sums, float(state["shrinkage"]), counters)
