import os
from pathlib import Path

import pytest
from hypothesis import settings

import genclf as gc

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and R's reference outputs."""
    default = Path(__file__).parents[2] / "shared"
    folder = Path(os.environ.get("GENCLF_REFERENCE_DIR", default))
    if not (folder / "reference").is_dir():
        pytest.skip(f"no reference data in {folder}; set GENCLF_REFERENCE_DIR")
    return folder


@pytest.fixture
def penguins():
    return gc.load_penguins()
