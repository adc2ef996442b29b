"""Rank-normalised R-hat and bulk ESS (Vehtari et al. 2021), for all parameters at once."""

from dataclasses import dataclass

import numpy as np
import torch
from pyro.ops.stats import effective_sample_size, gelman_rubin
from scipy.special import ndtri

from genclf.likelihoods.tracing import Points
from genclf.runtime.threads import spans


@dataclass(frozen=True)
class Mixing:
    r_hat: float = 1.0  # the worst of any parameter, as is the ESS
    r_hat_site: str = ""
    ess: float = np.inf
    ess_site: str = ""

    @classmethod
    def of(cls, points: Points, n_chains: int) -> "Mixing":
        r_hats, sizes = [(1.0, "")], [(np.inf, "")]
        for site, values in points.items():
            draws = values.reshape(n_chains, len(values) // n_chains, -1)
            if draws.shape[1] < 8:
                return cls(np.inf, site, 0.0, site)
            # Such as the zeros of a Cholesky factor.
            moves = np.ptp(draws, axis=(0, 1)) > 1e-14 * np.abs(draws).max(axis=(0, 1))
            half = draws.shape[1] // 2
            halves = np.concatenate([draws[:, :half, moves], draws[:, -half:, moves]])
            for span in spans(halves.shape[2], 256):
                part = halves[:, :, span]
                bulk = _normal_scores(part)
                tails = _normal_scores(np.abs(part - np.median(part, axis=(0, 1))))
                r_hat = torch.maximum(gelman_rubin(bulk), gelman_rubin(tails))
                r_hats.append((float(r_hat.max()), site))
                ess = effective_sample_size(bulk)  # negative if antithetic
                sizes.append((float(ess.where(ess > 0, np.inf).min()), site))
        return cls(*max(r_hats), *min(sizes))


def _normal_scores(draws: np.ndarray) -> torch.Tensor:
    flat = np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T)
    scores = np.empty_like(flat)
    quantiles = ndtri((np.arange(flat.shape[1]) + 5 / 8) / (flat.shape[1] + 1 / 4))
    np.put_along_axis(scores, flat.argsort(axis=1), quantiles, axis=1)
    return torch.from_numpy(scores.T.reshape(draws.shape))
