"""Filling gaps. Only covary also tests itself and gives intervals in the time that is measured."""

import covary
from benchmarks.accuracy.filling import gappy, iterative_imputer, rmse
from benchmarks.race import Contest, race


@race("Fill PM, scattered", 10, name="PM", shape="scattered")
@race("Fill PM, day-long", 10, name="PM", shape="day-long")
@race("Fill PM, outages", 10, name="PM", shape="outage")
@race("Fill House, scattered", 10, name="House", shape="scattered")
@race("Fill House, day-long", 10, name="House", shape="day-long")
@race("Fill House, outages", 10, name="House", shape="outage")
def fill(name, shape):
    truth, table, unit = gappy(name, shape, seed=0)

    def excess_error(ours, theirs):
        return max(rmse(ours.values, truth, table, unit) - rmse(theirs, truth, table, unit), 0)

    peers = {"IterativeImputer": lambda: iterative_imputer(table)}
    return Contest(lambda: covary.fill(table), peers, excess_error)
