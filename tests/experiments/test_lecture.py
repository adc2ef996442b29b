import numpy as np

from experiments import lecture


def test_the_worked_numbers_are_the_lectures():
    expected = [1 / 8, 383 / 690, 42 / 383, 42 / 57]
    np.testing.assert_allclose(lecture.worked_numbers()["ours"], expected)


def test_only_counting_rules_the_rare_combination_out():
    table = lecture.rare_combination().loc[["mle", "map", "exact"]]
    np.testing.assert_allclose(table["p(010 | a)"], [0, 1 / 108, 2 / 116])
    assert (table["p(a | 010)"] > 0).tolist() == [False, True, True]


def test_the_tables_have_as_many_entries_as_the_lecture_counts():
    ink = np.random.default_rng(0).random((600, 7)) < 0.5
    table = lecture.tables_on_pixels(ink, ink[:, 0], width=5, repeats=1).set_index("model")
    assert table["entries a class"].to_dict() == {"joint": 2**5, "naive": 2 * 5}
