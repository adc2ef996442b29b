"""Several Gibbs chains of one conjugate block, advanced together."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from genclf.data.labels import Labels
from genclf.data.table import Matrix
from genclf.likelihoods.base import Block
from genclf.likelihoods.label import DirichletLabel, Label
from genclf.likelihoods.program import Conjugate
from genclf.statistics.base import Statistics
from genclf.statistics.tallies import Tally


class Chains(ABC):
    """`known` has each chain's statistics of the labelled rows, and `start` is EM's posterior.

    `cells` are the unlabeled rows, and `present` tells which of those have this block at all.
    """

    def __init__(
        self,
        block: Block,
        known: Sequence[Any],
        start: Any,
        cells: Matrix,
        present: np.ndarray,
    ) -> None:
        self.block, self.cells, self.present = block, cells, present
        self.n_chains, self.n_classes = len(known), known[0].n_classes
        self._begin(known, start)

    @abstractmethod
    def _begin(self, known: Sequence[Any], start: Any) -> None: ...

    @abstractmethod
    def evidence(self) -> np.ndarray:
        """Of the unlabeled rows, at the current parameters: (chains, classes, rows)."""

    @abstractmethod
    def advance(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Draw missing cells, then parameters. `weights` (chains, classes, rows) are the labels."""

    @abstractmethod
    def completed(self, chain: int) -> Statistics:
        """The statistics of all rows, as the last step completed them."""


class LabelChains(Chains):
    def _begin(self, known: Sequence[Tally], start: Any) -> None:
        self._known = np.stack([tally.counts[0][0] for tally in known])  # (chains, classes)
        self._log_probs = start.predictive().log_probs[None]

    def evidence(self) -> np.ndarray:
        return self._log_probs[:, :, None]

    def advance(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        self._counts, prior = self._known + weights.sum(axis=2), self.block.program
        if isinstance(prior, DirichletLabel):
            self._log_probs = np.log(rng.gamma(prior.concentration + self._counts).clip(min=1e-300))
        elif prior.empirical:
            self._log_probs = np.log(self._counts)

    def completed(self, chain: int) -> Tally:
        return Label.tally(self._counts[chain])


class StackedChains(Chains):
    """For any family: each (chain, class) counts as a class of one larger block."""

    def _begin(self, known: Sequence[Statistics], start: Conjugate) -> None:
        self._known, gaps = [each.split()[0] for each in known], known[0].split()[1]
        self._before = _stacked([self.block.program.update(each) for each in self._known])
        n_stacked = self.n_chains * self.n_classes
        self._gaps = self._known[0].regroup(np.full(n_stacked, -1))
        if gaps:
            chain, row = np.indices((self.n_chains, len(gaps.values))).reshape(2, -1)
            codes = chain * self.n_classes + gaps.labels.codes[row]
            labels = Labels(codes, gaps.labels.row_weights[row], n_stacked)
            self._gaps += self.block.reduce(gaps.values[row], labels)
        rng = np.random.default_rng(0)
        self._points = _stacked([start] * self.n_chains).draw_stacked(self.n_chains, rng)

    def evidence(self) -> np.ndarray:
        scores = self.block.program.density(self._points).evidence(self.cells)
        scores[~self.present] = 0.0
        return scores.T.reshape(self.n_chains, self.n_classes, -1)

    def advance(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        added = self._gaps
        weights = (weights * self.present).reshape(self.n_chains * self.n_classes, -1)
        codes, rows = weights.nonzero()
        if len(rows):
            labels = Labels(codes, weights[codes, rows], len(weights))
            added += self.block.reduce(self.cells[rows], labels)
        self._added = self._before.imputed(added, self._points, rng)
        self._points = self._before.update(self._added).draw_stacked(self.n_chains, rng)

    def completed(self, chain: int) -> Statistics:
        own = chain * self.n_classes + np.arange(self.n_classes)
        return self._known[chain] + self._added.regroup(own)


def _stacked(programs: Sequence[Any]) -> Any:
    """One program with the classes of all these, one after another."""

    def joined(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], tuple):
            return tuple(map(joined, zip(*parts, strict=True)))
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else parts[0]

    names = [field.name for field in fields(programs[0])]
    return replace(programs[0], **{n: joined([getattr(p, n) for p in programs]) for n in names})
