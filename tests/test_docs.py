"""Every Python example in the README, the docs and the docstrings runs."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}
DOCUMENTED = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "genclf").rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", EXAMPLES)
def test_page(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), namespace)
    assert "gc" in namespace
    import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("module", DOCUMENTED)
def test_docstrings(module):
    result = doctest.testmod(import_module(module))
    assert result.attempted and not result.failed
