import csv

import numpy as np
import pytest

from genclf.cli.output import whole_or_nothing, write_predictions


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("=5", "'=5"),
        (-1, "-1"),
        ("-", "-"),
        ('a, "b"\nc', 'a, "b"\nc'),
    ],
)
def test_labels_stay_text(tmp_path, label, cell):
    write_predictions(tmp_path / "out", [label, "other"], [np.array([[0.75, 0.25]])])
    with (tmp_path / "out").open(newline="") as file:
        header, row = csv.reader(file)
    assert header == ["predicted", f"p_{label}", "p_other"]
    assert row == [cell, "0.75", "0.25"]


@pytest.mark.parametrize("to_file", [True, False])
def test_a_failure_leaves_nothing_behind(write, tmp_path, capsys, to_file):
    out = write("earlier")
    with pytest.raises(KeyboardInterrupt), whole_or_nothing(out if to_file else None) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert out.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [out]
    assert capsys.readouterr().out == ""
