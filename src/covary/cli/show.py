"""`covary show`: what a model file holds."""

from covary.cli import output
from covary.cli.models import ModelFile, describe, gaussian_of


def show(model: ModelFile, as_json: output.AsJson = False) -> None:
    """Describe a saved model."""
    from covary.api import load

    saved = load(model)
    if saved.kind != "gaussian" and not as_json:
        output.say(repr(saved))
    if saved.kind in ("gaussian", "monitor"):
        describe(gaussian_of(saved, model), as_json)
    elif as_json:
        output.show_json({"kind": saved.kind, **saved.to_state()})
