"""Run the numerical method that a plan names."""

import warnings
from collections.abc import Sequence

import torch
from sklearn.exceptions import ConvergenceWarning

from genclf.engines.settings import MAP, NUTS, SVI, Plan
from genclf.engines.target import Outcome, Target
from genclf.inference import map as optimiser
from genclf.inference import nuts, svi
from genclf.inference.laplace import laplace
from genclf.likelihoods.tracing import latent_sites, probe
from genclf.runtime.pyro_state import isolated
from genclf.runtime.threads import single_threaded


def run_engine(target: Target, plan: Plan, seed: int) -> Outcome:
    with isolated(seed), single_threaded(), torch.inference_mode(False), torch.enable_grad():
        if not latent_sites(probe(target)[0]):
            return Outcome({})
        if labelled := target.labelled_only():
            # Unlabeled rows bring modes in which classes swap. The labelled ones choose.
            potential, optimum = laplace(labelled, seed)
            target.head_start = potential.points(optimum.vector[None])
        match plan.engine:
            case MAP():
                return optimiser.run(target, plan.engine, seed, priors=plan.name != "mle")
            case SVI():
                return svi.run(target, plan.engine, seed)
            case NUTS():
                return nuts.run(target, plan.engine, seed)
    raise AssertionError("a plan without an engine has only closed forms")


def warn_once(problems: Sequence[str]) -> None:
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=4)
