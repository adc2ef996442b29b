import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import genclf as gc
from genclf.cli import main

pytestmark = pytest.mark.usefixtures("small_batches")

X, y = gc.load_penguins()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder that holds penguins.csv."""
    monkeypatch.chdir(tmp_path)
    X.assign(species=y).to_csv("penguins.csv", index=False)

    def run(command, status=0):
        found = main(command.split())
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def probabilities(printed):
    return pd.read_csv(io.StringIO(printed.out)).drop(columns="predicted").to_numpy()


@pytest.mark.parametrize(
    ("options", "name", "settings"),
    [
        ("--model nb", "NaiveBayes", {}),
        ("--model lda --inference map", "LDA", {"inference": "map"}),
        ("--model qda", "QDA", {}),
        ("--model joint", "JointBayes", {}),
        ("--model logistic", "LogisticRegression", {}),
        ("--model mlp", "MLPClassifier", {"random_state": 0}),
    ],
)
def test_fit_and_predict_give_what_the_library_gives(run, options, name, settings):
    said = run(f"fit penguins.csv --target species {options} --out model").out
    assert "body_mass_g number, 2 missing" in " ".join(said.split())
    X.iloc[:, ::-1].assign(extra="x").to_csv("new.csv")
    found = pd.read_csv(io.StringIO(run("predict model new.csv").out))
    expected = getattr(gc, name)(**settings).fit(X, y)
    assert found.columns.tolist() == ["predicted", "p_Adelie", "p_Chinstrap", "p_Gentoo"]
    assert found["predicted"].tolist() == expected.predict(X).tolist()
    np.testing.assert_allclose(found.iloc[:, 1:], expected.predict_proba(X), atol=1e-9)
    assert "Chinstrap" in run("show model").out


@pytest.mark.parametrize("name", ["NaiveBayes", "JointBayes", "LogisticRegression"])
def test_a_model_from_python_meets_its_own_categories(run, name):
    table = pd.DataFrame(
        {
            "year": X["year"].astype("category"),
            "code": X["island"].map({"Biscoe": "01", "Dream": "1", "Torgersen": "true"}),
            "heavy": X["body_mass_g"] > 4000,
            "long": (X["bill_length_mm"] > 44).astype("category"),
        }
    )
    model = getattr(gc, name)().fit(table, y)
    model.save("model")
    table.to_csv("new.csv", index=False)
    printed = run("predict model new.csv")
    np.testing.assert_allclose(probabilities(printed), model.predict_proba(table), atol=1e-12)
    assert printed.err == ""


def test_unused_columns_need_not_be_in_the_file(run):
    model = gc.GenerativeClassifier([("bill", gc.Normal(), ["bill_length_mm"])]).fit(X, y)
    model.save("model")
    X[["bill_length_mm"]].to_csv("new.csv", index=False)
    np.testing.assert_allclose(probabilities(run("predict model new.csv")), model.predict_proba(X))


def test_text_column(run, write):
    write("note,kind\n" + "win a prize,spam\nsee you at lunch,ham\n" * 40, "notes.csv")
    write("note\nprize\nlunch\n", "new.csv")
    run("fit notes.csv --target kind --text note --out model")
    run("predict model new.csv --out out.csv")
    assert pd.read_csv("out.csv")["predicted"].tolist() == ["spam", "ham"]


def test_unseen_categories_give_one_warning(run):
    run("fit penguins.csv --target species --out model")
    X.assign(island=[f"Isle {row // 100}" for row in range(344)]).to_csv("new.csv")
    printed = run("predict model new.csv")
    assert len(probabilities(printed)) == 344
    assert printed.err.count("\n") == 1
    assert "island" in printed.err


def test_compare_ranks_and_reports(run, tmp_path):
    said = run("compare penguins.csv --target species --model nb --folds 3 --report out.html").out
    models = {"map": gc.NaiveBayes(inference="map"), "bayes": gc.NaiveBayes()}
    expected = gc.compare(models, X, y, cv=3)
    line = next(line for line in said.splitlines() if line.startswith("naive Bayes (MAP)"))
    assert f"{expected.loc['map', 'log_loss']:.4f}" in line
    assert "naive Bayes (posterior)" in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_demo(run, tmp_path):
    said = run("demo").out
    for part in ["CC0", "QDA (MAP)", "LDA (posterior)", "logistic", "MLP", "ArviZ", "demo.html"]:
        assert part in said
    assert "QDA (MAP)" in (tmp_path / "genclf-demo.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit penguins.csv --target speceis --out new", 1, "Did you mean 'species'?"),
        ("fit penguins.csv --target species --drop yeer --out new", 1, "Did you mean 'year'?"),
        ("fit penguins.csv --target species --out penguins.csv", 1, "is an input"),
        ("fit penguins.csv --target species --out nowhere/new", 1, "no folder nowhere"),
        ("fit penguins.csv --target species --model mlp --inference map --out new", 1, "applies"),
        ("fit penguins.csv --target species --model forest --out new", 2, "'qda'"),
        (
            "fit penguins.csv --target species --model qda --inference exact --out new",
            1,
            "Use --inference auto",
        ),
        ("fit penguins.csv --out new", 2, "--target"),
        ("compare absent.csv --target species --report new", 1, "absent.csv: No such file"),
        ("predict model late.csv", 1, "'soon' in row 345"),
        ("predict model late.csv --out new", 1, "'soon' in row 345"),
        ("predict unnamed penguins.csv", 1, "no column names"),
        ("predict penguins.csv model", 1, "penguins.csv"),
        ("show absent", 1, "absent"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, tmp_path, command, status, message):
    gc.NaiveBayes().fit(X, y).save("model")
    gc.NaiveBayes().fit(X[["year"]].to_numpy(), y).save("unnamed")
    X.assign(year=[2007] * 343 + ["soon"]).to_csv("late.csv", index=False)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    printed = run(command, status)
    assert message in printed.err
    assert printed.err.count("\n") == 1
    assert printed.out == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "genclf.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "predict" in result.stdout
    assert not imported & {"numpy", "pandas", "pyarrow", "sklearn", "torch"}
