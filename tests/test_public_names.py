"""The public names are a promise. The reference pages list them, and must agree with the code."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
import typer

import covary
from covary.cli import app

DOCS = Path(__file__).parents[1] / "docs"
SECTIONS = dict(
    re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## )", (DOCS / "api.md").read_text("utf-8"), re.S | re.M)
)

MEMBERS = {
    "Gaussian": """isotropic diagonal low_rank from_precision from_scipy to_scipy columns dim rank
        mean std cov corr precision sparse_precision partial_corr parameter_count form logpdf pdf
        squared_mahalanobis whiten impute sample cdf logcdf probability quantile interval ellipse
        marginal condition affine observe product log_overlap entropy kl independent edges save""",
    "Moments": "of columns count weight mean scatter cov save",
    "Monitor": """fit check whatif expected with_false_alarm columns gaussian false_alarm limit
        measured_rate block_rates serial lags notes save""",
    "PCA": """columns mean components variances variance_ratio noise_variance loadings gaussian
        transform inverse_transform scores reconstruct residual t2 q save""",
}


@pytest.mark.parametrize("module", SECTIONS)
def test_the_reference_lists_exactly_what_is_exported(module):
    mentioned = set(re.findall(r"`(\w+)[(`]", SECTIONS[module]))
    exported = set(import_module(module).__all__)
    assert exported <= mentioned
    first_cells = re.findall(r"^\| (`.*?) \|", SECTIONS[module], re.M)
    assert set(re.findall(r"`(\w+)[(`]", " ".join(first_cells))) <= exported


@pytest.mark.parametrize("module", ["covary", "covary.bayes"])
def test_arguments_keep_their_names_and_order(module):
    signatures = re.findall(r"^\| `(\w+)\((.*?)\)`", SECTIONS[module], re.M)
    assert signatures
    for name, arguments in signatures:
        function = getattr(import_module(module), name)
        assert list(inspect.signature(function).parameters) == arguments.split(", ")


@pytest.mark.parametrize("name", MEMBERS)
def test_classes_keep_their_members(name):
    kind = getattr(covary, name)
    assert set(MEMBERS[name].split()) <= {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}


def options_by_command(command, path=""):
    if hasattr(command, "commands"):
        for name, child in command.commands.items():
            yield from options_by_command(child, f"{path} {name}".strip())
    else:
        flags = (flag for each in command.params for flag in each.opts + each.secondary_opts)
        yield path, {flag for flag in flags if flag.startswith("--")}


def test_the_reference_lists_exactly_the_commands_and_options():
    table, rest = (DOCS / "cli.md").read_text("utf-8").split("## Shared options")
    shared = set(re.findall(r"`(--[\w-]+)`", rest))
    rows = re.findall(r"^\| `([a-z ]*[a-z])[ A-Z]*` \|.*\|(.*)\|$", table, re.M)
    listed = {name: set(re.findall(r"--[\w-]+", options)) for name, options in rows}
    actual = dict(options_by_command(typer.main.get_command(app)))
    assert {name: flags - shared for name, flags in actual.items()} == listed
    assert shared <= set().union(*actual.values())
