"""The log joint of a whole hand-written model, from its rows."""

from functools import cached_property

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from genclf.engines.target import MIXTURE_ESS, Target
from genclf.inference.row_model import RowModel
from genclf.likelihoods.tracing import (
    Fixed,
    Points,
    UntilDrawn,
    as_tensors,
    latent_sites,
    map_over,
    n_points,
    probe,
)

_PROBE_ROWS, _TRIAL_ROWS = 4, 64
_DENSITY = "rows"


class RowTarget(Target):
    def __init__(self, model: RowModel, x: Tensor, codes: Tensor, weights: Tensor) -> None:
        """A code of -1 is an unlabeled row."""
        self.model, self.n_cells = model, 2 * x.numel()
        if model.layout.has_mixture:
            self.wanted_ess = MIXTURE_ESS
        labelled = codes >= 0
        self.x, self.y, self.weights = x[labelled], codes[labelled], weights[labelled]
        self.unlabeled, self.unlabeled_weights = x[~labelled], weights[~labelled]

    @cached_property
    def _sites(self) -> list[str]:
        return list(latent_sites(probe(self.model.row_terms, self.x, self.y)[0]))

    def sample_parameters(self) -> dict[str, Tensor]:
        """The model gets all the rows, since it may scale a prior from them."""
        with UntilDrawn(self._sites) as run:
            self.model.row_terms(self.x, self.y)
        return {name: run.sites[name]["value"] for name in self._sites}

    def __call__(self) -> list[Tensor]:
        with Fixed({}) as parameters:
            terms = [self.weights @ self.model.log_terms(self.x, self.y)]
        if len(self.unlabeled):
            point = {name: site["value"] for name, site in parameters.sites.items()}
            with poutine.block(), Fixed(point):
                marginal = self.model.log_joint(self.unlabeled, None).logsumexp(-1)
            terms.append(self.unlabeled_weights @ marginal)
        return terms

    def _some_rows(self, most: int) -> Tensor:
        """From all classes, and with the fewest gaps."""
        by_class = self.y.argsort(stable=True).tensor_split(min(most, len(self.y)))
        return torch.stack([rows[self.x[rows].isnan().sum(1).argmin()] for rows in by_class])

    @cached_property
    def _probes(self) -> Tensor:
        return self._some_rows(_PROBE_ROWS * (int(self.y.max()) + 1))

    def fitted(self) -> dict[str, Tensor]:
        point = self.sample_parameters()
        with poutine.block(), Fixed(point):
            return {
                _DENSITY: self.model.log_terms(self.x[self._probes], self.y[self._probes]).T[None]
            }

    def trial_terms(self, points: Points) -> dict[str, np.ndarray]:
        x = self.x[self._some_rows(_TRIAL_ROWS)]

        def at(point: dict[str, Tensor]) -> Tensor:
            with Fixed(point):
                return self.model.log_terms(x, None)

        return {
            _DENSITY: map_over(at, as_tensors(points), n_points(points)).transpose(0, 1).numpy()
        }

    def describe(self, density: str) -> str:
        return "the model"

    def describe_term(self, index: int) -> str:
        return "The model"

    def labelled_only(self) -> Target | None:
        return RowTarget(self.model, self.x, self.y, self.weights) if len(self.unlabeled) else None

    def has_switching_labels(self, site: str) -> bool:
        return self.model.layout.has_mixture

    def blame(self) -> str:
        terms = self.model.row_terms(self.x, self.y)
        bad = [name for name, (log_prob, _) in terms.items() if not log_prob.isfinite().all()]
        return f"site {bad[0]!r}" if bad else "the model"
