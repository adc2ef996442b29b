"""The values that `inference=` takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator

from genclf.runtime.arguments import check_count, check_positive

Init = Mapping[str, Any] | None


class MAP(BaseEstimator):
    """The joint mode of the model's sample sites, in their constrained space.

    Args:
        optimize: Whether to run L-BFGS on the Pyro model even where there is a closed form.
        max_steps: The most L-BFGS steps from a start.
        init: Starting values by site name, such as `{"loc": 3.0}`. The fit is then the maximum
            that they lead to. None takes the highest maximum that many dispersed starts lead to.
    """

    def __init__(self, optimize: bool = False, max_steps: int = 3000, init: Init = None) -> None:
        self.optimize = optimize
        self.max_steps = max_steps
        self.init = init


class SVI(BaseEstimator):
    """Stochastic variational inference, with a Gaussian guide at each mode.

    Args:
        draws: How many draws of the guide to keep.
        max_steps: The most steps. It stops sooner once the ELBO has levelled off.
        learning_rate: The first step size, as a share of the natural gradient.
        init: Values by site name. The search for modes starts there as well.
    """

    def __init__(
        self,
        draws: int = 2000,
        max_steps: int = 5000,
        learning_rate: float = 0.05,
        init: Init = None,
    ) -> None:
        self.draws = draws
        self.max_steps = max_steps
        self.learning_rate = learning_rate
        self.init = init


class HMC(BaseEstimator):
    """Hamiltonian Monte Carlo with tuned trajectories, which is the sampler that "auto" uses.

    Blocks with an exact posterior keep it, unless there is no other block to sample.

    Args:
        draws: Draws for each chain. None goes on until bulk ESS is 1,000 and R-hat under 1.01,
            up to 2,000 a chain. It draws more where predictions need it.
        warmup: Tuning steps. None takes 65 to 305, as the posterior needs.
        chains: None takes 16, 8 or 4, as a gradient is cheap or costly.
        target_accept: The acceptance rate to tune for. Raise it against divergences.
        max_steps: The most leapfrog steps in a trajectory's first attempt.
        init: Values by site name. The search for modes starts there as well.
    """

    def __init__(
        self,
        draws: int | None = None,
        warmup: int | None = None,
        chains: int | None = None,
        target_accept: float = 0.85,
        max_steps: int = 128,
        init: Init = None,
    ) -> None:
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.target_accept = target_accept
        self.max_steps = max_steps
        self.init = init


class NUTS(BaseEstimator):
    """The No-U-Turn sampler. It finds each trajectory's length anew, and is slower than `HMC`.

    Args:
        draws: As for `HMC`.
        warmup: As for `HMC`.
        chains: As for `HMC`.
        target_accept: As for `HMC`.
        max_tree_depth: A trajectory has under 2 to this power steps.
        init: As for `HMC`.
    """

    def __init__(
        self,
        draws: int | None = None,
        warmup: int | None = None,
        chains: int | None = None,
        target_accept: float = 0.9,
        max_tree_depth: int = 8,
        init: Init = None,
    ) -> None:
        self.draws = draws
        self.warmup = warmup
        self.chains = chains
        self.target_accept = target_accept
        self.max_tree_depth = max_tree_depth
        self.init = init


Engine = MAP | SVI | HMC | NUTS
Inference = str | Engine


@dataclass(frozen=True)
class Plan:
    name: str  # "auto", "exact", "map", "mle", "svi", "hmc" or "nuts"
    closed_forms: bool  # whether conjugate blocks use theirs
    engine: Engine | None  # for the other blocks

    @property
    def is_point(self) -> bool:
        return self.name in ("map", "mle")

    @property
    def engine_method(self) -> str:
        return type(self.engine).__name__.lower() if self.name == "auto" else self.name

    @classmethod
    def of(cls, inference: Any) -> "Plan":
        if isinstance(inference, Engine):
            _check(inference)
            closed_forms = isinstance(inference, MAP) and not inference.optimize
            return cls(type(inference).__name__.lower(), closed_forms, inference)
        if isinstance(inference, str) and inference in _NAMED:
            return _NAMED[inference]
        raise ValueError(
            f"inference must be one of {list(_NAMED)}, MAP(), SVI(), HMC() or NUTS(), "
            f"not {inference!r}."
        )


_NAMED = {
    plan.name: plan
    for plan in (
        Plan("auto", True, HMC()),
        Plan("exact", True, None),
        Plan("map", True, MAP()),
        Plan("mle", True, MAP()),
        Plan("svi", False, SVI()),
        Plan("hmc", False, HMC()),
        Plan("nuts", False, NUTS()),
    )
}


def _check(engine: Engine) -> None:
    for name, value in vars(engine).items():
        if name == "init":
            if not isinstance(value, Mapping | None):
                raise ValueError(f"init must be a dict of values by site name, not {value!r}.")
        elif name in ("learning_rate", "target_accept"):
            check_positive(name, value)
            if value >= 1:
                raise ValueError(f"{name} must be between 0 and 1, not {value!r}.")
        elif name != "optimize" and not (value is None and isinstance(engine, HMC | NUTS)):
            check_count(name, value, least=0 if name == "warmup" else 1)
