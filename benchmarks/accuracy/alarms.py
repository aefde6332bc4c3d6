"""False alarms, detection, blame and what-if coverage, with every method at its defaults."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl
from scipy.special import chdtri, fdtri, ndtri

import covary
from benchmarks.race import public_data

RATE = 0.01
FAULT_ROW = 160
WEEK = 7 * 144
YEAR = 365 * 24

Checker = Callable[[pl.DataFrame], np.ndarray]


def plant(run: str) -> pl.DataFrame:
    values = np.loadtxt(public_data(f"tennessee_eastman/{run}.dat"))
    return pl.DataFrame(values.T if run == "d00" else values, orient="row")


def pump_runs() -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
    for path in sorted(public_data("skab").glob("*/[0-9]*.csv")):
        run = pl.read_csv(path, separator=";", try_parse_dates=True, infer_schema_length=None)
        yield run.drop("anomaly", "changepoint"), run["anomaly"].to_numpy() > 0


def house_weeks() -> list[tuple[pl.DataFrame, pl.DataFrame]]:
    """Every four weeks, with the week that follows."""
    path = public_data("appliances_energy/energydata_complete_resaved.csv.gz")
    house = pl.read_csv(path, infer_schema_length=None)
    house = house.with_columns(pl.col("date").str.to_datetime("%Y/%m/%d %H:%M"))
    starts = range(4 * WEEK, len(house) - WEEK, WEEK)
    return [(house[at - 4 * WEEK : at], house[at : at + WEEK]) for at in starts]


def air_years() -> list[tuple[pl.DataFrame, pl.DataFrame]]:
    path = public_data("beijing/pm25_wide.csv")
    air = pl.read_csv(path, null_values="NA", try_parse_dates=True, infer_schema_length=None)
    return [(air[at - YEAR : at], air[at : at + YEAR]) for at in range(YEAR, 4 * YEAR, YEAR)]


def numbers(table: pl.DataFrame) -> np.ndarray:
    """For the peers, which take no gaps: those are interpolated."""
    columns = table.select(pl.selectors.numeric().cast(pl.Float64).interpolate())
    return columns.fill_null(strategy="forward").fill_null(strategy="backward").to_numpy()


def monitor(normal: pl.DataFrame) -> Checker:
    fitted = covary.Monitor.fit(normal, RATE)
    return lambda new: fitted.check(new).alarm


def chi_square(normal: pl.DataFrame) -> Checker:
    fitted = covary.fit(numbers(normal))
    return lambda new: fitted.squared_mahalanobis(numbers(new)) > chdtri(fitted.rank, RATE)


def pca_t2_q(normal: pl.DataFrame) -> Checker:
    """85% of the variance, with an F limit on T2 and Box's limit on Q; each gets half the rate."""
    rows = numbers(normal)
    mean, scale, count = rows.mean(axis=0), rows.std(axis=0), len(rows)
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(np.corrcoef(rows.T)))
    kept = np.searchsorted(variances.cumsum() / variances.sum(), 0.85) + 1
    t2_limit = kept * (count - 1) / (count - kept) * fdtri(kept, count - kept, 1 - RATE / 2)
    total, squares = variances[kept:].sum(), (variances[kept:] ** 2).sum()
    q_limit = squares / total * chdtri(total**2 / squares, RATE / 2)

    def alarms(new: pl.DataFrame) -> np.ndarray:
        parts = ((numbers(new) - mean) / scale @ axes) ** 2
        t2, q = (parts[:, :kept] / variances[:kept]).sum(axis=1), parts[:, kept:].sum(axis=1)
        return (t2 > t2_limit) | (q > q_limit)

    return alarms


def elliptic_envelope(normal: pl.DataFrame) -> Checker:
    from sklearn.covariance import EllipticEnvelope

    fitted = EllipticEnvelope(contamination=RATE, random_state=0).fit(numbers(normal))
    return lambda new: fitted.predict(numbers(new)) < 0


def plant_rates(method: Callable[[pl.DataFrame], Checker]) -> tuple[float, float]:
    """False alarms on the normal run, and the mean share of faulty rows detected."""
    alarms = method(plant("d00"))
    detected = [alarms(plant(f"d{fault:02}_te"))[FAULT_ROW:].mean() for fault in range(1, 22)]
    return alarms(plant("d00_te")).mean(), np.mean(detected)


