"""How predictions should average over the draws, and whether they need more of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp, softmax

from genclf.engines.laplace import Laplace
from genclf.engines.owners import SEVERAL
from genclf.engines.target import Averaging
from genclf.likelihoods.tracing import Points, n_points, take

_WANTED_ERROR = 0.01  # in a probability
_TRIAL_DRAWS = 128
_MOST_JOINT_DRAWS = 4000
_N_GROUPS = 64
_FEWEST_DRAWS, _MOST_DRAWS, _MOST_CELLS = 2048, 8192, 2**22

# From a vector for each group, draws (groups, size, coordinates) that keep its shared sites.
DrawGroups = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class Needs:
    """Each is by the names of `Target.fitted`."""

    start: Laplace
    parts: dict[str, np.ndarray]  # of each term, given the shared sites
    n_draws: dict[str, float]  # independent ones, for the wanted error

    @classmethod
    def of(cls, start: Laplace, points: Points) -> "Needs":
        parts = {name: _parts_of_terms(owners) for name, owners in start.owners.items()}
        trial = take(points, np.linspace(0, n_points(points) - 1, _TRIAL_DRAWS).astype(int))
        is_tied, n_draws = len(start.modes.parts.shared) > 0, {}
        for name, terms in start.energy.potential.target.trial_terms(trial).items():
            # Draws in groups are cheap, so rows that only they could help are taken at their worst.
            noise = _noise(terms, parts[name] * (not is_tied), is_tied and bool(parts[name].any()))
            n_draws[name] = (noise / _WANTED_ERROR) ** 2
        return cls(start, parts, n_draws)

    @property
    def joint_draws(self) -> float:
        """For the densities that have one part, where only more of the same draws can help."""
        joint = (n for name, n in self.n_draws.items() if not self.parts[name].any())
        return min(max(joint, default=0.0), _MOST_JOINT_DRAWS)

    def averaging(
        self, vectors: np.ndarray, ess: float, draw_groups: DrawGroups, rng: np.random.Generator
    ) -> dict[str, Averaging]:
        """`vectors` are the posterior's draws."""
        potential, shared = self.start.energy.potential, self.start.modes.parts.shared
        found = {name: Averaging(parts * (not len(shared))) for name, parts in self.parts.items()}
        short = {name: n for name, n in self.n_draws.items() if n > ess and self.parts[name].any()}
        if short:
            most = np.clip(_MOST_CELLS // potential.size, _FEWEST_DRAWS, _MOST_DRAWS)
            n_draws = max(np.clip(max(short.values()), 2 * _FEWEST_DRAWS, most), len(vectors))
            size = math.ceil(n_draws / _N_GROUPS / 2) * 2
            # Evenly through the shared sites' main direction, which is as good as many more groups.
            white = self.start.modes.whitenings[0].white(vectors)[:, shared]
            order = white.sum(axis=1).argsort(kind="stable")
            chosen = order[((np.arange(_N_GROUPS) + 0.5) * len(order) / _N_GROUPS).astype(int)]
            points = potential.points(
                np.concatenate(draw_groups(vectors[rng.permutation(chosen)], size))
            )
            for name in short:
                own = potential.target.points_for(name, points)
                found[name] = Averaging(self.parts[name], own, _N_GROUPS if len(shared) else 1)
        return found


def _parts_of_terms(owners: np.ndarray) -> np.ndarray:
    """Terms are in one part if, under any class, the same part of the posterior moves both."""
    n_classes, n_terms = owners.shape
    if (owners == SEVERAL).any():
        return np.zeros(n_terms, int)
    classes, terms = np.nonzero(owners >= 0)
    pairs = np.unique(owners[classes, terms] * n_classes + classes, return_inverse=True)[1]
    size = n_terms + len(terms)
    graph = sparse.csr_array((np.ones(len(terms), bool), (terms, n_terms + pairs)), (size, size))
    components = connected_components(graph, directed=False)[1]
    return np.unique(components[:n_terms], return_inverse=True)[1]


def _noise(terms: np.ndarray, parts: np.ndarray, at_even_odds: bool) -> float:
    """One draw's share of the error in the least certain row's probability.

    `terms` are log densities (rows, draws, classes, terms).
    """
    order = parts.argsort(kind="stable")
    by_part = np.add.reduceat(terms[..., order], np.unique(parts[order], return_index=True)[1], -1)
    means = logsumexp(by_part, axis=1, keepdims=True) - math.log(terms.shape[1])
    sways = np.nan_to_num(np.exp(by_part - means) - 1).sum(axis=-1)
    # The fit knows these rows too well, so they are taken to be less clear than they seem.
    evidence = means.sum(axis=-1)
    likeliest = np.take_along_axis(terms.sum(axis=-1), evidence.argmax(axis=-1)[..., None], -1)
    proba = softmax(evidence / (1 + likeliest.std(axis=1, keepdims=True)), axis=-1)
    if at_even_odds:  # between each row's two likeliest classes
        proba = (evidence.argsort(axis=-1).argsort(axis=-1) >= evidence.shape[-1] - 2) / 2
    changes = proba * (sways - (proba * sways).sum(axis=-1, keepdims=True))
    return float(np.nan_to_num(changes.std(axis=1)).max(initial=0.0))
