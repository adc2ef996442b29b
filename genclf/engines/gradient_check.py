"""Refuse a program whose gradient is not that of its log density."""

import numpy as np

from genclf.engines.energy import Energy

_STEPS = np.array([1e-2, 1e-3, 1e-4])  # of a coordinate's scale
_N_POINTS = 3


def check_gradients(
    energy: Energy, vectors: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> None:
    """At each of a few vectors, move each site and compare the change with its gradient."""
    vectors, scale = vectors[:_N_POINTS], scale[:_N_POINTS]
    _, terms, gradients = energy(vectors)
    rounding = 1e-13 * np.abs(terms).sum(1) / _STEPS[0]
    for site in energy.potential.shapes:
        directions = scale * rng.normal(size=vectors.shape) * (energy.potential.site_of == site)
        moves = np.concatenate([step * directions for step in _STEPS])
        starts = np.tile(vectors, (len(_STEPS), 1))
        changes = (energy.terms(starts + moves) - energy.terms(starts - moves)).sum(1)
        measured = changes.reshape(len(_STEPS), -1) / (2 * _STEPS[:, None])
        misses = np.abs(measured - np.vecdot(gradients, directions)).min(0)
        # Rounding and kinks make the steps disagree with each other too. A cut gradient does not.
        noise = np.abs(np.diff(measured, axis=0)).max(0)
        is_wrong = misses > 30 * noise + rounding + 1e-3 * (1 + np.abs(measured[0]))
        if 2 * is_wrong.sum() > len(vectors):
            raise ValueError(
                f"The gradient of site {site!r} is cut: the log density changes with it in a way "
                "that torch cannot follow. Keep it in tensors and torch functions, without "
                ".item(), float(), math, NumPy, torch.tensor(), .detach() or torch.no_grad()."
            )


def check_has_no_steps(
    energy: Energy, vectors: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> None:
    """An optimiser cannot see a likelihood that only jumps with a site, as after rounding."""
    potential = energy.potential
    n_terms = potential.n_likelihood_terms
    before = energy.terms(vectors)[:, :n_terms]
    for site in potential.shapes:
        moves = rng.normal(size=vectors.shape) * (potential.site_of == site)
        near = energy.terms(vectors + 1e-4 * scale * moves)[:, :n_terms]
        if np.array_equal(near, before, equal_nan=True):
            far = energy.terms(vectors + 3 * np.maximum(scale, 1) * moves)[:, :n_terms]
            if (np.isfinite(far + before) & ~np.isclose(far, before, 1e-6)).any():
                raise ValueError(
                    f"The likelihood changes with site {site!r} only in jumps, as after a "
                    "comparison or rounding, so it has no gradient to follow. Smooth the jump with "
                    "torch.sigmoid, or use inference='auto'."
                )
