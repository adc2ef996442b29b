import base64
import os
import re
import shutil
import subprocess
from html import escape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.svm import SVC

import genclf as gc

ATTACK = "<script>document.title='ran'</script>"


def test_the_page_has_the_table_and_every_picture(dot, odd_penguins, tmp_path):
    models, path = {ATTACK: gc.QDA(), "企鹅": gc.NaiveBayes(), "svc": SVC()}, tmp_path / "a.html"
    table = gc.report(models, *odd_penguins, path)
    pd.testing.assert_series_equal(table["brier"], gc.compare(models, *odd_penguins)["brier"])
    page = path.read_text(encoding="utf-8")
    assert list(tmp_path.iterdir()) == [path]
    assert not pyplot.get_fignums()
    assert f"{table['log_loss'].iloc[0]:.4f}" in page
    assert "could not convert string" in page
    assert "<script" not in page
    assert "Not drawn" not in page
    images = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(images) == 8
    texts = set()
    for image in images:
        svg = base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"), validate=True)
        texts |= {text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert {"<script>", "$x^$", "_hidden", "企鹅"} <= texts


def test_a_browser_shows_names_as_text(penguins, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    gc.report({ATTACK: SVC()}, *penguins, tmp_path / "a.html")
    options = ["--headless", "--disable-background-networking", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--no-sandbox")  # Chromium will not start as root otherwise
    command = [browser, *options, f"--user-data-dir={tmp_path}", (tmp_path / "a.html").as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert "<title>Classifier comparison</title>" in page
    assert f'<th scope="row">{escape(ATTACK, quote=False)}</th>' in page


@pytest.mark.filterwarnings("ignore")
def test_what_cannot_be_drawn_and_silenced_warnings_are_listed(monkeypatch, penguins, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    X, y = penguins
    y = y.mask(np.arange(len(y)) == 0, "King")
    gc.report(gc.NaiveBayes(), X[["island", "sex"]], y, tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert re.findall("Not drawn. (.*?):", page) == ["Decision regions", "Plate diagram"]
    assert "no training row had their class" in page


def test_a_failure_leaves_the_earlier_file(penguins, tmp_path):
    (path := tmp_path / "a.html").write_text("earlier")
    with pytest.raises(ValueError, match="cv must be"):
        gc.report(gc.LDA(), *penguins, path, cv=1)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]
    for bad in (tmp_path, tmp_path / "absent" / "a.html"):
        with pytest.raises(ValueError, match="Cannot write"):
            gc.report(gc.LDA(), *penguins, bad)
