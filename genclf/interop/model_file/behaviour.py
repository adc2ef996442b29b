"""A few log densities that a user's function gives, by which `load` knows it again.

They are saved with the parameters and the made-up rows that gave them, so checking them takes no
random numbers, and does not depend on the function's name or text.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypedDict

import numpy as np
import torch
from torch.distributions import constraints

from genclf.distributions.observed import log_cells
from genclf.distributions.supports import (
    onto_support,
)
from genclf.inference.fit import thinned
from genclf.inference.hand_written import RowFit
from genclf.inference.probe_rows import rows_near_means
from genclf.inference.row_model import RowModel
from genclf.likelihoods.tracing import (
    Fixed,
    Points,
    as_tensors,
    latent_sites,
    n_points,
    probe,
    site_log_prob,
    take,
)
from genclf.likelihoods.user_program import UserProgram
from genclf.runtime.pyro_state import isolated

_N_POINTS = 8
_FEWEST_ROWS, _MOST_ROWS, _CELLS = 2, 16, 2**13  # each class's rows, and the cells of them all
# Wide enough for constants in float32, which round differently on another machine.
_ABSOLUTE, _RELATIVE = 1e-5, 1e-6

Written = UserProgram | RowModel


class Behaviour(TypedDict):
    points: Points
    rows: tuple[np.ndarray, ...]  # groups of made-up rows
    log_prior: np.ndarray  # (points, sites + 1): the last sums the sites that are not parameters
    log_likelihood: tuple[np.ndarray, ...]  # of each group


def of_likelihood(program: UserProgram, points: Points | None) -> Behaviour:
    """`points` is None if the model is not solved."""
    n_rows = _CELLS // (program.n_classes * program.n_features)
    n_rows = min(max(n_rows, _FEWEST_ROWS), _MOST_ROWS)
    points = _few(_made_up_points(program) if points is None else points, min(n_rows, _N_POINTS))
    ways = (_simulated, _across_support)
    return _record(program, points, [partial(_rows, program, points, n_rows, way) for way in ways])


def of_whole_model(fit: RowFit) -> Behaviour:
    near = partial(rows_near_means, fit.moments)
    groups: list[Callable[[], np.ndarray]] = [partial(near, 0.0)]
    if (rows := fit.probe_rows) is not None:
        groups.append(lambda: rows)
    else:  # the fit comes from a file in format 1
        groups += [partial(near, 0.3), partial(near, 1.7), lambda: near(1.0).round()]
    return _record(fit.model, _few(fit.outcome.points, _N_POINTS), groups)


def check_behaviour(function: Written, saved: Behaviour) -> None:
    points = saved["points"]
    log_prior = _log_prior(function, points, saved["rows"])
    parts = [f"the prior of {site!r}" for site in sorted(points)] + ["the sum of its factors"]
    for part, now, then in zip(parts, log_prior.T, saved["log_prior"].T, strict=True):
        _check_same(part, now, then)
    for rows, then in zip(saved["rows"], saved["log_likelihood"], strict=True):
        _check_same("the likelihood of a test row", _log_likelihood(function, points, rows), then)


def _check_same(part: str, now: np.ndarray, then: np.ndarray) -> None:
    if now.shape != then.shape:
        raise ValueError(f"{part} has shape {now.shape}, but had {then.shape} when it was saved")
    same = np.isclose(now, then, _RELATIVE, _ABSOLUTE) | ~(np.isfinite(now) | np.isfinite(then))
    if not same.all():
        raise ValueError(
            f"it has been edited, since {part} has log density {now[~same][0]:.8g}, but had "
            f"{then[~same][0]:.8g} when the model was saved"
        )


def _record(function: Written, points: Points, groups: list[Callable[[], np.ndarray]]) -> Behaviour:
    rows, scores = [], []
    for make in groups:
        # A user's distribution may be unable to sample, and a model may refuse made-up rows.
        with suppress(Exception):
            group = make()
            scores.append(_log_likelihood(function, points, group))
            rows.append(group)
    log_prior = _log_prior(function, points, tuple(rows))
    return Behaviour(
        points=points, rows=tuple(rows), log_prior=log_prior, log_likelihood=tuple(scores)
    )


def _few(points: Points, most: int) -> Points:
    return thinned(points, min(n_points(points), most))


def _at(points: Points, index: int) -> Fixed:
    return Fixed(as_tensors(take(points, index % n_points(points))))


def _log_prior(function: Written, points: Points, rows: tuple[np.ndarray, ...]) -> np.ndarray:
    column = {site: place for place, site in enumerate(sorted(points))}
    totals = np.zeros((n_points(points), len(points) + 1))
    for index, total in enumerate(totals):
        with isolated(), _at(points, index) as run:
            if isinstance(function, UserProgram):
                function()
            elif rows:
                function.row_terms(torch.tensor(rows[0]), None)
            for name, site in run.sites.items():
                total[column.get(name, -1)] += site_log_prob(site).detach().sum().item()
    return totals


def _log_likelihood(function: Written, points: Points, rows: np.ndarray) -> np.ndarray:
    if isinstance(function, RowModel):
        return function.by_draw(points, torch.tensor(rows))
    scores = []
    for index, cells in enumerate(rows):  # (classes, features): a row for each class
        with isolated(), _at(points, index):
            scores.append(log_cells(function(), torch.tensor(cells)).detach().double().numpy())
    return np.stack(scores)


def _made_up_points(program: UserProgram) -> Points:
    points = {}
    sites = latent_sites(probe(program)[0])
    with isolated():
        for name, site in sites.items():
            transform = onto_support(site["fn"])
            shape = transform.inverse_shape(site["value"].shape)
            values = [transform(torch.rand(shape) - 0.5) for _ in range(_N_POINTS)]
            points[name] = torch.stack(values).numpy()
    return points


def _rows(
    program: UserProgram, points: Points, n_rows: int, way: Callable[[Any], torch.Tensor]
) -> np.ndarray:
    """(rows, classes, features). The rows take turns among the points."""
    rows = []
    for index in range(n_rows):
        with isolated(seed=index), _at(points, index):
            rows.append(way(program()).detach().double().numpy())
    return np.stack(rows)


def _simulated(per_class: Any) -> torch.Tensor:
    return per_class.sample()


def _across_support(per_class: Any) -> torch.Tensor:
    """Values that simulation would rarely give: rare categories, and the tails."""
    support, shape = per_class.support, per_class.batch_shape + per_class.event_shape
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    if not support.is_discrete:
        return torch.distributions.transform_to(support)(2 * torch.randn(shape))
    lowest = getattr(support, "lower_bound", 0)
    if isinstance(support, constraints.multinomial):
        return torch.randint(4, shape)
    highest = 1 if support is constraints.boolean else getattr(support, "upper_bound", lowest + 9)
    return (lowest + torch.rand(shape) * (highest - lowest + 1)).floor()
