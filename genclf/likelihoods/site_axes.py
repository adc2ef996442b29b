"""Name the axes of a user's sites, so that summaries show classes and features by name."""

from typing import Any

from genclf.likelihoods.base import Axes
from genclf.likelihoods.tracing import latent_sites


def guess_axes(trace: Any, n_classes: int, features: list[str]) -> Axes:
    """By each axis's plate if its name tells, else by its size. An unclear axis is numbered."""
    axes = {}
    for name, site in latent_sites(trace).items():
        shape, n_batch = site["value"].shape, len(site["fn"].batch_shape)
        frames = (frame for frame in site["cond_indep_stack"] if frame.vectorized)
        plates = {n_batch + frame.dim: frame.name.lower() for frame in frames}
        found: dict[str, Any] = {}
        for axis, size in enumerate(shape):
            plate = plates.get(axis)
            if plate is None:
                ambiguous = len(shape) == 1 and n_classes == len(features)
                is_class, is_feature = axis == 0 and not ambiguous, not ambiguous
            else:
                is_class = "class" in plate or "label" in plate or n_classes != len(features)
                is_feature = "feat" in plate or "col" in plate or n_classes != len(features)
            if is_class and size == n_classes and "class" not in found:
                found["class"] = None
            elif is_feature and size == len(features) and "other_feature" not in found:
                found["other_feature" if "feature" in found else "feature"] = features
            else:
                found[f"{name}_dim_{axis}"] = list(range(size))
        axes[name] = tuple(found.items())
    return axes
