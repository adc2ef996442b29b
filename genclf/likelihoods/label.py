"""The label prior, as a block without columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pyro
import pyro.distributions as dist

from genclf.data.columns import Levels
from genclf.data.labels import Labels
from genclf.data.table import Matrix, Table
from genclf.densities.base import Density
from genclf.densities.count_sums import log_or_minus_infinity
from genclf.likelihoods import dirichlet
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration, Likelihood
from genclf.likelihoods.program import Conjugate, require, tensors
from genclf.likelihoods.tracing import Points
from genclf.statistics.tallies import Tally

LabelPrior = float | str | Mapping[Any, float]


@dataclass(frozen=True)
class DirichletLabel(Conjugate):
    concentration: np.ndarray  # (classes,)

    def __call__(self) -> Any:
        probs = pyro.sample("probs", dist.Dirichlet(*tensors(self.concentration)))
        return dist.Categorical(logits=probs.log())

    def update(self, statistics: Tally) -> Self:
        return replace(self, concentration=self.concentration + statistics.counts[0][0])

    def without_prior(self) -> Self:
        return replace(self, concentration=np.ones_like(self.concentration))

    def mode(self) -> Points:
        return {"probs": dirichlet.normalised(self.concentration[None] - 1)}

    def check_interior(self) -> None:
        require(self.concentration > 1, *dirichlet.ON_THE_BOUNDARY)

    def density(self, points: Points) -> Density:
        return Constant(points["probs"].ravel())

    def predictive(self) -> Density:
        return Constant(self.concentration / self.concentration.sum())

    def leave_out(self, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        return _log_shares_without_own(dirichlet.pseudo_counts(self.concentration, at_mode), codes)


@dataclass(frozen=True)
class FixedLabel(Conjugate):
    weights: np.ndarray  # (classes,), proportional to the probabilities
    empirical: bool = False  # whether they are the classes' counts

    def __call__(self) -> Any:
        return dist.Categorical(logits=tensors(self.weights)[0].log())

    def update(self, statistics: Tally) -> Self:
        return replace(self, weights=statistics.counts[0][0]) if self.empirical else self

    def without_prior(self) -> Self:
        return self

    def mode(self) -> Points:
        return {}

    def density(self, points: Points) -> Density:
        return self.predictive()

    def predictive(self) -> Density:
        return Constant(self.weights / self.weights.sum())

    def leave_out(self, values: Matrix, codes: np.ndarray, at_mode: bool) -> np.ndarray:
        if self.empirical:
            return _log_shares_without_own(self.weights, codes)
        return self.predictive().log_prob(values).copy()


def _log_shares_without_own(weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    left = weights - (codes[:, None] == np.arange(len(weights)))
    return log_or_minus_infinity(np.maximum(left, 0.0) / (weights.sum() - 1))


class Constant(Density):
    def __init__(self, probs: np.ndarray) -> None:
        self.log_probs = log_or_minus_infinity(probs)

    def log_prob(self, values: Matrix) -> np.ndarray:
        return np.broadcast_to(self.log_probs, (len(values), len(self.log_probs)))


class Label(Likelihood):
    has_term_per_feature = False

    def __init__(self, label_prior: LabelPrior, classes: Levels) -> None:
        self.label_prior = label_prior
        self.classes = classes

    def __str__(self) -> str:
        prior = self.label_prior
        if isinstance(prior, Mapping):
            return "fixed"
        return prior if isinstance(prior, str) else f"Dirichlet({prior:g})"

    def numbers(self, table: Table, columns: np.ndarray) -> Matrix:
        return np.empty((len(table), 0))

    def reduce(self, cells: Matrix, labels: Labels) -> Tally:
        return self.tally(labels.counts)

    @staticmethod
    def tally(class_weights: np.ndarray) -> Tally:
        return Tally((tuple(range(len(class_weights))),), (class_weights[None],))

    def bind(self, declaration: Declaration, statistics: Tally) -> Block:
        prior, ones = self.label_prior, np.ones(len(self.classes))
        program: Conjugate
        if isinstance(prior, Mapping):
            if lacking := [label for label in self.classes if label not in prior]:
                raise ValueError(f"label_prior has no probability for class {lacking[0]!r}.")
            program = FixedLabel(np.array([float(prior[label]) for label in self.classes]))
            if not program.weights.any():
                raise ValueError("label_prior gives probability 0 to every class that has rows.")
        elif prior == "empirical":
            program = FixedLabel(statistics.counts[0][0], empirical=True)
        elif prior == "uniform" or len(ones) == 1:
            program = FixedLabel(ones)
        else:
            program = DirichletLabel(float(prior) * ones)
        return Block(declaration, program, statistics)

    def axes(self, block: Block) -> Axes:
        return {"probs": (CLASS_AXIS,)} if isinstance(block.program, DirichletLabel) else {}


def checked_label_prior(prior: Any, classes: Levels | None = None) -> LabelPrior:
    """With `classes`, a mapping may name no others."""
    if hasattr(prior, "items"):  # a pandas Series too
        prior = dict(prior.items())
        probs = np.array(list(prior.values()), dtype=np.float64)
        if not (probs >= 0).all() or abs(probs.sum() - 1) > 1e-6:
            raise ValueError(
                f"label_prior's probabilities must be 0 or more and sum to 1, not {probs.sum():g}."
            )
        if unknown := [label for label in prior if classes is not None and label not in classes]:
            raise ValueError(
                f"label_prior names the unknown class {unknown[0]!r}. The classes are {classes}."
            )
    elif isinstance(prior, Real):
        if not 0 < float(prior) < np.inf:
            raise ValueError(f"A label_prior concentration must be positive, not {prior!r}.")
    elif not isinstance(prior, str) or prior not in ("empirical", "uniform"):
        raise ValueError(
            "label_prior must be a concentration, 'empirical', 'uniform' or a mapping from class "
            f"to probability, not {prior!r}."
        )
    return prior
