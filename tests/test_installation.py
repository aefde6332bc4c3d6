"""What a program that imports covary can count on."""

import inspect
import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import covary

PACKAGE = Path(covary.__file__).parent


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("module", ["covary", "covary.cli"])
def test_importing_loads_nothing_heavy(module):
    loaded = python(f"import sys, {module}; print(*sys.modules)").split()
    heavy = {"numba", "polars", "plotly", "dask", "sklearn", "scipy", "pandas"}
    assert not heavy & set(loaded)


def test_it_is_marked_as_typed():
    assert (PACKAGE / "py.typed").exists()


def test_class_methods_can_be_sent_to_workers_before_their_first_use():
    """They are pickled with their globals, which here include imports that are still lazy."""
    printed = python("""
import cloudpickle, covary, pickle
methods = covary.Moments.of_block, covary.Monitor.fit, covary.Gaussian.from_scipy, covary.Moments.of
*_, of = pickle.loads(cloudpickle.dumps(methods))
print(of([[1.0], [3.0]]).mean)
""")
    assert printed.strip() == "[2.]"


def test_first_calls_may_come_from_several_threads_at_once():
    python(
        """
from concurrent.futures import ThreadPoolExecutor
import covary, numpy as np
rows = np.random.default_rng(0).normal(size=(500, 4))
names = ["fit", "pca", "fill", "graphical_lasso", "normality"] * 2
with ThreadPoolExecutor(len(names)) as pool:
    list(pool.map(lambda name: getattr(covary, name)(rows), names))
""",
        timeout=120,
    )


@pytest.mark.parametrize("name", [name for name in dir(covary) if not name.startswith("_")])
def test_every_public_name_has_a_docstring(name):
    value = getattr(covary, name)
    assert value.__doc__
    members = vars(value).items() if inspect.isclass(value) else ()
    bare = [
        member
        for member, code in members
        if isinstance(code, property | classmethod) or inspect.isfunction(code)
        if not member.startswith("_") and not inspect.getdoc(getattr(value, member))
    ]
    assert bare == []


def fitted_mean(seed):
    return covary.fit(np.random.default_rng(seed).normal(size=(200_000, 4))).mean


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_after_a_fork():
    before = fitted_mean(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(fitted_mean, [0]).get(timeout=60) == before).all()


def test_blas_keeps_its_threads():
    fitted_mean(0)
    before = threadpool_info()
    fitted_mean(1)
    assert threadpool_info() == before


def test_it_works_where_nothing_can_be_cached(tmp_path):
    """A file stands where each cache folder would go, which stops even the superuser."""
    shutil.copytree(PACKAGE, tmp_path / "covary", ignore=shutil.ignore_patterns("__pycache__"))
    blocked = tmp_path / "covary" / "kernels" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    code = "import covary; print(covary.__file__, covary.Gaussian(0, 1).sample(3).shape)"
    printed = python(code, cwd=tmp_path, env=os.environ | homes)
    assert printed.split() == [str(tmp_path / "covary" / "__init__.py"), "(3,", "1)"]


def test_a_cached_kernel_follows_changes_to_the_files_that_it_calls(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "covary", ignore=shutil.ignore_patterns("__pycache__"))
    kernels = tmp_path / "covary" / "kernels"
    (kernels / "outer.py").write_text(
        "from covary.kernels.inner import number\nfrom covary.kernels.jit import kernel\n"
        "@kernel\ndef call(): return number()"
    )
    for number in "1", "22":
        (kernels / "inner.py").write_text(
            f"from covary.kernels.jit import helper\n@helper\ndef number(): return {number}"
        )
        printed = python("from covary.kernels.outer import call; print(call())", cwd=tmp_path)
        assert printed.strip() == number
    assert list(kernels.glob("__pycache__/outer.*.nbi"))
