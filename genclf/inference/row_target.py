"""The log joint of a whole hand-written model, from its rows."""

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from genclf.engines.target import Target, wanted_ess
from genclf.inference.row_model import RowModel
from genclf.likelihoods.tracing import Fixed, Points

_PROBE_ROWS = 20


class RowTarget(Target):
    description = "the model"

    def __init__(self, model: RowModel, x: Tensor, codes: Tensor, weights: Tensor) -> None:
        """A code of -1 is an unlabeled row."""
        self.model, self.n_cells = model, 4 * x.numel()
        class_weights = torch.bincount(codes + 1, weights)[1:].numpy()
        self.wanted_ess = wanted_ess(class_weights, model.layout.has_mixture)
        labelled = codes >= 0
        self.x, self.y, self.weights = x[labelled], codes[labelled], weights[labelled]
        self.unlabeled, self.unlabeled_weights = x[~labelled], weights[~labelled]

    def sample_parameters(self) -> None:
        self.model.row_terms(self.x[:2], self.y[:2])

    def __call__(self) -> Tensor:
        with Fixed({}) as parameters:
            total = self.weights @ self.model.log_joint(self.x, self.y)
        if len(self.unlabeled):
            point = {name: site["value"] for name, site in parameters.sites.items()}
            with poutine.block(), Fixed(point):
                marginal = self.model.log_joint(self.unlabeled, None).logsumexp(-1)
            total = total + self.unlabeled_weights @ marginal
        return total

    def labelled_only(self) -> Target | None:
        return RowTarget(self.model, self.x, self.y, self.weights) if len(self.unlabeled) else None

    def monitored(self, points: Points) -> Points:
        if not self.model.layout.has_mixture:
            return points
        rows = slice(None, None, max(len(self.x) // _PROBE_ROWS, 1))
        log_joint = self.model.by_draw(points, self.x[rows])
        return {"log_joint": log_joint[np.arange(len(log_joint)), :, self.y[rows].numpy()].T}

    def blame(self) -> str:
        terms = self.model.row_terms(self.x, self.y)
        bad = [name for name, (log_prob, _) in terms.items() if not log_prob.isfinite().all()]
        return f"site {bad[0]!r}" if bad else self.description
