from urllib.error import URLError

import pandas as pd
import pytest

from experiments import datasets


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty data folder, and an OpenML that cannot be reached."""

    def offline(*_, **__):
        raise URLError("offline")

    monkeypatch.setenv("GENCLF_REFERENCE_DIR", str(tmp_path))
    # Below fetch_openml, so that it still checks our arguments.
    monkeypatch.setattr("sklearn.datasets._openml.urlopen", offline)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path / "cache"))
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def test_a_file_is_read_with_only_empty_cells_missing(folder):
    (folder / "pima.csv").write_text("size,kind,label\n1.5,None,a\n,,b\n")
    X, y = datasets.load("pima")
    assert X.isna().to_numpy().tolist() == [[False, False], [True, True]]
    assert y.tolist() == ["a", "b"]


def test_smarket_loses_the_column_that_gives_its_label_away(folder):
    (folder / "smarket.csv").write_text("Lag1,Today,label\n0.1,0.2,Up\n")
    assert list(datasets.load("smarket")[0]) == ["Lag1"]


@pytest.mark.filterwarnings("ignore:A network error")
def test_tables_that_cannot_be_had_are_named_and_skipped(capsys):
    ((name, X, y),) = datasets.available(["crabs", "iris", "sonar"])
    assert (name, X.shape, y[0]) == ("iris", (150, 4), "setosa")
    printed = capsys.readouterr().out
    assert "Skipped crabs" in printed
    assert "Skipped sonar: OpenML did not supply it (<urlopen error offline>)" in printed


def test_penguins_need_no_file():
    assert datasets.load("penguins")[0].shape == (344, 7)


@pytest.mark.parametrize(
    ("name", "numeric", "other", "labels"),
    [
        ("adult_continuous", ["age", "TBG"], [], "1231"),
        ("adult_discrete", [], ["sex"], "1231"),
        ("lymphography", [], ["age", "sex", "TBG"], "1231"),
        ("optdigits_23", ["age", "TBG"], ["sex"], "23"),
        ("sick", ["age"], ["sex"], "1231"),
    ],
)
def test_a_download_is_cut_to_the_named_table(monkeypatch, name, numeric, other, labels):
    def fetch(**request):
        assert datasets.OPENML[name].items() <= request.items()
        table = {"age": [1, 2, 3, 4], "sex": pd.Categorical(["f", None, "m", "f"]), "TBG": 0.0}
        return pd.DataFrame(table), pd.Series(list("1231"), dtype="category")

    monkeypatch.setattr(datasets.datasets, "fetch_openml", fetch)
    X, y = datasets.load(name)
    assert list(X.select_dtypes("number")) == numeric
    assert list(X.select_dtypes(exclude="number")) == other
    assert "".join(y) == labels
    assert list(X.index) == list(y.index) == list(range(len(labels)))
