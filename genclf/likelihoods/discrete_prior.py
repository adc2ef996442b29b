"""The default priors of the discrete likelihoods."""

import numpy as np

from genclf.statistics.base import ratio

TABLE_CONCENTRATION = 2.0
# The floor of `count_prior`. No constant alone serves both the posterior predictive, which does
# best below 1, and MAP, which needs more.
COUNT_CONCENTRATION = 1.1


def count_prior(totals: np.ndarray) -> np.ndarray:
    """Multinomial's Dirichlet concentration (D,), for each class's column totals (K, D).

    Above the floor lies one pseudo-count for each word seen, shared out by overall frequency.
    """
    pooled = totals.sum(0)
    seen = np.minimum(pooled, 1).sum()
    return COUNT_CONCENTRATION + ratio(seen * pooled, pooled.sum())


def presence_prior(totals: np.ndarray, n_rows: float) -> tuple[float, np.ndarray]:
    """The Beta's two concentrations for each word's presence, from its (K, D) totals.

    Its mean is the word's overall frequency. A symmetric one would make every unseen word
    evidence for the smallest class.
    """
    present = totals.sum(0)
    odds_against = np.maximum(ratio(n_rows - present, present), 1)
    return COUNT_CONCENTRATION, COUNT_CONCENTRATION * odds_against
