"""Draws of each row's log evidence, from which its credible interval follows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from genclf.data.table import Matrix
from genclf.inference.shortcuts.gaussian_scores import OwnCovariances, SharedCovariance
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.likelihoods.program import Conjugate, Program
from genclf.likelihoods.tracing import Points, n_points
from genclf.runtime.threads import spans

# Cells to log p(x | class, draw), give or take a constant in each row: (rows, classes, draws).
# Each row's draws have the right joint distribution over classes, whatever the other rows are.
ScoreDraws = Callable[[Matrix], np.ndarray]

KEPT_CELLS = 2**25  # past this, draws are made in groups, and again for each call
_GROUP_CELLS = 2**23
COPIES = 4  # of its parameters that a density holds
_TILE_CELLS = 2**19


def at_points(program: Program, points: Points, n_classes: int) -> ScoreDraws:
    """Without sites there is one draw, which stands for all."""
    density, n_draws = program.density(points), n_points(points)

    def scores(values: Matrix) -> np.ndarray:
        found = np.empty((values.shape[0], n_classes, n_draws))
        for rows in spans(len(found), max(_TILE_CELLS // (n_classes * n_draws), 16)):
            evidence = density.evidence(values[rows]).reshape(-1, n_draws, n_classes)
            found[rows] = evidence.transpose(0, 2, 1)
        return found

    return scores


def cells_per_draw(program: Conjugate) -> int:
    """The memory that one draw of scores needs, beside the scores."""
    if not isinstance(program, NormalInverseWishart):
        return COPIES * program.n_parameters
    n_classes, width = program.mean.shape
    return 3 * n_classes + program.shared * (2 * min(n_classes + 1, width) ** 2 + width)


def _of_program(program: Conjugate, n_classes: int, n_draws: int, seed: int) -> ScoreDraws:
    if isinstance(program, NormalInverseWishart):
        return (SharedCovariance if program.shared else OwnCovariances)(program, n_draws, seed)
    return at_points(program, program.draw(n_draws, seed), n_classes)


class InGroups:
    """`ScoreDraws` in bounded memory. The draws are shared equally among `programs`, in order."""

    def __init__(
        self, programs: Sequence[Conjugate], n_classes: int, n_draws: int, seed: int
    ) -> None:
        per_draw = max(cells_per_draw(programs[0]), 1)
        is_kept = n_draws * per_draw <= KEPT_CELLS
        self.shape = (n_classes, n_draws)
        self.groups: list[tuple[slice, Callable[[], ScoreDraws]]] = []
        for index, program in enumerate(programs):
            start, stop = (place * n_draws // len(programs) for place in (index, index + 1))
            for part in spans(stop - start, n_draws if is_kept else _GROUP_CELLS // per_draw):
                draws = slice(start + part.start, start + part.stop)
                own_seed = int(np.random.default_rng([seed, draws.start]).integers(2**31))
                make = partial(_of_program, program, n_classes, part.stop - part.start, own_seed)
                self.groups.append((draws, make))
        self.kept = [make() for _, make in self.groups] if is_kept else None

    def __call__(self, values: Matrix) -> np.ndarray:
        if self.kept and len(self.kept) == 1:
            return self.kept[0](values)
        found = np.empty((values.shape[0], *self.shape))
        for index, (draws, make) in enumerate(self.groups):
            found[:, :, draws] = (self.kept[index] if self.kept else make())(values)
        return found
