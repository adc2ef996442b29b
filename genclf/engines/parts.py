"""Find the parts of a posterior that are independent, outright or given a few shared sites.

Each part then has its own starts, modes, metric, step size and acceptance, so that a hundred
independent features are no harder than one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from genclf.engines.energy import Energy, State
from genclf.runtime.threads import spans

_MOST_SHARED = 64  # coordinates
_WORTH_SHARING = 4  # how many times smaller the largest part must become
_SMALL_PART, _LARGE_PART = 16, 100  # coordinates
_REACHES = (0.01, 3.0, *[1.0, 10.0, 3.0, 0.3, 30.0] * 3)  # the first two are always tried
_WILD_VECTORS = 48
_MOST_DEPENDENCIES = 2**23


@dataclass(frozen=True)
class Partition:
    """Coordinates and terms by part. Those of no part have the number `n_parts`."""

    of_coordinate: np.ndarray
    of_term: np.ndarray
    n_parts: int

    @classmethod
    def single(cls, energy: Energy) -> "Partition":
        return cls(np.zeros(energy.potential.size, int), np.zeros(energy.n_terms, int), 1)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.of_coordinate, minlength=self.n_parts)[: self.n_parts]

    @cached_property
    def _bins(self) -> dict[tuple[int, int], np.ndarray]:
        return {}

    def _summed(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        n_lanes, n_bins = len(values), self.n_parts + 1
        if (key := (n_lanes, id(labels))) not in self._bins:
            self._bins[key] = (np.arange(n_lanes)[:, None] * n_bins + labels).ravel()
        sums = np.bincount(self._bins[key], values.ravel(), n_lanes * n_bins)
        return sums.reshape(n_lanes, n_bins)[:, :-1]

    def sum(self, values: np.ndarray) -> np.ndarray:
        """(lanes, coordinates) -> (lanes, parts)."""
        return self._summed(values, self.of_coordinate)

    def dot(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self.sizes[0] == len(self.of_coordinate):
            return np.vecdot(first, second)[:, None]
        return self.sum(first * second)

    def energies(self, terms: np.ndarray) -> np.ndarray:
        """(lanes, terms) -> (lanes, parts), and infinite where undefined."""
        sums = self._summed(terms, self.of_term)
        return np.where(np.isfinite(sums), sums, np.inf)

    def max(self, values: np.ndarray) -> np.ndarray:
        """(coordinates,) -> (parts,)."""
        most = np.full(self.n_parts + 1, -np.inf)
        np.fmax.at(most, self.of_coordinate, values)
        return most[:-1]

    def spread(self, values: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        """(..., parts) -> (..., coordinates). Those of no part get the last part's value."""
        return values.take(self.of_coordinate if labels is None else labels, -1, mode="clip")

    def choose(self, mask: np.ndarray, new: State, old: State) -> State:
        """The new state in the parts and lanes of the mask."""
        by_coordinate = self.spread(mask)
        return State(
            np.where(by_coordinate, new.vectors, old.vectors),
            np.where(self.spread(mask, self.of_term), new.terms, old.terms),
            np.where(by_coordinate, new.gradients, old.gradients),
        )

    def gather(self, vectors: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        """One vector, with each part from its own lane."""
        return np.take_along_axis(vectors, self.spread(lanes)[None], 0)[0]

    @cached_property
    def by_size(self) -> list[np.ndarray]:
        """The coordinates (parts, size) of the parts of each size."""
        order, starts = self.of_coordinate.argsort(kind="stable"), self.sizes.cumsum() - self.sizes
        return [
            order[starts[self.sizes == size][:, None] + np.arange(size)]
            for size in np.unique(self.sizes)
        ]


@dataclass(frozen=True)
class Parts:
    local: Partition  # independent given the shared coordinates, which are in none
    whole: Partition  # independent outright

    @cached_property
    def shared(self) -> np.ndarray:
        return np.flatnonzero(self.local.of_coordinate == self.local.n_parts)

    @classmethod
    def single(cls, energy: Energy) -> "Parts":
        return cls(Partition.single(energy), Partition.single(energy))

    @classmethod
    def of(cls, energy: Energy, vectors: np.ndarray, rng: np.random.Generator) -> "Parts":
        """From which terms change with each coordinate, near these vectors."""
        depends = _dependencies(energy, vectors, rng)
        if depends is None:
            return cls.single(energy)
        sites = energy.potential.site_of
        whole = _partition(depends, np.zeros(len(sites), bool))
        # Many middling parts that are independent outright are better left so.
        is_divisible = whole.sizes > np.clip(len(sites) / 3, _SMALL_PART, _LARGE_PART)
        divisible = sites[whole.spread(is_divisible)]
        names = np.unique(divisible)
        sizes = np.array([(sites == name).sum() for name in names])
        candidates = names[sizes.argsort(kind="stable")]
        candidates = candidates[np.sort(sizes).cumsum() <= min(_MOST_SHARED, len(divisible) // 4)]
        shared = np.isin(sites, candidates)
        largest = _partition(depends, shared).sizes.max()
        if largest * _WORTH_SHARING > whole.sizes.max():
            return cls(whole, whole)
        for name in candidates[::-1]:
            fewer = shared & (sites != name)
            if _partition(depends, fewer).sizes.max() * _WORTH_SHARING <= whole.sizes.max():
                shared = fewer
        return cls(_partition(depends, shared), Partition.single(energy))


def _dependencies(
    energy: Energy, vectors: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array | None:
    """(coordinates, terms). None if nearly everything depends on everything, or some is unclear."""
    size, pairs, n_pairs = vectors.shape[1], [], 0
    # A term may be flat in places, as a uniform prior is. Moving everything shows which can change.
    spreads = np.geomspace(0.1, 5, _WILD_VECTORS if energy.is_recorded else 8)[:, None]
    wild = energy.terms(vectors[0] + spreads * rng.normal(size=(len(spreads), size)))
    is_unexplained = ((wild != energy.terms(vectors[:1])) & ~np.isnan(wild)).any(axis=0)
    for index, reach in enumerate(_REACHES):
        bases = vectors[rng.integers(len(vectors), size=energy.width)]
        before = energy.terms(bases)
        for span in spans(size, energy.width):
            moved, lanes = bases.copy(), np.arange(span.stop - span.start)
            moves = reach * rng.choice([-1, 1], len(lanes)) * rng.uniform(0.5, 1, len(lanes))
            moved[lanes, span.start + lanes] += moves
            after = energy.terms(moved)
            changed = (after != before) & ~np.isnan(after).all(axis=1, keepdims=True)
            lane, term = np.nonzero(changed[lanes])
            pairs.append(np.stack([span.start + lane, term]))
            is_unexplained[term] = False
            if (n_pairs := n_pairs + len(term)) > _MOST_DEPENDENCIES:
                return None
        if index and not is_unexplained.any():
            indices = tuple(np.concatenate(pairs, axis=1))
            return sparse.csr_array((np.ones(n_pairs, bool), indices), (size, energy.n_terms))
    return None


def _partition(depends: sparse.csr_array, shared: np.ndarray) -> Partition:
    (size, n_terms), (coordinates, terms) = depends.shape, depends.nonzero()
    kept = ~shared[coordinates]
    edges = np.ones(kept.sum(), bool), (coordinates[kept], size + terms[kept])
    graph = sparse.csr_array(edges, (size + n_terms, size + n_terms))
    n_components, labels = connected_components(graph, directed=False)
    used = np.unique(labels[:size][~shared])
    numbers = np.full(n_components, len(used))
    numbers[used] = np.arange(len(used))
    return Partition(numbers[labels[:size]], numbers[labels[size:]], len(used))
