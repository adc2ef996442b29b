import pickle
from copy import copy, deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import genclf as gc
from genclf.statistics import word_sums


def texts(*rows):
    return pd.DataFrame({"body": list(rows)})


def batch(seed, n_rows=6):
    """Rows that share a few words, and each bring new ones."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    rows = (
        f"c{rng.integers(3) + label} c{rng.integers(9)} new{seed}x{row}"
        for row, label in enumerate(y)
    )
    return texts(*rows), y


@pytest.mark.parametrize(
    "kind", [gc.NaiveBayes, gc.LogisticRegression, partial(gc.MLPClassifier, random_state=0)]
)
@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        ("यह दिन है", "यह दान है", ["दिन", "दान"]),
        ("この映画は退屈だ", "この映画は最高だ", ["本は退屈", "本は最高"]),
        ("อาหารแย่มาก", "อาหารอร่อยมาก", ["ขนมแย่", "ขนมอร่อย"]),
        ("type a", "type b", ["A", "B"]),
        ("well 🇮🇪", "well 🇪🇮", ["🇮🇪", "🇪🇮"]),
        ("un côté", "un cote", ["co\u0302te\u0301", "cote"]),
    ],
    ids=["hindi", "japanese", "thai", "letters", "flags", "accents"],
)
def test_every_script_is_evidence_also_after_loading(kind, first, second, new, tmp_path):
    model = kind(text="body").fit(texts(first, second).loc[[0, 1] * 20], [0, 1] * 20)
    model.save(tmp_path / "model")
    for each in (model, gc.load(tmp_path / "model")):
        assert each.predict_proba(texts(*new)).diagonal().min() > 0.7


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2), (2, 3)])
def test_phrases_are_counted_as_scikit_learn_counts_them(ngram_range):
    (X, y), (new, _) = batch(0, 40), batch(1)
    counter = CountVectorizer(ngram_range=ngram_range).fit(X["body"])
    peer = MultinomialNB().fit(counter.transform(X["body"]), y)
    model = gc.NaiveBayes(gc.Text(concentration=2, ngram_range=ngram_range), inference="map")
    expected = peer.predict_proba(counter.transform(new["body"]))
    assert_allclose(model.fit(X, y).predict_proba(new), expected)


@pytest.mark.parametrize("presence", [False, True])
def test_phrases_tell_what_words_cannot(presence, tmp_path):
    X, y = texts(*["good not bad", "bad not good"] * 8), np.array([1, 0] * 8)
    gc.NaiveBayes(gc.Text(presence, ngram_range=(1, 2))).fit(X, y).save(tmp_path / "model")
    model = gc.load(tmp_path / "model").partial_fit(X, y)
    odds = model.explain(texts("not bad"))[0].sel(term="not bad").diff("class")
    assert odds.item() > 1
    assert gc.loo(model.fit(X, y), X, y).error == 0
    simulated = model.sample(300, label=1, random_state=0)[0]["body"].str
    assert simulated.count("not bad").sum() > simulated.count("not good").sum()


@pytest.mark.parametrize("ngram_range", [2, (0, 1), (2, 1), (1, 2, 3), (1, 2.5), "12"])
def test_a_bad_range_is_refused(ngram_range):
    with pytest.raises(ValueError, match="ngram_range must be"):
        gc.NaiveBayes(gc.Text(ngram_range=ngram_range)).fit(*batch(0))


@pytest.mark.parametrize("presence", [False, True])
def test_a_long_stream_equals_one_fit(presence, tmp_path):
    batches = [batch(seed, 2 + seed % 7) for seed in range(60)]
    batches += [(texts("c1 late"), np.array([-5])), (texts(None, ""), np.array([0, 1])), batch(60)]
    X, y = pd.concat([X for X, _ in batches]), np.concatenate([y for _, y in batches])
    model = gc.NaiveBayes(gc.Text(presence))
    for index, each in enumerate(batches):
        model.partial_fit(*each)
        if index == 20:
            model = pickle.loads(pickle.dumps(model))
        if index == 40:
            model.save(tmp_path / "model")
            model = gc.load(tmp_path / "model")
    expected = gc.NaiveBayes(gc.Text(presence)).fit(X, y)
    assert_allclose(model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))


@pytest.fixture
def merged_words(monkeypatch):
    """The number of words in each merge."""
    sizes, merge = [], word_sums._merge

    def counted(parts):
        sizes.append(sum(len(part.vocabulary) for part in parts))
        return merge(parts)

    monkeypatch.setattr(word_sums, "_merge", counted)
    return sizes


def test_a_stream_does_not_copy_its_vocabulary_for_each_batch(merged_words):
    model = gc.NaiveBayes(text="body")
    for seed in range(400):
        X, y = batch(seed, 20)
        model.partial_fit(X.assign(day=str(seed)), y)
    assert sum(merged_words) < 12 * 400 * 20  # a copy for each batch would make it 200 times


@pytest.mark.parametrize("duplicate", [copy, deepcopy])
def test_a_copy_shares_no_later_rows(duplicate):
    model = gc.NaiveBayes(text="body").partial_fit(*batch(0, 100)).partial_fit(*batch(1))
    other = duplicate(model)
    for each, seed in ((model, 2), (other, 3)):
        each.partial_fit(*batch(seed))
    for each, seed in ((model, 2), (other, 3)):
        expected = gc.NaiveBayes(text="body").fit_batches([batch(0, 100), batch(1), batch(seed)])
        X = pd.concat([batch(2)[0], batch(3)[0]])
        assert_allclose(each.predict_proba(X), expected.predict_proba(X))


def test_the_batch_that_passes_the_limit_is_refused_and_nothing_is_lost(monkeypatch):
    for module in ("data.limits", "statistics.word_sums"):
        monkeypatch.setattr(f"genclf.{module}.MAX_TABLE_CELLS", 2 * 120)
    model = gc.NaiveBayes(text="body").partial_fit(*batch(0, 100)).partial_fit(*batch(1))
    with pytest.raises(ValueError, match="past the limit"):
        model.partial_fit(*batch(2, 10))
    expected = gc.NaiveBayes(text="body").fit_batches([batch(0, 100), batch(1)])
    X = batch(2, 10)[0]
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("name", ["naive_bayes", "logistic"])
def test_a_format_1_model_keeps_its_splitting(name, tmp_path):
    folder = Path(__file__).parents[1] / "interop" / "fixtures" / "v1"
    model = gc.load(folder / f"{name}.safetensors")
    X = pd.read_csv(folder / "rows.csv")[model.feature_names_in_]
    (column,) = np.atleast_1d(model.text)
    # That rule drops single letters and emoji, and does not take wide letters for narrow ones.
    wide = X[column].str.translate({code: code + 0xFEE0 for code in range(ord("a"), ord("z") + 1)})
    noisy, empty = X.assign(**{column: X[column] + " z 😀"}), X.assign(**{column: ""})
    model.save(tmp_path / "again")
    for each in (model, gc.load(tmp_path / "again")):
        assert_allclose(each.predict_proba(X.assign(**{column: wide})), each.predict_proba(empty))
        assert not np.allclose(each.predict_proba(X), each.predict_proba(empty))
        if name == "naive_bayes":
            y = np.resize(each.classes_, len(X))
            assert "z" not in each.partial_fit(noisy, y).explain(noisy)["term"]
            assert "z" in each.fit(noisy, y).explain(noisy)["term"]
