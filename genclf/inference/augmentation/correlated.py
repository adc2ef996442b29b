"""Gibbs chains of a block with a full covariance, whose rows may lack cells."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from genclf.data.labels import Labels
from genclf.densities.elliptical import FullNormal
from genclf.inference.augmentation.chains import Chains
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.runtime.threads import spans
from genclf.statistics.gap_rows import GapRows, Stacked, added
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter

_CELLS_AT_ONCE = 2**20
_MANY_ROWS = 1000


class CorrelatedChains(Chains):
    def _begin(self, known: Sequence[Scatter], start: NormalInverseWishart) -> None:
        self._pooled = start.shared
        self._known = _stacked(known)
        self._labelled = known[0].gap_rows if known[0].has_gaps else None
        self._seen = np.flatnonzero(~np.isnan(self.cells).all(axis=1))
        one_class = Labels(np.zeros(len(self._seen), dtype=np.intp), None, 1)
        self._unlabeled = GapRows(Rows(self.cells[self._seen], one_class), pooled=True)
        # Many whole rows are quicker a chain at a time, in the kernels of a plain fit.
        self._by_chain = len(self._seen) > _MANY_ROWS and not self._unlabeled.gaps.batches
        self._loc = start.mean[None].repeat(self.n_chains, axis=0)
        self._whitener = start.whitener(at_mode=False)[None].repeat(self.n_chains, axis=0)

    def _under_each_class(self) -> Iterator[tuple[np.ndarray, ...]]:
        """Groups of (chain, class), with their parameters as those of a model of one class."""
        pairs = np.indices((self.n_chains, self.n_classes)).reshape(2, -1)
        per_pair = self._unlabeled.values.size + self._whitener[0, 0].size
        for group in spans(pairs.shape[1] * bool(len(self._seen)), _CELLS_AT_ONCE // per_pair):
            chain, label = pairs[:, group]
            whitener = self._whitener[chain, 0 if self._pooled else label]
            yield chain, label, self._loc[chain, label, None], whitener[:, None]

    def evidence(self) -> np.ndarray:
        scores = np.zeros((self.n_chains, self.n_classes, len(self.cells)))
        if self._by_chain:
            for index, (loc, whitener) in enumerate(zip(self._loc, self._whitener, strict=True)):
                root = _solve(torch.from_numpy(whitener), np.eye(loc.shape[1])).numpy()
                density = FullNormal(loc, root)
                scores[index][:, self._seen] = density.evidence(self._unlabeled.values).T
            return scores
        for chain, label, loc, whitener in self._under_each_class():
            log_prob = self._unlabeled.log_prob(loc, whitener)
            scores[chain[:, None], label[:, None], self._seen] = log_prob
        return scores

    def advance(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        self._total = self._known
        if rows := self._labelled:
            own = rows.labels.row_weights[None].repeat(self.n_chains, axis=0)
            drawn = rows.completed(self._loc, self._whitener, own, rng)
            self._total = added(self._total, drawn, self._pooled)
        if len(self._seen):
            drawn = self._of_unlabeled(weights[:, :, self._seen], rng)
            self._total = added(self._total, drawn, self._pooled)
        self._draw_parameters(rng)

    def _of_unlabeled(self, weights: np.ndarray, rng: np.random.Generator) -> Stacked:
        if self._by_chain:
            return _stacked([self._of_whole_rows(labels) for labels in weights])
        count, mean, scatter = map(np.zeros_like, self._known)
        for chain, label, loc, whitener in self._under_each_class():
            part = self._unlabeled.completed(loc, whitener, weights[chain, label], rng)
            count[chain, label], mean[chain, label] = part[0][:, 0], part[1][:, 0]
            np.add.at(scatter, (chain, label * (not self._pooled)), part[2][:, 0])
        return count, mean, scatter

    def _of_whole_rows(self, weights: np.ndarray) -> Scatter:
        codes, rows = weights.nonzero()
        labels = Labels(codes, weights[codes, rows], self.n_classes)
        return Scatter.of(self._unlabeled.values.take(rows, axis=0), labels, self._pooled)

    def _draw_parameters(self, rng: np.random.Generator) -> None:
        prior, count = self.block.program, self._total[0]
        kappa, mean, scale = added(
            (prior.kappa, prior.mean, prior.scale), self._total, self._pooled
        )
        df = prior.df + (count.sum(axis=1, keepdims=True) if self._pooled else count)
        # Bartlett's decomposition, in the order that keeps the whitener lower triangular.
        width = mean.shape[2]
        bartlett = np.tril(rng.standard_normal(scale.shape), -1)
        chi_squared = rng.chisquare(df[:, :, None] - np.arange(width)[::-1])
        bartlett[:, :, range(width), range(width)] = np.sqrt(chi_squared)
        root = torch.linalg.cholesky(torch.from_numpy(scale))
        whitener = _solve(root, bartlett, left=False)
        noise = rng.standard_normal(mean.shape) / np.sqrt(kappa)[:, :, None]
        columns = noise.reshape(*scale.shape[:2], -1, width).mT  # of each covariance's classes
        self._loc = mean + _solve(whitener, columns).numpy().mT.reshape(mean.shape)
        self._whitener = whitener.numpy()

    def completed(self, chain: int) -> Scatter:
        count, mean, scatter = (part[chain].copy() for part in self._total)
        return Scatter(count, mean, scatter, self._pooled)


def _stacked(parts: Sequence[Scatter]) -> Stacked:
    count, mean, scatter = map(np.stack, zip(*(each.arrays for each in parts), strict=True))
    return count, mean, scatter


def _solve(lower: torch.Tensor, other: np.ndarray, left: bool = True) -> torch.Tensor:
    return torch.linalg.solve_triangular(lower, torch.from_numpy(other), upper=False, left=left)
