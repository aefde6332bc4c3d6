"""The calls that look at a file to decide which part of covary handles it."""

from importlib import import_module
from typing import Any

from covary import archive
from covary.typing import FilePath

# Named, not imported, so that loading one kind of model does not load every package.
_KINDS = {
    "gaussian": "covary.gaussian:Gaussian",
    "moments": "covary.moments:Moments",
}


def load(path: FilePath) -> Any:
    """Read a model file that `save` wrote. The result has the type that was saved."""
    return archive.read(path, _restore)


def _restore(kind: str, state: archive.State) -> archive.Saved:
    module, name = _KINDS[kind].split(":")
    saved: type[archive.Saved] = getattr(import_module(module), name)
    return saved.from_state(state)
