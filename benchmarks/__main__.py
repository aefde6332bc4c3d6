"""Race covary against its peers, check that the answers agree, and print a Markdown table."""

import argparse
import contextlib
import os
import pkgutil
import platform
import re
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from threadpoolctl import threadpool_info

from benchmarks.race import RACES, Contest, Race, best_time, peak_bytes, print_row, readable_time
from covary.threads import thread_count

HEADINGS = ("Workload", "covary", "Fastest peer", "Ratio", "Target", "Peak memory", "Other peers")


def main() -> int:
    options = _parse_arguments()
    chosen = _select(options.names)
    if options.list or not chosen:
        print("\n".join(f"{race.area}: {race.title}" for race in chosen) or "No race matches.")
        return 0 if chosen else 2
    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    agreed = True
    for race in chosen:
        try:
            # Starting a Dask cluster sets variables that would slow every later subprocess.
            with patch.dict(os.environ):
                contest = race.prepare()
        except FileNotFoundError as error:
            print_row(race.title, *[""] * (len(HEADINGS) - 2), f"skipped: {error}")
            continue
        agreed &= _run(race, contest, options.repeats, options.peers)
    print(f"\n{_hardware()}")
    return 0 if agreed else 1


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="an area, or a pattern in a race's title")
    parser.add_argument("--list", action="store_true", help="name the races without running them")
    parser.add_argument("--peers", default="", help="run only peers whose name has this pattern")
    parser.add_argument("--repeats", type=int, default=5, help="runs to take the best of")
    return parser.parse_args()


def _select(names: list[str]) -> list[Race]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    areas = {module.name for module in modules if not module.ispkg} - {"__main__"}
    patterns = [name for name in names if name not in areas]
    for area in sorted(areas & set(names) or areas):
        import_module(f"benchmarks.{area}")
    return [race for race in RACES if re.search("|".join(patterns), race.title, re.IGNORECASE)]


def _run(race: Race, contest: Contest, repeats: int, peer_pattern: str) -> bool:
    """Print the race's row. False if there were peers' answers, and none agreed with ours."""
    ours = best_time(contest.ours, repeats, warm_up=True)
    memory = f"{peak_bytes(contest.ours) / 1e6:,.1f} MB"
    agreeing, differing, notes = {}, [], []
    for name, call in contest.peers.items():
        if not re.search(peer_pattern, name, re.IGNORECASE):
            continue
        try:
            peer = best_time(call, repeats)
        except ImportError, FileNotFoundError:
            notes.append(f"{name} absent")
        except Exception as failure:
            print(f"{name}: {failure}", file=sys.stderr)
            notes.append(f"{name} fails")
        else:
            error = contest.error(ours.answer, peer.answer)
            if error <= contest.tolerance:
                agreeing[name] = peer.seconds
            else:
                differing.append(
                    f"{name} {readable_time(peer.seconds)} (**differs** by {error:.1e})"
                )
    ranked = [
        f"{name} {readable_time(agreeing[name])}" for name in sorted(agreeing, key=agreeing.get)
    ]
    fastest, ratio, target = "", "", f"{race.target:g}x"
    if ranked:
        speedup = min(agreeing.values()) / ours.seconds
        fastest, ratio = ranked[0], f"**{speedup:.{2 if speedup < 10 else 0}f}x**"
        target += "" if speedup >= race.target else ", missed"
    others = "; ".join(ranked[1:] + differing + notes)
    print_row(race.title, readable_time(ours.seconds), fastest, ratio, target, memory, others)
    return bool(agreeing) or not differing


def _hardware() -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    libraries = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'default')} kernel)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return (
        f"{processor}, {thread_count()} of {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, {', '.join(sorted(libraries))}."
    )


if __name__ == "__main__":
    sys.exit(main())
