"""Fisher's discriminant axes of a fit with a shared covariance."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import solve_triangular

from genclf.data.chunks import Unseen
from genclf.data.table import Table
from genclf.inference.block_fit import BlockFit
from genclf.likelihoods.base import Block
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.statistics.gaps import Gaps


@dataclass(frozen=True)
class Discriminants:
    fit: BlockFit
    block: Block
    centre: np.ndarray  # (features,)
    root: np.ndarray  # of the covariance within a class
    between: np.ndarray  # (classes, features), whose Gram matrix is the covariance between them
    axes: np.ndarray  # (features, axes)

    @classmethod
    def of(cls, fit: BlockFit) -> "Discriminants":
        found = [
            each for each in fit.estimates if isinstance(each.block.program, NormalInverseWishart)
        ]
        if not found:
            raise ValueError(
                "There is nothing to project: the fit has no numeric column that varies."
            )
        posterior, points = found[0].posterior, found[0].points
        if isinstance(posterior, NormalInverseWishart):
            loc, root = posterior.mean, posterior.mode_root[0]
            if not fit.plan.is_point:
                root = posterior.root[0] / np.sqrt(max(posterior.df[0] - len(root) - 1, 1.0))
        else:
            assert points
            loc = points["loc"].mean(axis=0)
            root = np.linalg.cholesky(points["covariance"].mean(axis=0))
        shares = fit.class_weights / fit.class_weights.sum()
        centre = shares @ loc
        between = (loc - centre) * np.sqrt(shares)[:, None]
        white = solve_triangular(root, between.T, lower=True)
        directions = np.linalg.svd(white, full_matrices=False).U
        directions = directions[:, : len(loc) - 1]
        largest = np.abs(directions).argmax(axis=0)
        directions *= np.sign(directions[largest, np.arange(len(largest))])
        return cls(fit, found[0].block, centre, root, between, solve_triangular(root.T, directions))

    def project(self, table: Table) -> np.ndarray:
        def of_chunk(chunk: Table, unseen: Unseen) -> np.ndarray:
            centred = self.block.read(chunk, unseen) - self.centre
            missing = np.isnan(centred)
            return (self._expected(centred, missing) if missing.any() else centred) @ self.axes

        return self.fit.map_rows(of_chunk, table, self.axes.shape[1:])

    def _expected(self, centred: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """The best linear prediction of the missing cells, with the class unknown."""
        covariance = self.root @ self.root.T + self.between.T @ self.between
        precision = torch.from_numpy(np.linalg.inv(covariance))
        filled = torch.from_numpy(np.where(missing, 0.0, centred))
        conditionals = Gaps.of(missing).condition(precision[None], filled @ precision)
        for batch, expected, _, _ in conditionals:
            filled[batch.rows[:, None], batch.features[batch.pattern]] = expected
        return filled.numpy()
