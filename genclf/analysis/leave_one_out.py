"""Leave-one-out predictions of the label."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from genclf.analysis import psis
from genclf.analysis.importance import block_by_importance, by_importance
from genclf.analysis.subtraction import by_subtraction, deal
from genclf.data.chunks import Scorer, Unseen, UnseenCategoryWarning
from genclf.data.columns import positions
from genclf.data.probabilities import log_softmax
from genclf.data.table import Table
from genclf.densities.averager import Averager
from genclf.densities.draw_average import DrawAverage
from genclf.estimators.probabilistic import ProbabilisticClassifier
from genclf.inference.block_fit import BlockFit
from genclf.inference.fit import Fit, check_possible
from genclf.inference.hand_written import RowFit
from genclf.likelihoods.program import Conjugate
from genclf.likelihoods.tracing import n_points
from genclf.runtime.arguments import check_count
from genclf.runtime.progress import progress_bar

_JOINT_DRAWS = 2000
_OPTIMISM_ROWS = 10_000


@dataclass(frozen=True, repr=False)
class LooResult:
    """Leave-one-out p(y given x). Rows without a label have NaN.

    Attributes:
        proba: (rows, classes), in the order of `classes`.
        log_score: Each row's log probability of its own label; NaN for a class's only row.
        method: "exact" (every row as a refit without it), "approximate", "psis" or "refits".
        pareto_k: For a sampled fit, each row's Pareto shape before any refit. Else None.
        refitted: The rows that were scored by fitting again without them.
        error: The share of rows whose most probable class is wrong.
        optimism: How much higher the summed log score is under the fit to all rows: ArviZ's
            p_loo. Past 10,000 rows it is estimated from a sample of that many.
        n_draws: The fit's sampled draws, or 0 for closed forms and points.
    """

    proba: np.ndarray
    log_score: np.ndarray
    classes: np.ndarray
    method: str
    pareto_k: np.ndarray | None
    refitted: np.ndarray
    error: float
    optimism: float
    n_draws: int

    @property
    def log_loss(self) -> float:
        return float(-np.nanmean(self.log_score))

    @property
    def log_loss_se(self) -> float:
        scores = self.log_score[~np.isnan(self.log_score)]
        if not np.isfinite(scores).all():
            return np.nan
        return float(scores.std() / np.sqrt(max(len(scores) - 1, 1)))

    def to_arviz(self) -> Any:
        """ArviZ's own elpd result, of log p(y given x), which `az.compare` takes.

        It leaves out the rows that `log_loss` does: those without a label, and a class's only
        row. These depend on `y` alone, so any models of the same rows can be compared.
        """
        from genclf.interop.arviz.elpd import elpd_data  # ArviZ is slow to import

        pareto_k = None if self.pareto_k is None else self.pareto_k.copy()
        if pareto_k is not None:
            pareto_k[self.refitted] = 0.0  # as ArviZ marks the rows that it refits
        good_k = psis.reliable_below(self.n_draws) if self.n_draws else 0.7
        return elpd_data(self.log_score, self.optimism, self.n_draws, pareto_k, good_k)

    def _figures(self) -> dict[str, Any]:
        figures = {
            name: float(f"{getattr(self, name):.4g}")
            for name in ("log_loss", "log_loss_se", "error")
        }
        if self.pareto_k is not None:
            figures["max_pareto_k"] = round(float(np.nanmax(self.pareto_k)), 2)
        return {"method": self.method, **figures, "rows_refitted": len(self.refitted)}

    def __repr__(self) -> str:
        figures = ", ".join(f"{name}={value!r}" for name, value in self._figures().items())
        return f"LooResult({figures})"

    def _repr_html_(self) -> str:
        return pd.DataFrame([self._figures()], index=["leave-one-out"]).to_html()


def loo(fitted: ProbabilisticClassifier, X: Any, y: Any, max_refits: int = 10) -> LooResult:
    """Predict each training row's label from all the other rows.

    Conjugate blocks take the row out of their statistics. Sampled blocks reweight their draws by
    PSIS, and the rows that PSIS flags are refitted. Other fits are refitted throughout.

    Args:
        fitted: A fitted generative classifier.
        X: The rows that it was fitted on.
        y: Their labels.
        max_refits: The most refits. Where more rows need one, each refit leaves out several.
    """
    if not isinstance(fitted, ProbabilisticClassifier):
        raise ValueError(
            f"loo needs a generative classifier, not {type(fitted).__name__}. Use compare."
        )
    check_count("max_refits", max_refits)
    table, fit = fitted._table(X), fitted._fit
    codes = fit.check_training_rows(table, y)
    rows = np.flatnonzero(codes >= 0)
    if np.bincount(codes[rows]).max(initial=0) < 2:
        raise ValueError("loo needs a class with at least two labelled rows.")
    method, log_joint, pareto_k, flagged = _without_refits(fit, table, codes.clip(min=0))
    flagged = np.flatnonzero(flagged & (codes >= 0))
    with progress_bar("Refitting", min(max_refits, len(flagged))) as advance:
        for fold in deal(flagged, codes, max_refits):
            log_joint[fold] = _refitted(fitted, X, y, table, fold)
            advance()

    lone = _lone_rows(fit, codes)
    log_joint[lone, codes[lone]] = -np.inf
    log_proba = log_softmax(check_possible(log_joint, table))
    log_proba[codes < 0] = np.nan
    error = float(np.mean(log_proba.argmax(axis=1)[rows] != codes[rows]))
    if pareto_k is not None:
        pareto_k[codes < 0] = np.nan
    proba = fitted._per_class(np.exp(log_proba), 0.0)
    log_score = log_proba[np.arange(len(codes)), codes]
    log_score[lone] = np.nan
    optimism = _optimism(fit, table, codes, log_score)
    n_draws = fit.n_sampled if method == "psis" else 0
    return LooResult(
        proba, log_score, fitted.classes_, method, pareto_k, flagged, error, optimism, n_draws
    )


def _optimism(fit: Fit, table: Table, codes: np.ndarray, log_score: np.ndarray) -> float:
    scored = np.flatnonzero(~np.isnan(log_score))
    rows = scored
    if len(scored) > _OPTIMISM_ROWS:  # predicting them all again would slow loo by up to a third
        rows = scored[np.random.default_rng(0).integers(len(scored), size=_OPTIMISM_ROWS)]

    def log_proba(chunk: Table, _: Unseen) -> np.ndarray:
        return log_softmax(fit.log_joint(chunk, {}, whole=False))

    seen = fit.map_rows(log_proba, table[rows], (len(fit.classes),))
    return float(len(scored) * np.mean(seen[np.arange(len(rows)), codes[rows]] - log_score[rows]))


def _lone_rows(fit: Fit, codes: np.ndarray) -> np.ndarray:
    """The rows whose class has no other row, and so is unknown to a fit without them."""
    lone = np.flatnonzero((np.bincount(codes + 1)[codes + 1] == 1) & (codes >= 0))
    if len(lone):
        warnings.warn(
            f"Class {fit.classes[codes[lone[0]]]!r} has one row, which the others cannot predict. "
            f"Such rows ({len(lone)} here) count as mistakes, and the log loss leaves them out.",
            stacklevel=3,
        )
    return lone


def _without_refits(
    fit: Fit, table: Table, codes: np.ndarray
) -> tuple[str, np.ndarray, np.ndarray | None, np.ndarray]:
    """The method, the log joint, Pareto k, and which rows need a refit all the same."""
    log_joint = np.zeros((len(table), len(fit.classes)), order="F")
    refits = "refits", log_joint, None, np.ones(len(table), dtype=bool)
    if not isinstance(fit, BlockFit) or fit.used_unlabeled:
        if fit.plan.is_point or fit.outcome is None:
            return refits
        scorer, averager = _whole_model_draws(fit)
        log_joint, shape = by_importance(fit, scorer, averager, table, codes)
        return "psis", log_joint, shape, ~(shape <= psis.reliable_below(averager.n_draws))

    sampled = [each for each in fit.estimates if isinstance(each.density, DrawAverage)]
    closed = [each for each in fit.estimates if not isinstance(each.density, DrawAverage)]
    if not all(isinstance(each.block.program, Conjugate) for each in closed):
        return refits
    is_exact = True
    for estimate in closed:
        evidence, equals_refits = by_subtraction(fit, estimate, table, codes)
        log_joint, is_exact = log_joint + evidence, is_exact and equals_refits
    if not sampled:
        method = "exact" if is_exact else "approximate"
        return method, log_joint, None, np.zeros(len(table), dtype=bool)
    shape = np.full(len(table), -np.inf)
    for estimate in sampled:
        evidence, block_shape = block_by_importance(fit, estimate, table, codes)
        log_joint, shape = log_joint + evidence, np.maximum(shape, block_shape)
    return "psis", log_joint, shape, ~(shape <= psis.reliable_below(fit.n_sampled))


def _whole_model_draws(fit: Fit) -> tuple[Scorer, Averager]:
    if isinstance(fit, RowFit):
        points, averager = fit.predictive
        if averager.n_parts > 1:
            return partial(fit.terms_by_draw, points), averager
    points = fit.draws(min(fit.n_sampled, _JOINT_DRAWS))
    return fit.by_draw(points), Averager.joint(n_points(points))


def _refitted(
    fitted: ProbabilisticClassifier, X: Any, y: Any, table: Table, fold: np.ndarray
) -> np.ndarray:
    """Weights leave the rows out, so that X keeps the form that the model's selectors expect."""
    weights = np.ones(len(table))
    weights[fold] = 0.0
    refit = clone(fitted).set_params(random_state=fitted._fit.seed).fit(X, y, sample_weight=weights)
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        log_joint = refit.predict_joint_log_proba(table[fold])
    return log_joint[:, positions(fitted._fit.classes, tuple(refit.classes_.tolist()))]
