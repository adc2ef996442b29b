"""Pyro's SVI, in coordinates where the Laplace approximation is a standard normal."""

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI as PyroSVI
from pyro.infer import Trace_ELBO

from genclf.distributions.improper import Flat
from genclf.engines.settings import SVI
from genclf.engines.target import Outcome, Target
from genclf.inference.compiled import compiled_gradients, differentiable
from genclf.inference.laplace import laplace
from genclf.runtime.progress import progress_bar

_MAX_FULL_RANK = 100  # parameters; larger guides keep the Laplace correlations
_WINDOW = 50  # steps
_SLOWDOWNS = 3


def run(target: Target, settings: SVI, seed: int) -> Outcome:
    potential, optimum = laplace(target, seed)
    whitening, size = optimum.whitening, potential.size
    n_particles = 16 if target.n_cells < 5000 else 4
    gradients = compiled_gradients(potential, optimum.vector.expand(n_particles, -1).clone())

    def approximation() -> dist.Distribution:
        loc = pyro.param("loc", torch.zeros(size))
        scale = pyro.param("log_scale", torch.zeros(size)).exp()
        if size > _MAX_FULL_RANK:
            return dist.Normal(loc, scale).to_event(1)
        mixing = pyro.param("mixing", torch.zeros(size, size)).tril(-1) / size**0.5
        return dist.MultivariateNormal(loc, scale_tril=scale[:, None] * (mixing + torch.eye(size)))

    def guide() -> None:
        pyro.sample("white", approximation().expand([n_particles]).to_event(1))

    def model() -> None:
        vectors = whitening.vectors(pyro.sample("white", Flat([size], [n_particles]).to_event(1)))
        with pyro.poutine.block():
            values, slopes = gradients(vectors.detach())
        # A particle where the density is undefined is left out.
        excess = (values - optimum.value).nan_to_num(posinf=0.0)
        pyro.factor("log_density", -differentiable(vectors, excess, slopes).sum())

    slowdowns, last_mean, losses = 0, np.inf, []

    def optimiser() -> PyroSVI:
        rate = settings.learning_rate / 3**slowdowns
        adam = pyro.optim.ClippedAdam({"lr": rate, "clip_norm": 10.0 * n_particles})
        return PyroSVI(model, guide, adam, Trace_ELBO())

    svi = optimiser()
    with progress_bar("SVI", None) as advance:
        for step in range(1, settings.max_steps + 1):
            losses.append(svi.step() / n_particles)
            advance()
            if step % _WINDOW == 0:
                # Each time the ELBO gains less than its noise, take smaller steps.
                mean, noise = np.mean(losses[-_WINDOW:]), np.std(losses[-_WINDOW:]) / _WINDOW**0.5
                if mean > last_mean - noise:
                    slowdowns += 1
                    svi = optimiser()
                last_mean = mean
            if slowdowns > _SLOWDOWNS:
                break
    with torch.no_grad():
        points = potential.points(whitening.vectors(approximation().sample((settings.draws,))))
    problem = "SVI's ELBO had not levelled off. Raise SVI(max_steps=...), or use inference='nuts'."
    elbo = -float(np.mean(losses[-_WINDOW:])) - optimum.value + whitening.log_volume
    return Outcome(
        points,
        diagnostics={"elbo": elbo, "steps": step},
        problems=() if slowdowns > _SLOWDOWNS else (problem,),
    )
