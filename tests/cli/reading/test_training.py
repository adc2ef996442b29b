import re

import numpy as np
import pandas as pd
import pytest

from genclf.cli.reading.training import read_training
from genclf.data.datasets import load_penguins

pytestmark = pytest.mark.usefixtures("small_batches")

X, y = load_penguins()
PENGUINS = X.assign(species=y)
CLEAN = PENGUINS.to_csv(index=False, lineterminator="\n")
LINES = CLEAN.splitlines()
EUROPEAN = PENGUINS.to_csv(index=False, sep=";", decimal=",")


def with_cell(column, row, cell):
    """The penguins file with another cell in that line of the file."""
    table = PENGUINS.astype({column: object})
    table.loc[row - 2, column] = cell
    return table.to_csv(index=False)


def with_mass(spell, **options):
    mass = PENGUINS["body_mass_g"].map(spell, na_action="ignore")
    return PENGUINS.assign(body_mass_g=mass).to_csv(index=False, **options)


def assert_is_penguins(path, **options):
    features, labels = read_training(path, "species", **options).whole()
    assert features.columns.tolist() == X.columns.tolist()
    for name, column in X.items():
        if column.dtype.kind in "fi":
            assert features[name].dtype == np.float64
            np.testing.assert_array_equal(features[name], column)
        else:
            assert features[name].astype(object).fillna("").tolist() == column.fillna("").tolist()
    assert labels.tolist() == y.tolist()


