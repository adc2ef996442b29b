"""The `correlated` likelihood in NumPyro: as one would first write it, and tuned by hand."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

numpyro.set_host_device_count(4)
numpyro.enable_x64()


def _parameters(n_classes: int, width: int) -> tuple[Any, Any]:
    with numpyro.plate("class", n_classes):
        loc = numpyro.sample("loc", dist.Normal(jnp.zeros(width), 50.0).to_event(1))
        scale = numpyro.sample("scale", dist.HalfNormal(jnp.full(width, 5.0)).to_event(1))
        corr = numpyro.sample("corr", dist.LKJCholesky(width, 2.0))
    return loc, scale[..., None] * corr


def _draws(kernel: NUTS, seed: int, **settings: Any) -> dict[str, np.ndarray]:
    sampler = MCMC(
        kernel, num_warmup=500, num_samples=500, num_chains=4, progress_bar=False, **settings
    )
    sampler.run(jax.random.key(seed))
    return {
        name: np.asarray(values)
        for name, values in sampler.get_samples(group_by_chain=True).items()
    }


def on_rows(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    def model() -> None:
        loc, root = _parameters(y.max() + 1, X.shape[1])
        with numpyro.plate("row", len(X)):
            numpyro.sample("x", dist.MultivariateNormal(loc[y], scale_tril=root[y]), obs=X)

    return _draws(NUTS(model), seed)


def on_statistics(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    classes = [X[y == label] for label in range(y.max() + 1)]
    count, mean = np.bincount(y), np.stack([rows.mean(axis=0) for rows in classes])
    spread = np.stack([np.linalg.cholesky(np.cov(rows.T, bias=True)) for rows in classes])

    def model() -> None:
        loc, root = _parameters(*mean.shape)
        columns = jnp.concatenate([spread, (mean - loc)[..., None]], axis=-1)
        white = jax.scipy.linalg.solve_triangular(root, columns, lower=True)
        squares = jnp.square(white).sum((1, 2))
        log_det = jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum(1)
        numpyro.factor("x", -(count * (squares / 2 + log_det)).sum())

    return _draws(NUTS(model, dense_mass=True), seed, chain_method="parallel")
