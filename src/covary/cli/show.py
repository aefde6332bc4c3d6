"""`covary show`: what a model file holds."""

from typing import Any

from covary.cli import output
from covary.cli.models import ModelFile, describe, gaussian_record, monitor_record, show_variances
lazy from covary.api import load


def show(model: ModelFile, as_json: output.AsJson = False) -> None:
    """Describe a saved model."""
    saved = load(model)
    if as_json:
        output.show_json({"kind": saved.kind, **_record(saved)})
    elif saved.kind == "gaussian":
        describe(saved)
    elif saved.kind == "monitor":
        output.say(repr(saved))
        output.say_each(saved.notes)
        output.say()
        describe(saved.gaussian)
    else:
        output.say(repr(saved))
        if saved.kind in ("pca", "genotype_pca"):
            show_variances(saved)


def _record(saved: Any) -> dict[str, Any]:
    if saved.kind == "gaussian":
        return gaussian_record(saved)
    if saved.kind == "monitor":  # Its Gaussian lacks any empty column, and `columns` is that one's.
        return monitor_record(saved) | gaussian_record(saved.gaussian)
    return dict(saved.to_state())
