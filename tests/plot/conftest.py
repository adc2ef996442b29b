import shutil

import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def _closed_figures():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def dot():
    if not shutil.which("dot"):
        pytest.skip("Graphviz's dot program is not installed")


@pytest.fixture
def odd_penguins(penguins):
    """Names that HTML, mathtext and legends would each read as something else."""
    X, y = penguins
    columns = {"bill_length_mm": "$x^$", "bill_depth_mm": "<script>", "island": "_hidden"}
    classes = {"Adelie": "_hidden", "Chinstrap": "$x^$", "Gentoo": "<script>"}
    return X.rename(columns=columns), y.map(classes)