SHUFFLED_INDEX = PENGUINS.set_axis(np.random.default_rng(0).permutation(1000)[:344])
SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": PENGUINS.to_csv(index=False, decimal=","),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9).replace("e\n", "e\r", 99),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": PENGUINS.to_csv(index=False, quoting=1).replace(",", ", "),
    "title": "Penguins, 2007 to 2009\n\n" + CLEAN,
    "padded title": "species,,,,,,,\n,,,,,,,\n" + CLEAN,
    "title and decimal commas": "sep=;\nPenguins\n" + EUROPEAN,
    "groups above the header": "Place,Bill,Bill,Body,Body,,Time,Label\n" + CLEAN,
    "empty rows": "\n".join([*LINES[:9], "", "  ", ",,,,,,,", *LINES[9:], ",,,,,,,", "", ""]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": "\n".join([LINES[0], *(f"{x}," for x in LINES[1:])]),
    "joined files": "\n".join([*LINES[:99], LINES[0], *LINES[99:]]),
    "thousands commas": with_mass("{:,.0f}".format),
    "thousands spaces": with_mass(lambda g: f"{g:,.0f}".replace(",", "\xa0")),
    "thousands points": with_mass(lambda g: f"{g:,.0f}".replace(",", "."), sep=";", decimal=","),
    "pandas index": SHUFFLED_INDEX.to_csv(),
    "index saved twice": SHUFFLED_INDEX.reset_index(names="Unnamed: 0").to_csv(),
    "reset index": SHUFFLED_INDEX.reset_index().to_csv(index=False),
    "R row names": SHUFFLED_INDEX.to_csv(index_label=False),
    "ID": SHUFFLED_INDEX.to_csv(index_label="PenguinId"),
    "row counter": PENGUINS.to_csv(index_label="Bird"),
    **{
        f"missing as {gap}": PENGUINS.to_csv(index=False, na_rep=gap)
        for gap in ["NA", "n/a", "NaN", "NULL", "None", "?", "-", ".", "#N/A", "missing"]
    },
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_untidy_file_gives_the_clean_table(write, form):
    assert_is_penguins(write(SAME_TABLE[form], "my [copy] *.csv"))


@pytest.mark.parametrize("index", [None, "bird"])
def test_parquet_gives_the_same_table_without_its_index(tmp_path, index):
    SHUFFLED_INDEX.rename_axis(index).to_parquet(tmp_path / "data")
    assert_is_penguins(tmp_path / "data")


SUMS = PENGUINS.sum(numeric_only=True).to_frame().T
REFUSED = {
    "late stray word": (with_cell("year", 340, "soon"), "'year'.*'soon' in row 340"),
    "unit": (with_cell("body_mass_g", 7, "3650 g"), "'body_mass_g'.*'3650 g' in row 7"),
    "units throughout": (with_mass("{:.0f} g".format), "'body_mass_g'.*'3750 g' in row 2"),
    "currency": (with_mass("${:,.2f}".format), r"'\$3,750.00' in row 2"),
    "mostly words": (with_mass(lambda g: g if g > 4700 else "light"), "'light' in row 2"),
    "infinity": (with_cell("bill_depth_mm", 99, "inf"), "'inf' in row 99"),
    "one decimal comma": (with_cell("bill_depth_mm", 99, "18,5"), "'18,5' in row 99"),
    "row below a title": ("Title\n\n" + with_cell("year", 340, "soon"), "row 342"),
    "label case": (with_cell("species", 90, "adelie"), "'Adelie' in row 2 and 'adelie' in row 90"),
    "label spaces": (with_cell("species", 300, "Chin strap"), "'Chin strap' in row 300"),
    "category case": (with_cell("sex", 90, "MALE"), "'sex'.*'MALE' in row 90"),
    "no label": (with_cell("species", 90, "NA"), "Row 90 has no label"),
    "named total": (with_cell("species", 200, "Total"), "Row 200 looks like a totals row"),
    "sums": (
        pd.concat([PENGUINS, SUMS.assign(species="Yhteensä")]).to_csv(index=False),
        "Row 346 looks like a totals row",
    ),
    "sums with no label": (pd.concat([PENGUINS, SUMS]).to_csv(index=False), "totals row"),
    "short row": (CLEAN + "Dream,3", "Row 346 has 2 cell"),
    "long row": (CLEAN + LINES[1] + ",3", "Row 346 has 9 cell"),
    "open quote": (CLEAN.replace(",Gentoo", ',"Gentoo', 1), "Row 154 has a quote"),
    "dates": (PENGUINS.assign(seen="2008-11-09").to_csv(), "'seen' holds dates"),
    "IDs": (PENGUINS.assign(tag=[f"N{i}A" for i in range(344)]).to_csv(), "--drop 'tag'"),
    "prose": (
        PENGUINS.assign(note=[f"it was seen on ice floe {i // 2}" for i in range(344)]).to_csv(),
        "--text 'note'",
    ),
    "repeated name": (CLEAN.replace("year", "sex"), "both named 'sex'"),
    "mistyped target": (CLEAN.replace("species", "specie"), "Did you mean 'specie'"),
    "no header": ("\n".join(LINES[1:]), "no column 'species'"),
    "one class": ("\n".join(LINES[:50]), "'Adelie' in every row"),
    "header only": (LINES[0], "no rows"),
    "empty": ("", "is empty"),
    "other encoding": (CLEAN.encode("utf-16"), "UTF-8"),
    "cut Parquet": (PENGUINS.to_parquet()[:999], "damaged"),
    "nested": (PENGUINS.assign(tags=[[1]] * 344).to_parquet(), "'tags' holds list"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_refusal_names_the_cause(write, fault):
    content, message = REFUSED[fault]
    with pytest.raises(ValueError, match=message):
        read_training(write(content), "species")


@pytest.mark.parametrize("target", ["bill_length_mm", "body_mass_g"])
def test_continuous_target_is_refused(write, target):
    with pytest.raises(ValueError, match=f"'{target}' looks continuous"):
        read_training(write(CLEAN), target)


def test_a_value_is_not_taken_for_the_header(write):
    with pytest.raises(ValueError, match="no column 'Adelie'"):
        read_training(write(CLEAN), "Adelie")


@pytest.mark.parametrize(("cell", "separator"), [("1.250", ";"), ("1,250", ";"), ("1,250", "\t")])
def test_ambiguous_mark_is_asked_for(write, cell, separator):
    path = write(f"x|y\n{cell}|a\n2|b\n".replace("|", separator))
    with pytest.raises(ValueError, match=f"{re.escape(cell)}.*--decimal"):
        read_training(path, "y")
    for mark in ".,":
        features, _ = read_training(path, "y", decimal=mark).whole()
        assert features["x"].tolist() == [1.25 if mark in cell else 1250, 2]


def test_kinds_and_declarations(write):
    rows = [
        "1,01,TRUE,1st,None,,hi there,x,a",
        "2,1,false,2nd,some,,bye,y,b",
        "3,NA,,1st,None,,,z,a",
    ]
    path = write("\n".join(["id,code,flag,deck,pain,void,note,junk,y", *rows]))
    data = read_training(path, "Y", categorical=["code"], text=["note"], drop=["junk"])
    features, _ = data.whole()
    assert features.astype(object).where(features.notna(), None).to_dict("list") == {
        "code": ["01", "1", None],
        "flag": [True, False, None],
        "deck": ["1st", "2nd", "1st"],
        "pain": ["None", "some", "None"],
        "note": ["hi there", "bye", None],
    }
    assert data.declared == {"text": ["note"], "categorical": ["code"]}
    assert data.table.notes["flag"] == "boolean, 1 missing"
    assert "id" in read_training(path, "y", numeric=["id"], drop=["note,junk"]).whole()[0]


def test_a_column_keeps_its_type_in_every_batch(write):
    rows = ["1,,a"] * 60 + ["low,true,b"] * 70
    batches = list(read_training(write("\n".join(["grade,flag,y", *rows])), "y").batches())
    assert len(batches) == 3
    assert batches[0][0]["grade"].tolist() == ["1"] * 50
    assert all(features["flag"].dtype == "boolean" for features, _ in batches)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["1", "10", "1.0"], [1, 10, 1]),
        (["01", "02", "01"], ["01", "02", "01"]),
        (["+", "-", " + "], ["+", "-", "+"]),
        (["average", "good", "average"], ["average", "good", "average"]),
        (["e\u0301", "\xe9", "b"], ["\xe9", "\xe9", "b"]),
    ],
)
def test_labels(write, cells, classes):
    path = write("x,y\n" + "".join(f"0.5,{cell}\n" for cell in cells * 3))
    assert read_training(path, "y").whole()[1].tolist() == classes * 3


def test_declared_labels_stand_as_written(write):
    path = write("x,y\n1,a\n5,A\n2,NA\n")
    assert read_training(path, "y", categorical=["y"]).whole()[1].tolist() == ["a", "A", "NA"]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("late", ["", ",", "x,y", '"1\n","a"', ' "1",a'])
def test_an_untidy_row_after_plain_blocks_loses_nothing(write, late):
    rows = [f'{i % 7}.5,"{"ab"[i % 2]}"' for i in range(900)]
    X, y = read_training(write("\r\n".join(["x,y", *rows[:700], late, *rows[700:]])), "y").whole()
    extra = "1" in late
    assert len(y) == 900 + extra
    assert X["x"].sum() == sum(i % 7 + 0.5 for i in range(900)) + extra
    with pytest.raises(ValueError, match="Row 702 has 1 cell"):
        read_training(write("\n".join(["x,y", *rows[:700], "3", *rows[700:]])), "y")
