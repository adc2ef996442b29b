"""What the numerical methods fit, and what they give back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from genclf.likelihoods.tracing import Points

_USUAL_ESS = 1000
_MIXTURE_ESS = 500  # chains cross slowly between a mixture's clusterings


def scarcity(class_weights: np.ndarray) -> float:
    """From 1 to 4: few rows leave a wide posterior, whose predictions need that many more draws."""
    return float(np.clip(48 / class_weights.mean(), 1, 4))


def wanted_ess(class_weights: np.ndarray, has_mixture: bool) -> float:
    return _MIXTURE_ESS if has_mixture else _USUAL_ESS * scarcity(class_weights)


class Target(ABC):
    description: str  # for errors
    n_cells: int  # how many numbers each evaluation reads
    wanted_ess: float = _USUAL_ESS
    head_start: Points | None = None  # if set, it replaces `starts`

    @abstractmethod
    def __call__(self) -> Tensor:
        """Sample the parameter sites with Pyro, and return the log likelihood of the data."""

    @abstractmethod
    def sample_parameters(self) -> object:
        """The same sites, without the cost of the data."""

    def starts(self, seed: int) -> Points:
        """Plausible values for some of the sites."""
        return {}

    def labelled_only(self) -> "Target | None":
        """This target without its unlabeled rows, if it has any."""
        return None

    def may_recentre(self, site: str) -> bool:
        """False for a site whose geometry is known to be good as written."""
        return True

    def monitored(self, points: Points) -> Points:
        """The quantities whose chains should agree: the sites, unless their labels can switch."""
        return points

    def blame(self) -> str:
        """Where the log likelihood is not finite, under the handlers now in force."""
        return self.description


@dataclass(frozen=True)
class Averaging:
    """How to average a product of terms, such as the features' densities, over the posterior.

    Terms of different parts are independent, so each part is averaged on its own, which is far
    less noisy than averaging the product. Where that holds only given some shared sites, `points`
    come in `n_groups` equal runs, and the shared sites are constant within each.
    """

    parts: np.ndarray  # (terms,): the part of each, numbered from 0
    points: Points | None = None  # draws made for prediction; None uses the posterior's own
    n_groups: int = 1


@dataclass(frozen=True)
class Outcome:
    points: Points  # one point, or chain after chain of draws
    n_chains: int = 1
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)  # each (chains, draws)
    diagnostics: dict[str, float] = field(default_factory=dict)
    problems: tuple[str, ...] = ()  # sentences for the ConvergenceWarning
    averaging: dict[str, Averaging] = field(default_factory=dict)  # by block, or for "rows"
