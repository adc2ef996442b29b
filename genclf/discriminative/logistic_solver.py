"""Minimise the logistic loss: Newton's method where it is cheap, preconditioned L-BFGS elsewhere.

Both are one loop. L-BFGS starts each step from an approximate inverse Hessian, and that is swapped
for the exact one whenever the passes since the last have cost as much as a Hessian does.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from genclf.discriminative.logistic_loss import LogisticLoss, Point

MAX_HESSIAN_WIDTH = 1500
MAX_ROTATED_TERMS = 1024
HISTORY = 12

Solve = Callable[[np.ndarray], np.ndarray]  # a gradient -> an inverse Hessian times it
History = deque[tuple[np.ndarray, np.ndarray, float]]  # step, change of gradient, their product


def minimise(loss: LogisticLoss, tol: float, max_iter: int) -> tuple[np.ndarray, int, bool]:
    """The parameters, the number of iterations, and whether they converged."""
    period = _passes_per_hessian(loss)
    start, exact = _start(loss, period)
    point = loss.at(start)
    if exact:  # a sample's Hessian usually finishes the job in fewer passes than this
        period = max(period, 8)
    rough = _RoughInverse(loss) if period > 1 and not exact else None
    history: History = deque(maxlen=HISTORY)
    # The loss of the intercepts alone sets the scale, so that a rare class is fitted as closely.
    enough = tol * min(1.0, -loss.class_shares @ np.log(loss.class_shares))
    last_gap = 0.0

    for iteration in range(1, max_iter + 1):
        if iteration % period == 0:
            exact = _exact_inverse(loss, point.parameters, float(np.linalg.norm(point.gradient)))
            history.clear()
        if exact:
            step = -_quasi_newton(point.gradient, history, exact)
        else:
            assert rough is not None
            step = -_quasi_newton(point.gradient, history, rough.at(point, history))
        slope = float(np.vdot(step, point.gradient))
        gap = -slope / 2  # to the minimum, were the loss quadratic
        # A short last step needs no check, and closes the gap as much as the one before did.
        if exact and abs(step).max() < 0.01 and gap * gap <= enough * max(gap, last_gap / 10):
            return point.parameters + step, iteration, True
        if min(gap, point.value) <= enough / 10:
            return point.parameters, iteration, True
        last_gap = gap
        following = _line_search(loss, point, step, slope)
        if following is None:  # rounding hides any further gain
            return point.parameters, iteration, -slope < 1e-7
        step, change = following.parameters - point.parameters, following.gradient - point.gradient
        if (product := float(np.vdot(step, change))) > 0:
            history.append((step, change, product))
        point = following
    return point.parameters, max_iter, False


def _start(loss: LogisticLoss, period: float) -> tuple[np.ndarray, Solve | None]:
    """The intercepts alone; or for a long table the fit to a sample, with its inverse Hessian."""
    n_sampled = max(loss.n_rows // 20, 15 * loss.n_classes * loss.width, 2000)
    if period < math.inf and 4 * n_sampled < loss.n_rows:
        sample = loss.on_sample(n_sampled)
        start, _, _ = minimise(sample, tol=1e-3, max_iter=100)
        return start, _exact_inverse(sample, start, 0.0)
    start = np.zeros((loss.n_classes, loss.width + 1))
    start[:, -1] = _centred(np.log(loss.class_shares))
    return start, None


def _passes_per_hessian(loss: LogisticLoss) -> float:
    """The ratio of their costs, counted in multiplications."""
    size, n_classes = loss.width + 1, loss.n_classes
    width = (n_classes - 1) * size
    if width > MAX_HESSIAN_WIDTH:
        return math.inf
    hessian = loss.n_rows * (n_classes * size) * (width / 2 + 20) + width**3 / 3 + 100 * width**2
    one_pass = loss.n_rows * (2 * width + 20 * size + 100 * n_classes) + 3e6
    return math.ceil(hessian / one_pass)


def _centred(per_class: np.ndarray) -> np.ndarray:
    return per_class - per_class.mean(axis=0)


def _exact_inverse(loss: LogisticLoss, parameters: np.ndarray, steepness: float) -> Solve:
    hessian = loss.hessian(parameters)
    diagonal = hessian.diagonal().copy()
    # Damping settles collinear terms, and bounds the step where separable rows leave no curvature.
    # It spares the intercepts, so that they take what the levels of a category have in common,
    # and a missing category gets the average level.
    is_slope = np.arange(1, len(diagonal) + 1) % (loss.width + 1) > 0
    damping = (1e-11 * diagonal + 1e-3 * steepness) * is_slope + 1e-18 * diagonal.max() + 1e-300
    for _ in range(20):
        np.fill_diagonal(hessian, diagonal + damping)
        factor, failed = lapack.dpotrf(hessian)
        if not failed:
            break
        damping *= 100

    def solve(gradient: np.ndarray) -> np.ndarray:
        step = np.zeros_like(gradient)
        step[1:].flat[:] = lapack.dpotrs(factor, gradient[1:].ravel())[0]
        return _centred(step)

    return solve


class _RoughInverse:
    """Takes the Hessian as each class's mean curvature times the covariance of the terms."""

    def __init__(self, loss: LogisticLoss) -> None:
        full = loss.width <= min(MAX_ROTATED_TERMS, loss.n_rows)
        self.mean, spread = loss.moments(full)
        self.axes: np.ndarray | None
        variances, self.axes = np.linalg.eigh(spread) if full else (spread, None)
        self.variances = variances.clip(1e-10)
        self.penalty = loss.penalty[:-1]

    def at(self, point: Point, history: History) -> Solve:
        curvature = point.curvature[:, None].clip(1e-6 * point.curvature.max() + 1e-200)
        stiffness = curvature * self.variances + self.penalty

        def solve(gradient: np.ndarray) -> np.ndarray:
            slopes = gradient[:, :-1] - gradient[:, -1:] * self.mean
            if self.axes is None:
                slopes /= stiffness
            else:
                slopes = (slopes @ self.axes / stiffness) @ self.axes.T
            intercepts = gradient[:, -1:] / curvature - slopes @ self.mean[:, None]
            return _centred(np.hstack([slopes, intercepts]))

        scale = 1 - 1 / len(curvature)  # makes the first step Newton's when classes are even
        if history:
            _, change, product = history[-1]
            scale = product / float(np.vdot(change, solve(change)))
        return lambda gradient: scale * solve(gradient)


def _quasi_newton(gradient: np.ndarray, history: History, solve: Solve) -> np.ndarray:
    """The two-loop recursion of L-BFGS."""
    rest, amounts = gradient.copy(), []
    for step, change, product in reversed(history):
        amounts.append(np.vdot(step, rest) / product)
        rest -= amounts[-1] * change
    result = solve(rest)
    for (step, change, product), amount in zip(history, reversed(amounts), strict=True):
        result += (amount - np.vdot(change, result) / product) * step
    return result


def _line_search(loss: LogisticLoss, point: Point, step: np.ndarray, slope: float) -> Point | None:
    length = 1.0
    for _ in range(40):
        trial = loss.at(point.parameters + length * step)
        rise = trial.value - point.value
        if rise <= 1e-4 * length * slope:
            return trial
        parabola_minimum = -slope * length / (2 * (rise - slope * length))
        length *= min(0.5, max(0.1, parabola_minimum))
    return None
