"""L-BFGS, restarted in coordinates whitened by the curvature so that units do not matter."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pyro.poutine.messenger import Messenger
from scipy.optimize import minimize
from torch import Tensor

from genclf.inference.potential import FromVector, Potential, infinite_where_undefined
from genclf.inference.whitening import Whitening, by_curvature
from genclf.likelihoods.tracing import as_tensors, is_latent, site_log_prob


@dataclass(frozen=True)
class Optimum:
    whitening: Whitening  # centred on the optimum
    curvature: Tensor  # the Hessian's diagonal
    value: float
    gradient: Tensor

    @property
    def vector(self) -> Tensor:
        return self.whitening.centre

    @property
    def distance(self) -> float:
        """From the true optimum, in posterior standard deviations."""
        return float(self.whitening.slopes(self.gradient).norm())


def minimise(
    potential: Potential,
    vector: Tensor,
    tolerance: float,
    max_steps: int,
    advance: Callable[[], None] = lambda: None,
) -> Optimum:
    gradients = infinite_where_undefined(potential.values_and_gradients)

    def survey(vector: Tensor) -> Optimum:
        values, slopes = gradients(vector[None])
        return Optimum(*by_curvature(potential, vector), float(values[0]), slopes[0])

    def objective(white: np.ndarray) -> tuple[float, np.ndarray]:
        values, slopes = gradients(best.whitening.vectors(torch.from_numpy(white)[None]))
        advance()
        # The line search needs a finite value to back away from.
        gain = min(float(values[0]) - best.value, 1e3 + best.distance**2)
        return gain, best.whitening.slopes(slopes[0]).numpy()

    best, steps_left, leg = survey(vector), max_steps, 10 + len(vector) // 10
    while best.distance > tolerance and steps_left > 0:
        options = {
            "maxiter": min(leg, steps_left),
            "gtol": tolerance / math.sqrt(len(vector)) / 2,
            "ftol": 0.0,
        }
        result = minimize(
            objective, np.zeros(len(vector)), jac=True, method="L-BFGS-B", options=options
        )
        if not result.fun < 0:
            break
        best = survey(best.whitening.vectors(torch.from_numpy(result.x)))
        if result.fun > -max(tolerance**2 / 10, 1e-5) and best.distance > 0.1:
            break  # the slope is steep but leads nowhere, as at a kink
        steps_left, leg = steps_left - max(result.nit, 10), min(leg + 5, 300)
    return best


class _PriorMedians(Messenger):
    def _pyro_sample(self, site: dict[str, Any]) -> None:
        if is_latent(site) and not site["fn"].support.is_discrete:
            try:
                with warnings.catch_warnings(action="ignore"):  # Wishart's false alarms
                    draws = site["fn"].sample((15,))
            except (NotImplementedError, ValueError):  # an improper prior
                return
            site["value"] = (
                draws.mean(0) if site["fn"].support.event_dim else draws.median(0).values
            )


def starting_vectors(potential: Potential, seed: int) -> list[Tensor]:
    """The target's own starts, with the other sites at whichever default suits the data best."""
    zeros = torch.zeros(potential.size)
    with FromVector(potential, zeros, {}) as state, _PriorMedians():
        potential.target.sample_parameters()
    medians = {name: state.sites[name]["value"] for name in potential.shapes}
    starts, vectors = potential.target.head_start or potential.target.starts(seed), []
    gradients = infinite_where_undefined(potential.values_and_gradients)
    for index in range(max(map(len, starts.values()), default=1)):
        known = as_tensors({name: values[index % len(values)] for name, values in starts.items()})
        guesses = [potential.vector_of(known), potential.vector_of(medians | known)]
        values = gradients(torch.stack(guesses))[0]
        for spread in (1, 2, 4, 8, 16):  # a support that depends on parameters may exclude both
            if not values.isfinite().any():
                noise = (torch.randn(()) + torch.randn_like(zeros) / 2 for _ in range(16))
                guesses = [potential.vector_of(known, spread * each) for each in noise]
                values = gradients(torch.stack(guesses))[0]
        if not values.isfinite().any():
            raise ValueError(_undefined(potential, potential.vector_of(known)))
        vectors.append(guesses[int(values.argmin())])
    return vectors


def _undefined(potential: Potential, vector: Tensor) -> str:
    sites = potential.run(vector)[0].sites
    bad = [name for name, site in sites.items() if not site_log_prob(site).isfinite().all()]
    with FromVector(potential, vector, {}):
        where = f"site {bad[0]!r}" if bad else potential.target.blame()
    return (
        f"The log density or its gradient is not finite in {where} at any starting point. Check "
        "that the data lie in the distribution's support, and that NaN cells are filled before "
        "they are masked."
    )