def pump_rates(method: Callable[[pl.DataFrame], Checker]) -> tuple[float, float]:
    """F1 and false alarms, pooled over the runs, each learnt from its first 400 rows."""
    runs = [(method(run[:400])(run[400:]), faulty[400:]) for run, faulty in pump_runs()]
    alarm, faulty = map(np.concatenate, zip(*runs, strict=True))
    return 2 * (alarm & faulty).sum() / (alarm.sum() + faulty.sum()), alarm[~faulty].mean()


def unaided_pump_rates() -> tuple[float, float]:
    """The shares of faulty and of normal rows in alarm, with no period given as normal."""
    runs = [(covary.Monitor.fit(run, robust=True).check(run).alarm, f) for run, f in pump_runs()]
    alarm, faulty = map(np.concatenate, zip(*runs, strict=True))
    return alarm[faulty].mean(), alarm[~faulty].mean()


def named_first(normal: pl.DataFrame, new: pl.DataFrame, trials: int = 260) -> dict[str, float]:
    """Bias each sensor in turn by 3 to 5 sd for 30 rows. A bias that gives no event is a miss."""
    fitted, rng = covary.Monitor.fit(normal), np.random.default_rng(0)
    mean, scale, rows = fitted.gaussian.mean, fitted.gaussian.std, numbers(new)
    hits = defaultdict(list)
    for trial in range(trials):
        sensor, at = trial % len(scale), rng.integers(len(rows) - 90)
        biased = rows[at : at + 90].copy()
        biased[30:60, sensor] += rng.choice([-1, 1]) * rng.uniform(3, 5) * scale[sensor]
        events = [
            e for e in fitted.check(biased).event_list if e.end_row >= 30 and e.start_row < 60
        ]
        blamed = max(events, key=lambda event: event.severity).sensors if events else ()
        hits["covary"].append(blamed[:1] == (fitted.columns[sensor],))
        hits["z-score"].append(
            np.abs((biased[30:60] - mean) / scale).mean(axis=0).argmax() == sensor
        )
    return {method: float(np.mean(found)) for method, found in hits.items()}


def whatif_coverage(periods: Iterable[tuple[pl.DataFrame, pl.DataFrame]]) -> dict[str, float]:
    """Give a random half of the columns in rows of the next period, and predict the rest."""
    rng, hits = np.random.default_rng(0), defaultdict(list)
    for normal, new in periods:
        fitted = covary.Monitor.fit(normal)
        for row in new.drop_nulls().sample(60, seed=0).iter_rows(named=True):
            chosen = rng.permutation(fitted.columns)[: len(fitted.columns) // 2].tolist()
            given = {name: row[name] for name in chosen}
            answer, plain = fitted.whatif(given), fitted.gaussian.condition(given)
            errors = np.abs([row[name] for name in answer.columns] - answer.mean)
            hits["covary"] += list(errors <= answer.upper - answer.mean)
            hits["plain Gaussian"] += list(errors <= ndtri(0.975) * plain.std)
    return {method: float(np.mean(found)) for method, found in hits.items()}


def main() -> None:
    weeks, years = house_weeks(), air_years()
    print("| Method | TEP false / detected | SKAB F1 / false | House false (worst) | PM false |")
    print("|---|---|---|---|---|")
    for method in (monitor, chi_square, pca_t2_q, elliptic_envelope):
        false, detected = plant_rates(method)
        f1, pump_false = pump_rates(method)
        house, air = ([method(a)(b).mean() for a, b in periods] for periods in (weeks, years))
        print(
            f"| {method.__name__} | {false:.1%} / {detected:.1%} | {f1:.3f} / {pump_false:.1%} "
            f"| {np.mean(house):.1%} ({max(house):.1%}) | {np.mean(air):.1%} |"
        )
    detected, false = unaided_pump_rates()
    print(f"\nSKAB with robust=True: {detected:.1%} detected, {false:.1%} false")
    for title, shares in {
        "Biased sensor named first, TEP": named_first(plant("d00"), plant("d00_te")),
        "Biased sensor named first, House": named_first(*weeks[0]),
        "Coverage of 95% what-if intervals, House": whatif_coverage(weeks),
        "Coverage of 95% what-if intervals, PM": whatif_coverage(years),
    }.items():
        print(f"\n{title}: " + ", ".join(f"{name} {share:.1%}" for name, share in shares.items()))
