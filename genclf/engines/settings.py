"""The values that `inference=` takes."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from genclf.runtime.arguments import check_count, check_positive


class MAP(BaseEstimator):
    """The joint mode of the model's sample sites, in their constrained space.

    Args:
        optimize: Whether to run L-BFGS on the Pyro model even where there is a closed form.
        max_steps: The most L-BFGS steps.
    """

    def __init__(self, optimize: bool = False, max_steps: int = 3000) -> None:
        self.optimize = optimize
        self.max_steps = max_steps


class SVI(BaseEstimator):
    """Stochastic variational inference with a Gaussian guide that starts at the Laplace fit.

    Args:
        draws: How many draws of the guide to keep.
        max_steps: The most steps. It stops sooner once the ELBO has levelled off.
        learning_rate: Adam's first step size, in posterior standard deviations.
    """

    def __init__(
        self, draws: int = 2000, max_steps: int = 5000, learning_rate: float = 0.05
    ) -> None:
        self.draws = draws
        self.max_steps = max_steps
        self.learning_rate = learning_rate


class NUTS(BaseEstimator):
    """Pyro's No-U-Turn sampler, on several chains at once.

    Args:
        draws: Draws for each chain. None goes on until bulk ESS is 1,000 and R-hat under 1.01,
            up to 2,000 a chain. With under 48 rows a class, the ESS sought rises to 4,000.
        warmup: Tuning steps. None takes 60 to 300, as the posterior needs.
        chains: None takes 8; 4 where each gradient is costly, and 16 where rows are few.
        target_accept: The acceptance rate of all chains together. Raise it against divergences.
        max_tree_depth: A trajectory has at most 2 to this power steps.
    """

    def __init__(
        self,
        draws: int | None = None,
        warmup: int | None = None,
        chains: int | None = None,
        target_accept: float = 0.75,
        max_tree_depth: int = 8,
    ) -> None:
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.target_accept = target_accept
        self.max_tree_depth = max_tree_depth


Inference = str | MAP | SVI | NUTS
Engine = MAP | SVI | NUTS


@dataclass(frozen=True)
class Plan:
    name: str  # "auto", "exact", "map", "mle", "svi" or "nuts"
    closed_forms: bool  # whether conjugate blocks use theirs
    engine: Engine | None  # for the other blocks

    @property
    def is_point(self) -> bool:
        return self.name in ("map", "mle")

    @property
    def engine_method(self) -> str:
        return "nuts" if self.name == "auto" else self.name

    @classmethod
    def of(cls, inference: Any) -> "Plan":
        if isinstance(inference, Engine):
            _check(inference)
            closed_forms = isinstance(inference, MAP) and not inference.optimize
            return cls(type(inference).__name__.lower(), closed_forms, inference)
        if isinstance(inference, str) and inference in _NAMED:
            return _NAMED[inference]
        raise ValueError(
            f"inference must be one of {list(_NAMED)}, MAP(), SVI() or NUTS(), not {inference!r}."
        )


_NAMED = {
    plan.name: plan
    for plan in (
        Plan("auto", True, NUTS()),
        Plan("exact", True, None),
        Plan("map", True, MAP()),
        Plan("mle", True, MAP()),
        Plan("svi", False, SVI()),
        Plan("nuts", False, NUTS()),
    )
}


def _check(engine: Engine) -> None:
    for name, value in vars(engine).items():
        if name in ("learning_rate", "target_accept"):
            check_positive(name, value)
            if value >= 1:
                raise ValueError(f"{name} must be between 0 and 1, not {value!r}.")
        elif name != "optimize" and not (value is None and isinstance(engine, NUTS)):
            check_count(name, value, least=0 if name == "warmup" else 1)
