"""What the numerical methods fit, and what they give back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from genclf.likelihoods.tracing import Points

USUAL_ESS = 1000
MIXTURE_ESS = 500  # chains cross slowly between a mixture's clusterings


class Target(ABC):
    """It has one or more named densities, each a product of terms under each class."""

    n_cells: int  # how many numbers each evaluation reads
    wanted_ess: float = USUAL_ESS
    head_start: Points | None = None  # if set, it replaces `starts` and the search beyond them
    is_conjugate: bool = False  # then it has one mode, and identifies each site

    @abstractmethod
    def __call__(self) -> list[Tensor]:
        """Sample the parameter sites with Pyro, and return terms of the data's log likelihood.

        The finer the terms, the more independent parts an engine can find.
        """

    @abstractmethod
    def sample_parameters(self) -> object:
        """The same sites, without the cost of the data."""

    @abstractmethod
    def fitted(self) -> dict[str, Tensor]:
        """The same sites, and for each density (classes, terms, quantities) that pin it down."""

    @abstractmethod
    def trial_terms(self, points: Points) -> dict[str, np.ndarray]:
        """Each density's logarithms at some likely rows: (rows, points, classes, terms)."""

    @abstractmethod
    def describe(self, density: str) -> str: ...

    @abstractmethod
    def describe_term(self, index: int) -> str:
        """Which data a term of the log likelihood is of."""

    @abstractmethod
    def blame(self) -> str:
        """Where the log likelihood is not finite, under the handlers now in force."""

    @property
    def is_worth_searching(self) -> bool:
        return not self.is_conjugate and self.head_start is None

    def points_for(self, density: str, points: Points) -> Points:
        """The density's own sites, under its own names for them."""
        return points

    def sites_called(self, name: str, sites: list[str]) -> list[str] | None:
        """Which sites a user means by a name. None if the model has no such site."""
        return [name] if name in sites else None

    def starts(self, seed: int) -> Points:
        """Plausible values for some of the sites."""
        return {}

    def labelled_only(self) -> "Target | None":
        """This target without its unlabeled rows, if it has any."""
        return None

    def may_recentre(self, site: str) -> bool:
        """False for a site whose geometry is known to be good as written."""
        return True

    def well_observed_roots(self) -> list[Tensor]:
        """Sample the sites, and give the Cholesky factors of covariances that have ample rows."""
        return []

    def has_switching_labels(self, site: str) -> bool:
        return False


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
