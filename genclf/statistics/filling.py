"""Replace a scatter's incomplete rows by their expected statistics, so that no row is left."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from genclf.data.labels import Labels
from genclf.statistics.base import ratio
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter

_SELDOM = 0.25  # of a class's rows
_FEWEST_ROWS = 3  # in a sum that stands on its own


def filled_in(
    statistics: Scatter, loc: np.ndarray, whitener: np.ndarray, varying: np.ndarray
) -> Scatter:
    """`loc` and `whitener` are as in `Scatter.expected`. Features not `varying` are constants.

    Guesses at a feature that a class has seldom had would outweigh a later batch that has it. So
    the rows without such features go on lacking them, as one group with its moments.
    """
    rows, whole = statistics.incomplete, statistics.split()[0]
    assert rows
    is_constant = np.ones(loc.shape[1], dtype=bool)
    is_constant[varying] = False
    is_exact = is_constant | is_constant[:, None]

    groups, is_grouped, sources = [], np.zeros(len(rows.values), dtype=bool), np.arange(len(loc))
    for label, members, lacking, takes_class in _rows_without_seldom_features(statistics):
        is_grouped[members] = True
        group = whole.regroup(np.array([-1]))
        if takes_class:
            sources[label] = -1
            own = whole.regroup(np.array([label]))
            group = replace(own, scatter=group.scatter) if whole.pooled else own
        one_class = Labels(np.zeros_like(members), rows.labels.row_weights[members], 1)
        group = replace(group, incomplete=Rows(rows.values[members], one_class))
        group = group.expected(loc[[label]], whitener[[0 if whole.pooled else label]])
        points = _points(group.mean[0], np.where(is_exact, 0.0, group.scatter[0]) / group.count[0])
        points[:, lacking] = np.nan
        weights = np.full(len(points), group.count[0] / len(points))
        groups.append(Rows(points, Labels(np.full(len(points), label), weights, len(loc))))

    others, rest = Rows(rows.values[~is_grouped], rows.labels[~is_grouped]), statistics
    if groups:
        rest = replace(whole.regroup(sources), incomplete=others if others.size else None)
    count, mean, scatter = rest.expected(loc, whitener).arrays
    lost = _weight_of_guesses(others, varying)
    kept = 1 - (ratio(lost.sum(keepdims=True), count.sum()) if whole.pooled else ratio(lost, count))
    return replace(
        statistics,
        count=count * kept,
        mean=mean,
        scatter=np.where(is_exact, 0.0, scatter * kept[:, None, None]),
        incomplete=reduce(add, groups) if groups else None,
        observed=statistics.moments,
    )


def _weight_of_guesses(rows: Rows, varying: np.ndarray) -> np.ndarray:
    """For each class. A guess tells nothing new, so the sums must count for that much less.

    A mean loses the share of cells that are missing, and a covariance the share of pairs.
    """
    seen = 1 - np.isnan(rows.values[:, varying]).sum(axis=1) / max(len(varying), 1)
    return np.bincount(rows.labels.codes, rows.labels.row_weights * (1 - seen**1.5), rows.n_classes)


def _rows_without_seldom_features(
    statistics: Scatter,
) -> Iterator[tuple[int, np.ndarray, np.ndarray, bool]]:
    """For each class that has such rows: its index, their positions, and the features' mask.

    The last item tells whether the group takes the whole class, since the sums of the few other
    rows would give them away.
    """
    rows, seen = statistics.incomplete, statistics.moments.count
    assert rows
    total = statistics.count + rows.labels.counts
    seldom = (seen < _SELDOM * total[:, None]) & (rows.labels.counts > 0)[:, None]
    for label in np.flatnonzero(seldom.any(axis=1)).tolist():
        never = seen[label] == 0
        lacking = never if never.any() else seldom[label]
        members = np.flatnonzero(rows.labels.codes == label)
        lacks_all = np.isnan(rows.values[members][:, lacking]).all(axis=1)
        if total[label] - rows.labels.row_weights[members[lacks_all]].sum() < _FEWEST_ROWS:
            if not lacking.all():
                yield label, members, lacking, True
        elif lacks_all.sum() >= _FEWEST_ROWS:
            yield label, members[lacks_all], lacking, False


def _points(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Points of equal weight with these moments."""
    sd = np.sqrt(covariance.diagonal().clip(min=0))
    unit = np.where(sd > 0, sd, 1.0)
    variances, axes = np.linalg.eigh(covariance / np.outer(unit, unit))
    rank = max(int((variances > 1e-14).sum()), min(len(mean), 2))
    steps = (axes * np.sqrt(variances.clip(min=0) * rank)).T[-rank:] * sd
    return mean + np.concatenate([steps, -steps])
