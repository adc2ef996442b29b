"""The models of experiments/likelihoods.py in NumPyro: as one would first write them, and tuned.

The first form scores every row, and has NUTS's defaults. The tuned form scores sufficient
statistics, and is non-centred if it is a hierarchy, and else has a dense mass matrix.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from numpyro.infer.reparam import LocScaleReparam

N_CHAINS = 2  # each has a core
numpyro.set_host_device_count(N_CHAINS)
numpyro.enable_x64()


def correlated(n_classes: int, n_features: int) -> Any:
    with numpyro.plate("class", n_classes):
        loc = numpyro.sample("loc", dist.Normal(jnp.zeros(n_features), 50.0).to_event(1))
        scale = numpyro.sample("scale", dist.HalfNormal(jnp.full(n_features, 5.0)).to_event(1))
        corr = numpyro.sample("corr", dist.LKJCholesky(n_features, 2.0))
    return dist.MultivariateNormal(loc, scale_tril=scale[..., None] * corr)


def pooled_covariances(n_classes: int, n_features: int) -> Any:
    common = numpyro.sample("common", dist.LKJCholesky(n_features, 2.0))
    weight = numpyro.sample("weight", dist.Beta(2.0, 2.0))
    with numpyro.plate("class", n_classes):
        loc = numpyro.sample("loc", dist.Normal(jnp.zeros(n_features), 5.0).to_event(1))
        scale = numpyro.sample("scale", dist.HalfNormal(jnp.full(n_features, 2.0)).to_event(1))
        own = numpyro.sample("own", dist.LKJCholesky(n_features, 2.0))
    corr = weight * common @ common.mT + (1 - weight) * own @ own.mT
    return dist.MultivariateNormal(loc, scale[..., None] * corr * scale[..., None, :])


def hierarchical(n_classes: int, n_features: int) -> Any:
    with numpyro.plate("feature", n_features, dim=-1):
        centre = numpyro.sample("centre", dist.Normal(0.0, 2.0))
        spread = numpyro.sample("spread", dist.HalfNormal(1.0))
        scale = numpyro.sample("scale", dist.LogNormal(0.0, 0.5))
        with numpyro.plate("class", n_classes, dim=-2):
            loc = numpyro.sample("loc", dist.Normal(centre, spread))
    return dist.Normal(loc, scale)


def horseshoe(n_classes: int, n_features: int) -> Any:
    overall = numpyro.sample("overall", dist.HalfCauchy(0.3))
    with numpyro.plate("feature", n_features, dim=-1):
        local = numpyro.sample("local", dist.HalfCauchy(1.0))
        scale = numpyro.sample("scale", dist.LogNormal(0.0, 0.5))
        with numpyro.plate("class", n_classes, dim=-2):
            loc = numpyro.sample("loc", dist.Normal(0.0, overall * local))
    return dist.Normal(loc, scale)


def ordinal(n_classes: int, n_features: int) -> Any:
    with numpyro.plate("feature", n_features, dim=-1):
        first = numpyro.sample("first", dist.Normal(-1.0, 2.0))
        gaps = numpyro.sample("gaps", dist.LogNormal(0.0, 0.5).expand([3]).to_event(1))
        with numpyro.plate("class", n_classes, dim=-2):
            loc = numpyro.sample("loc", dist.Normal(0.0, 1.0))
    return dist.OrderedLogistic(loc, jnp.concatenate([first[..., None], gaps], -1).cumsum(-1))


def _on_rows(classes: Any, groups: list[np.ndarray]) -> Any:
    """`groups` has the rows of each class."""
    if isinstance(classes, dist.MultivariateNormal):
        each = [
            dist.MultivariateNormal(loc, scale_tril=root)
            for loc, root in zip(classes.loc, classes.scale_tril, strict=True)
        ]
    elif isinstance(classes, dist.Normal):
        each = [dist.Normal(loc, classes.scale) for loc in classes.loc]
    else:
        each = [dist.Categorical(probs) for probs in classes.probs]
        groups = [rows.astype(int) for rows in groups]
    return sum(one.log_prob(rows).sum() for one, rows in zip(each, groups, strict=True))


def _on_statistics(classes: Any, groups: list[np.ndarray]) -> Any:
    count = np.array([len(rows) for rows in groups])
    mean = np.stack([rows.mean(axis=0) for rows in groups])
    if isinstance(classes, dist.MultivariateNormal):
        spread = np.stack([np.linalg.cholesky(np.cov(rows.T, bias=True)) for rows in groups])
        columns = jnp.concatenate([spread, (mean - classes.loc)[..., None]], axis=-1)
        white = jax.scipy.linalg.solve_triangular(classes.scale_tril, columns, lower=True)
        log_det = jnp.log(jnp.diagonal(classes.scale_tril, axis1=1, axis2=2)).sum(1)
        return -count @ (jnp.square(white).sum((1, 2)) / 2 + log_det)
    if isinstance(classes, dist.Normal):
        variance = np.stack([rows.var(axis=0) for rows in groups])
        return count @ (classes.log_prob(mean) - variance / (2 * classes.scale**2)).sum(1)
    levels = np.arange(classes.probs.shape[-1])
    tallies = np.stack([(rows[..., None] == levels).sum(axis=0) for rows in groups])
    return (tallies * jnp.log(classes.probs)).sum()


def sample(
    likelihood: Callable[[int, int], Any], X: np.ndarray, y: np.ndarray, is_tuned: bool
) -> dict[str, np.ndarray]:
    """By site: (chains, draws, ...)."""
    groups = [X[y == label] for label in range(y.max() + 1)]
    score = _on_statistics if is_tuned else _on_rows

    def model() -> None:
        numpyro.factor("x", score(likelihood(len(groups), X.shape[1]), groups))

    if is_tuned and likelihood in (hierarchical, horseshoe):
        kernel = NUTS(numpyro.handlers.reparam(model, {"loc": LocScaleReparam(0)}))
    else:
        kernel = NUTS(model, dense_mass=is_tuned)
    run = MCMC(kernel, num_warmup=500, num_samples=1000, num_chains=N_CHAINS, progress_bar=False)
    run.run(jax.random.key(0))
    draws = jax.device_get(run.get_samples(group_by_chain=True))
    return {site: values for site, values in draws.items() if site != "loc_decentered"}
