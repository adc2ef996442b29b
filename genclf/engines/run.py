"""Run the numerical method that a plan names."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning

from genclf.engines import map as optimiser
from genclf.engines import sampling, svi
from genclf.engines.laplace import laplace
from genclf.engines.settings import MAP, SVI, Plan
from genclf.engines.target import Outcome, Target
from genclf.likelihoods.tracing import latent_sites, probe
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import single_threaded


def run_engine(target: Target, plan: Plan, seed: int) -> Outcome:
    assert plan.engine, "a plan without an engine has only closed forms"
    with (
        isolated(seed),
        single_threaded(),
        torch.inference_mode(False),
        torch.enable_grad(),
        np.errstate(all="ignore"),  # wild proposals overflow, and are then rejected
    ):
        if not latent_sites(probe(target.sample_parameters)[0]):
            return Outcome({})
        if labelled := target.labelled_only():
            # Unlabeled rows bring modes in which classes swap. The labelled ones choose.
            start = laplace(labelled, seed)
            target.head_start = start.energy.potential.points(
                start.modes.whitenings[0].centre[None]
            )
        if isinstance(plan.engine, MAP):
            return optimiser.run(target, plan.engine, seed, priors=plan.name != "mle")
        if isinstance(plan.engine, SVI):
            return svi.run(target, plan.engine, seed)
        return sampling.run(target, plan.engine, seed)


def warn_once(problems: Sequence[str]) -> None:
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=4)
