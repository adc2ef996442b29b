"""A block's estimate from the points that an engine gave."""

from functools import partial

from genclf.densities.averager import Averager
from genclf.densities.draw_average import DrawAverage
from genclf.engines.settings import Plan
from genclf.engines.target import Averaging
from genclf.inference.closed_form import Estimate
from genclf.inference.fit import for_prediction
from genclf.likelihoods.base import Block
from genclf.likelihoods.tracing import Points, n_points


def predictive_draws(
    points: Points, averaging: Averaging | None, plan: Plan
) -> tuple[Points, Averager]:
    """The draws that predictions average over, and how. `points` are the posterior's own."""
    if averaging and averaging.points is not None:
        points = averaging.points
    elif not averaging or averaging.n_groups == 1:  # thinning would cut across groups
        points = for_prediction(points, plan)
    if not averaging:
        return points, Averager.joint(n_points(points))
    return points, Averager(n_points(points), averaging.parts, averaging.n_groups)


def from_points(
    block: Block,
    method: str,
    points: Points,
    n_classes: int,
    averaging: Averaging | None,
    plan: Plan,
) -> Estimate:
    draws, averager = predictive_draws(points, averaging, plan)
    make_kernel = partial(block.program.density, draws)
    density = (
        DrawAverage(make_kernel, averager, n_classes) if n_points(draws) > 1 else make_kernel()
    )
    return Estimate(block, method, density, points=points, averaging=averaging)
