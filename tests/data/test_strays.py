"""Numbers that a stray cell turned into strings are refused; categories like numbers are not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genclf as gc
from genclf.cli import main

y = np.arange(300) % 2


def ages(stray, row=217):
    cells = [str(18 + index % 30) for index in range(300)]
    cells[row] = stray
    return pd.DataFrame({"height": np.linspace(150, 190, 300), "age": cells})


def as_read_in_chunks(table, size):
    """A reader gives numbers to each chunk that has no stray cell."""
    for start in range(0, len(table), size):
        chunk = table[start : start + size]
        is_clean = chunk["age"].str.isdigit().all()
        yield chunk.astype({"age": int}) if is_clean else chunk, y[start : start + size]


@pytest.mark.parametrize("stray", ["?", "n/a", "-", " ", "", ".", "Unknown", "#DIV/0!", "N.A."])
@pytest.mark.parametrize("model", [gc.LDA(), gc.LogisticRegression(), gc.MLPClassifier()], ids=repr)
def test_fit_names_the_cell_and_the_way_out(model, stray):
    for table in (ages(stray), pl.from_pandas(ages(stray))):
        with pytest.raises(ValueError, match=r"'age'.*row 217.*to_numeric.*categorical=") as error:
            model.fit(table, y)
        assert repr(stray) in str(error.value)


@pytest.mark.parametrize("row", [3, 217])
def test_batches_name_the_cell(row):
    table, message = ages("?", row), rf"'age'.*('\?' in row {row}\b|row {row} holds '\?')"
    small = [(table[start : start + 5], y[start : start + 5]) for start in range(0, 300, 5)]
    for batches in (small, as_read_in_chunks(table, 5), as_read_in_chunks(table, 100)):
        with pytest.raises(ValueError, match=message):
            gc.NaiveBayes().fit_batches(batches)
    with pytest.raises(ValueError, match=message):
        gc.NaiveBayes().partial_fit(table, y)


def test_partial_fit_names_a_cell_of_an_earlier_batch():
    table = ages("?", 3)
    model = gc.NaiveBayes().partial_fit(table[:5], y[:5])
    with pytest.raises(ValueError, match=r"'\?' in an earlier batch"):
        model.partial_fit(table[5:], y[5:])
    model.set_params(categorical=["age"]).partial_fit(table[5:], y[5:])
    assert len(model.categories_["age"]) == 31


def test_dask_names_the_partition():
    lazy = pytest.importorskip("dask.dataframe").from_pandas(ages("-"), npartitions=3)
    with pytest.raises(ValueError, match=r"'age'.*'-' in row 17 of partition 2"):
        gc.NaiveBayes().fit(lazy, y)


def test_more_numbers_than_a_column_may_have_categories():
    table = pd.DataFrame({"income": [*map(str, range(1, 110_000)), "?"]})
    with pytest.raises(ValueError, match=r"'\?' in row 109999"):
        gc.NaiveBayes().fit(table, np.arange(110_000) % 2)


def test_a_mark_among_real_numbers_and_at_prediction():
    clean = ages("40").astype({"age": int})
    with pytest.raises(ValueError, match=r"'age'.*'\?' in row 217"):
        gc.LDA().fit(clean.assign(age=clean["age"].astype(object).mask(y.cumsum() > 108, "?")), y)
    with pytest.raises(ValueError, match=r"'age', row 217 holds '\?'"):
        gc.LDA().fit(clean, y).predict(ages("?"))


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3", "4+"],
        ["1", "2", "3", "4", "5", "n/a"],
        [*map(str, range(30)), "30+"],
        [*map(str, range(1, 23)), "X", "Y", "?"],
        [str(10_001 + 7 * index) for index in range(45)],
        [*(f"{2100 + 400 * index:05}" for index in range(45)), "?"],
    ],
)
def test_categories_that_look_like_numbers_fit(levels):
    table = pd.DataFrame({"code": np.resize(levels, 300)})
    for model in (gc.NaiveBayes(), gc.LogisticRegression()):
        assert model.fit(table, y).categories_["code"] == tuple(sorted(levels))


@pytest.mark.parametrize("stray", ["?", "n/a", "-", " "])
def test_the_command_line_reads_a_mark_as_missing(stray, tmp_path, capsys):
    ages(stray).assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    out = str(tmp_path / "model")
    assert main(["fit", str(tmp_path / "rows.csv"), "--target", "label", "--out", out]) == 0
    assert "number, 1 missing" in capsys.readouterr().out
    assert gc.load(out).feature_kinds_["age"] == "number"
