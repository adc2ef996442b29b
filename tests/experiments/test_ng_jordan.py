import numpy as np
import pandas as pd
import pytest

from experiments import ng_jordan, running
from experiments.ng_jordan_protocol import SIZES


def test_logistic_regression_overtakes_only_once_it_stays_ahead():
    index = pd.MultiIndex.from_product([["b", "a"], [2, 4, 6, 8]], names=["task", "m"])
    curves = pd.DataFrame({"naive_bayes": 2, "logistic": [1, 3, 1, 1, 1, 1, 1, 3]}, index)
    assert ng_jordan.overtakes(curves).to_dict() == {"b": "6", "a": "never"}


def test_the_sizes_are_the_papers(shared):
    points = {(name, m) for name, sizes in SIZES.items() for m in sizes}
    assert points == set(ng_jordan.published().index)


@pytest.mark.parametrize("with_points", [False, True])
def test_the_report_gives_the_gap_or_names_the_skip(with_points, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GENCLF_REFERENCE_DIR", str(tmp_path))
    for module in (running, ng_jordan):
        monkeypatch.setattr(module, "OUTPUT", tmp_path)
    points = pd.DataFrame({"task": "lenses", "m": SIZES["lenses"], "naive_bayes": 0.25})
    if with_points:
        (tmp_path / "reference").mkdir()
        paper = points.rename(columns={"task": "dataset"}).assign(logistic=0.33)
        paper.to_csv(tmp_path / "reference" / "ng_jordan_figure1.csv", index=False)
    added = np.where(points["m"].isin(ng_jordan.stages("lenses")), 0.2, np.nan)
    ours = points.assign(naive_bayes=0.26, logistic=0.3, **dict.fromkeys(ng_jordan.ADDED, added))
    ng_jordan.report(pd.concat([ours, ours]))
    printed = " ".join(capsys.readouterr().out.split())
    assert ("Skipped the comparison with Ng and Jordan" in printed) != with_points
    assert ("naive_bayes 0.01 0.02 yes logistic 0.03 0.02 NO" in printed) == with_points
    assert (tmp_path / "ng_jordan.png").exists()
