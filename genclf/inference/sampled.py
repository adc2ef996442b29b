"""A block's estimate from the points that an engine gave."""

import numpy as np

from genclf.densities.mixtures import DrawAverage
from genclf.inference.closed_form import Estimate
from genclf.inference.fit import for_prediction
from genclf.likelihoods.base import Block
from genclf.likelihoods.tracing import Points, n_points


def from_points(
    block: Block, method: str, points: Points, class_weights: np.ndarray, by_feature: bool
) -> Estimate:
    kept = for_prediction(points, class_weights)
    density = block.program.density(kept)
    if n_points(kept) > 1:
        density = DrawAverage(density, n_points(kept), len(class_weights), by_feature)
    return Estimate(block, method, density, points=points)
