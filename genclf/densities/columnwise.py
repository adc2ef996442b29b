"""Evaluate a costly function of each cell at far fewer points than there are rows.

A column's distinct values are scored once each. Where the function is smooth, a long run of them
is read off a Chebyshev series, and is cut in two until the series has converged.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.polynomial import chebyshev

N_NODES = 24
_WORTH_A_SERIES = 3 * N_NODES
_TOLERANCE = 1e-9  # on the series' last coefficients, which are in nats
_NODES = chebyshev.chebpts2(N_NODES)  # from -1 to 1
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, N_NODES - 1))


class _Column:
    """A column's sorted distinct values, and the runs of them that are still to be scored."""

    def __init__(self, cells: np.ndarray, smooth: bool) -> None:
        self.rows = cells.argsort()[: np.count_nonzero(~np.isnan(cells))]
        self.levels, starts, self.codes = np.unique(cells[self.rows], True, True)
        self.starts = np.append(starts, len(self.rows))
        self.smooth = (
            smooth and len(self.levels) > 3 * _WORTH_A_SERIES
        )  # the first tries often fail
        self.runs = [(0, len(self.levels))] if len(self.levels) else []

    def wanted(self) -> np.ndarray:
        """The points at which the next run needs the function."""
        if not self.runs:
            return np.full(1, self.levels[0] if len(self.levels) else np.nan)
        start, stop = self.runs[-1]
        if self.smooth and stop - start > _WORTH_A_SERIES:
            low, high = self.levels[start], self.levels[stop - 1]
            return (low * (1 - _NODES) / 2 + high * (1 + _NODES) / 2).clip(low, high)
        if stop - start > N_NODES:
            self.runs[-1:] = [(start + N_NODES, stop), (start, start + N_NODES)]
        return self.levels[slice(*self.runs[-1])]

    def take(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """From the scores (points, outputs) of `wanted`, some rows and theirs, if it sufficed."""
        start, stop = self.runs.pop()
        if stop - start > N_NODES:
            with np.errstate(invalid="ignore", over="ignore"):
                series = _TO_COEFFICIENTS @ scores
            if not np.abs(series[-4:]).max() < _TOLERANCE:
                self.runs += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
                return None
            levels = self.levels[start:stop]
            places = 2 * (levels - levels[0]) / (levels[-1] - levels[0]) - 1
            scores = chebyshev.chebvander(places, N_NODES - 1) @ series
        run = slice(self.starts[start], self.starts[stop])
        has_repeats = run.stop - run.start > stop - start
        return self.rows[run], scores[
            self.codes[run] - start if has_repeats else slice(stop - start)
        ]


def by_column(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, smooth: bool
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield a column, some of its rows and their scores (rows, outputs), for all observed cells.

    `function` maps cells (rows, columns) to (rows, columns, outputs), each cell on its own.
    """
    columns = [_Column(cells, smooth) for cells in values.T]
    while any(column.runs for column in columns):
        wanted = [column.wanted() for column in columns]
        cells = np.empty((max(map(len, wanted)), len(columns)))
        for index, points in enumerate(wanted):
            cells[: len(points), index], cells[len(points) :, index] = points, points[0]
        scores = function(cells)
        for index, column in enumerate(columns):
            if column.runs and (found := column.take(scores[:, index])):
                yield index, *found
