"""`covary demo`"""

from pathlib import Path

from covary.cli import output
from covary.cli.precompile import compiling_ahead
from covary.cli.report import Page, as_record, show_verdict
from covary.errors import FileError
lazy from covary.reporting.building import matched, simulate_building
lazy from covary.reporting.report import report
lazy from covary.tables.files import write


@compiling_ahead()
def demo(out: Page = Path("demo.html"), as_json: output.AsJson = False) -> None:
    """Simulate a nine-room building with planted faults, and report on it."""
    output.guard(out)
    table, planted = simulate_building()
    readings = out.with_name("simulated-building.csv")
    if readings == out:
        raise FileError(f"the simulated readings go to {out}; give the page another name")
    write([table], readings)
    output.note(
        "These data are simulated: four weeks of CO2 readings from nine rooms that share air, "
        f"with gaps and {len(planted)} planted faults."
    )
    written = report(readings, out, title="A simulated building")
    found = [matched(fault, written.result) for fault in planted]
    if as_json:
        faults = [
            {"kind": fault.kind, "room": fault.room, "description": fault.description}
            | {"start_row": fault.rows[0], "end_row": fault.rows[-1], "found": episode}
            for fault, episode in zip(planted, found, strict=True)
        ]
        output.show_json({"simulated": True, "planted": faults, **as_record(written)})
    else:
        show_verdict(written)
        output.say()
        rows = []
        for fault, episode in zip(planted, found, strict=True):
            outcome = "not found"
            if episode is not None:
                kind = getattr(episode, "kind", "event")
                outcome = f"{episode.sensors[0]}: {kind}, from {episode.start:%d %b %H:%M}"
            start = f"{table['time'][fault.rows[0]]:%d %b %H:%M}"
            rows.append((f"{fault.room}: {fault.description}", start, outcome))
        output.show_table(("Planted", "From", "Found"), rows)
    output.note(f"Wrote {readings} and {out}. Open {out} in a browser.")
