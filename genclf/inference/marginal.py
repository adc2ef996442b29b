"""The log marginal likelihood of a conjugate model."""

from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import check_has_exact_posterior
from genclf.likelihoods.collapse import log_likelihood
from genclf.likelihoods.tracing import Fixed, as_tensors, take
from genclf.runtime.pyro_state import isolated


def log_marginal_likelihood(fit: BlockFit) -> float:
    """At any parameter value, it is likelihood times prior over posterior."""
    if fit.plan.name == "mle" or fit.used_unlabeled:
        raise ValueError("A marginal likelihood needs priors, and a label for every row.")
    total = 0.0
    for block in (*fit.model.blocks, *fit.model.idle_blocks):
        if (
            block.likelihood.has_data_scaled_prior
            or getattr(block.likelihood, "prior", None) == "flat"
        ):
            raise ValueError(
                f"Block {block.name!r} has a flat prior or one scaled from these same rows, under "
                "which a marginal likelihood means nothing. State its prior or concentration, or "
                "compare models with loo."
            )
        if block.program is None:
            continue
        check_has_exact_posterior(block)
        posterior = block.program.update(block.statistics)
        point = as_tensors(take(posterior.draw(1, seed=0), 0))
        with isolated():
            with Fixed(point) as before:
                total += float(log_likelihood(block.statistics)(block.program()).sum())
            with Fixed(point) as after:
                posterior()
            total += float(before.log_prob() - after.log_prob())
    return total
