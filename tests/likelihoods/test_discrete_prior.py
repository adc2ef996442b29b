import numpy as np
from numpy.testing import assert_allclose

from genclf.likelihoods.discrete_prior import (
    COUNT_CONCENTRATION,
    TABLE_CONCENTRATION,
    count_prior,
    presence_prior,
)


def test_count_prior_shares_one_count_a_seen_word_by_frequency():
    totals = np.array([[5.0, 0, 1, 0], [1, 3, 2, 0], [0, 0, 0, 0]])
    expected = COUNT_CONCENTRATION + 3 * np.array([0.5, 0.25, 0.25, 0])
    assert_allclose(count_prior(totals), expected)
    assert_allclose(count_prior(1000 * totals), expected)


def test_dirichlet_modes_are_interior():
    assert TABLE_CONCENTRATION > 1
    assert (count_prior(np.zeros((2, 3))) > 1).all()


def test_presence_prior_has_its_mean_at_a_rare_words_frequency():
    yes, no = presence_prior(np.array([[1.0, 3, 60], [1, 0, 30]]), 100)
    assert_allclose(yes / (yes + no), [0.02, 0.03, 0.5])
