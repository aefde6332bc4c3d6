"""Forms as plain states, for model files and pickles."""

from importlib import import_module
from typing import Any

from covary.forms.base import Form
from covary.forms.constants import WithConstants

_KINDS = {
    "dense": "dense:Dense",
    "diagonal": "diagonal:Diagonal",
    "isotropic": "diagonal:Isotropic",
    "low-rank": "low_rank:LowRank",
    "sparse-precision": "sparse:SparsePrecision",
}


def form_to_state(form: Form) -> dict[str, Any]:
    return {"kind": form.kind, **form.to_state()}


def form_from_state(state: dict[str, Any]) -> Form:
    module, name = _KINDS[state["kind"]].split(":")
    structure: type[Form] = getattr(import_module(f"covary.forms.{module}"), name)
    form = structure.from_state(state)
    return WithConstants.from_state({**state, "inner": form}) if "varying" in state else form
