import os
from pathlib import Path

import numpy as np
import pytest

PUBLIC_DATA = Path(os.environ.get("COVARY_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets. They are not part of the project, so only CI insists on them."""
    if not PUBLIC_DATA.is_dir():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing("no public data; set COVARY_DATA to its folder")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def saved_v1():
    """Model files of format version 1, which every later release must open."""
    return Path(__file__).parent / "fixtures" / "v1"


@pytest.fixture
def rng():
    return np.random.default_rng(0)
