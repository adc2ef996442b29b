"""Redraw the pictures in the docs by running their code: `python -m experiments.pictures`."""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = ("tutorial.md", "analysis.md")
_CODE_OR_IMAGE = re.compile(r"^```python\n(.*?)^```|^!\[[^]]*\]\((.*?)\)", re.DOTALL | re.MULTILINE)


def redraw(page: Path, folder: Path) -> list[Path]:
    """Each image gets the oldest figure that the code above it has left open."""
    namespace: dict[str, object] = {}
    written = []
    with TemporaryDirectory() as scratch, chdir(scratch):
        for code, image in _CODE_OR_IMAGE.findall(page.read_text(encoding="utf-8")):
            if code:
                pyplot.close("all")
                exec(code, namespace)
                continue
            figure = pyplot.figure(pyplot.get_fignums()[0])
            written.append(folder / image)
            written[-1].parent.mkdir(exist_ok=True)
            figure.savefig(written[-1], dpi=100, bbox_inches="tight")
            pyplot.close(figure)
    return written


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    for name in PAGES:
        print(*redraw(DOCS / name, DOCS), sep="\n")
