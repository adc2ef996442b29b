import pandas as pd
import pytest

from genclf.cli.reading.prediction import read_for_prediction


def read(path, kinds, categories=None):
    frame = pd.concat(read_for_prediction(path, kinds, categories or {}).frames())
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize(
    ("levels", "cells", "expected"),
    [
        (["01", "1", "x"], ["1", "01"], ["1", "01"]),
        (["01", "02"], ["1", "2.0", "NA"], ["01", "02", None]),
        ([1, 2], ["1", "2.0"], [1, 2]),
        ([False, True], ["true", "FALSE"], [True, False]),
        (["true", "false", "maybe"], ["true", "false"], ["true", "false"]),
        (["NA", "none", "EU"], ["NA", "none", "eu", "-"], ["NA", "none", "EU", None]),
    ],
)
def test_cells_become_the_categories_of_the_fit(write, levels, cells, expected):
    path = write("\n".join(["code", *cells]))
    assert read(path, {"code": "category"}, {"code": levels}) == {"code": expected}


def test_an_unseen_or_ambiguous_category_is_missing(write):
    with pytest.warns(UserWarning, match="'code'.*'1.0'") as caught:
        found = read(write("code\n1.0\n3\n01\n"), {"code": "category"}, {"code": ["01", "1"]})
    assert found == {"code": [None, None, "01"]}
    assert len(caught) == 1


def test_columns_are_found_by_name_and_extra_ones_are_ignored(write):
    path = write("Flag;junk;junk;Size\n1;2020-01-01;;1,5\nFALSE;x;;\n")
    kinds = {"size": "number", "flag": "boolean"}
    assert read(path, kinds) == {"size": [1.5, None], "flag": [True, False]}


@pytest.mark.parametrize("kind", ["number", "boolean"])
def test_a_cell_of_another_type_is_refused(write, kind):
    with pytest.raises(ValueError, match="'big' in row 3"):
        read(write("x,z\n1,a\nbig,a\n"), {"x": kind})


def test_a_row_with_every_feature_missing_keeps_its_place(write):
    kinds = {"a": "number", "b": "number"}
    assert read(write("a,b\n1,2\n\n,\n3,4\n,\n"), kinds) == {"a": [1, None, 3], "b": [2, None, 4]}
    assert read(write("a,b,id\n1,2,x\n,,\n,,y\n"), kinds) == {"a": [1, None], "b": [2, None]}


def test_a_single_text_column(write):
    path = write('note\n"one, two; three"\n"four,\nfive"\nsix\n')
    assert read(path, {"note": "text"}) == {"note": ["one, two; three", "four,\nfive", "six"]}
