"""Where SVI and the samplers begin: each mode that predicts differently, with its curvature."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genclf.engines import curvature
from genclf.engines.collapse import (
    collapsed,
    first_optimum,
    out_of_the_neck,
    refuse_if_likelihood_is_unbounded,
)
from genclf.engines.energy import Energy
from genclf.engines.hierarchy import anchored
from genclf.engines.landscape import Survey, explore, usual_width
from genclf.engines.modes import Modes
from genclf.engines.owners import Owners, in_any_cell, owners_of
from genclf.engines.parts import Parts
from genclf.engines.potential import Potential
from genclf.engines.search import Ends, Optimum, Search
from genclf.engines.starts import initial_point, plausible
from genclf.engines.target import Target
from genclf.runtime.progress import progress_bar

_NEAR_ENOUGH = 0.05  # posterior standard deviations
_MAX_STEPS = 600
_MARGIN = 12.0  # a broad mode may be this much lower than the highest, and still hold mass
_WEIGHTY, _NEGLIGIBLE = 3.0, 7.0  # in log weight
_ALIKE = 0.3  # of the usual gap between a draw's fitted density and the mode's
_MOST_MODES = 6  # in a part


@dataclass(frozen=True)
class Laplace:
    energy: Energy
    modes: Modes
    owners: Owners
    unidentified: frozenset[str]  # sites that differ among modes that predict alike

    @property
    def diagnostics(self) -> dict[str, float]:
        n_modes = len(self.modes.whitenings)
        return {"modes": n_modes} if n_modes > 1 else {}

    @property
    def problems(self) -> tuple[str, ...]:
        is_crowded = (self.modes.log_weights > -_WEIGHTY).sum(0) >= _MOST_MODES - 1
        if not is_crowded.any():
            return ()
        sites = self.energy.potential.site_of[self.modes.parts.local.spread(is_crowded)]
        return (
            f"Sites {np.unique(sites).tolist()} have many modes that predict differently, and only "
            f"{_MOST_MODES} can be weighed, so the draws may miss some. Use priors that rule the "
            "others out, such as one that fixes a sign.",
        )


def laplace(
    target: Target,
    seed: int,
    init: Mapping[str, Any] | None = None,
    width: int | None = None,
    needs_slopes: bool = False,
    splits: bool = True,
) -> Laplace:
    plain, rng = Potential.of(target, jacobian=True), np.random.default_rng(seed)
    known, width = target.head_start or target.starts(seed), width or usual_width(plain)
    given = plausible(plain, known, rng)
    if point := initial_point(plain, init or {}):
        given = np.concatenate([plausible(plain, known | point, rng), given])
    with progress_bar("Finding the modes", None) as advance:
        is_wide = target.is_worth_searching
        survey = Survey(rng, advance, _MAX_STEPS, _MARGIN, is_wide, needs_slopes, splits)
        potential, given = anchored(plain, given, width, survey)
        search, ends = explore(potential, given, width, survey)
        found = _Found(search, ends, given[-1])
        if len(search.parts.shared):
            found = _given_shared(found, ends, survey)
        return Laplace(search.energy, found.modes(), found.owners, frozenset(found.unidentified))


def _given_shared(joint: "_Found", ends: Ends, survey: Survey) -> "_Found":
    """Each part's own modes, unless the shared sites have several and so tie the parts together."""
    search, modes = joint.search, joint.modes()
    best, shared = modes.whitenings[0], search.parts.shared
    centres = np.stack([each.centre for each in modes.whitenings])
    if np.abs(best.white(centres)[:, shared]).max() > 4:
        return _Found(replace(search, parts=Parts.single(search.energy)), ends, joint.start)
    local = replace(search, holds_shared=True)
    starts = local.held_at(best.centre, ends.vectors)
    found = _Found(local, local.settle(starts, best.centre, survey.margin, ends), best.centre)
    found.unidentified |= joint.unidentified
    return found


class _Found:
    """The distinct optima among some ends. A part that has no more has an infinite value."""

    def __init__(self, search: Search, ends: Ends, start: np.ndarray) -> None:
        self.search, self.partition, self.start = search, search.partition, start
        self.optima: list[Optimum] = []
        self.unidentified: set[str] = set()
        left, first = ends.sound(), ends.best()
        for _ in range(2 * _MOST_MODES):
            is_new = np.asarray(left.any(0))
            if self.optima:
                starts = np.where(is_new, ends.best(left), first)
                np.put_along_axis(left, starts[None], False, 0)
                optimum = search.polish(ends, starts, _NEAR_ENOUGH)
            else:
                optimum = first_optimum(search, ends, left, _NEAR_ENOUGH)
            for earlier in self.optima:
                is_new &= ~self._repeats(earlier, optimum.as_end())[0]
            if is_new.any():
                self._add(optimum, is_new, ends.first_scale[0])
                left &= ends.values - ends.hopes < self._lowest + _MARGIN
                left &= ~self._repeats(self.optima[-1], ends, left)
            if not left.any() or len(self.optima) == _MOST_MODES:
                break

    def _add(self, optimum: Optimum, is_new: np.ndarray, first_scale: np.ndarray) -> None:
        search = self.search
        optimum = replace(optimum, whitening=curvature.to_scale(search.energy, optimum.whitening))
        is_collapsed = collapsed(search, optimum, first_scale)
        if self.optima:
            is_new = is_new & (self.partition.sum(is_collapsed[None])[0] == 0)
        elif is_collapsed.any():
            refuse_if_likelihood_is_unbounded(search, optimum, first_scale)
            optimum = out_of_the_neck(search, optimum, is_collapsed, self.start)
        if not self.optima:
            self.owners = owners_of(search.energy.potential, optimum.whitening, search.rng)
        self.optima.append(replace(optimum, values=np.where(is_new, optimum.values, np.inf)))

    @property
    def _lowest(self) -> np.ndarray:
        return np.min([optimum.values for optimum in self.optima], axis=0)

    def _repeats(self, optimum: Optimum, ends: Ends, among: Any = True) -> np.ndarray:
        """For each vector and part, whether it is in the optimum's basin or predicts the same."""
        repeats, vectors, values = self.search.slides_to(optimum, ends), ends.vectors, ends.values
        doubtful = among & ~repeats & np.isfinite(optimum.values) & (values > optimum.values - 1)
        if not doubtful.any():
            return repeats
        potential, whitening = self.search.energy.potential, optimum.whitening
        draws = whitening.vectors(self.search.rng.normal(size=(12, len(optimum.vector))))
        differs = {}
        for name, fitted in potential.fitted(np.vstack([vectors, optimum.vector, draws])).items():
            gaps = np.abs(fitted - fitted[len(vectors)])
            usual = np.median(np.nan_to_num(gaps[-len(draws) :]), axis=0)
            differs[name] = (gaps[: len(vectors)] > _ALIKE * usual + 1e-9 * np.abs(fitted[0])).any(
                axis=-1
            )
        is_twin = doubtful & ~in_any_cell(differs, self.owners, self.partition)
        is_apart = np.abs(vectors - optimum.vector) > 2 * whitening.deviations
        self.unidentified |= set(
            potential.site_of[(is_apart & self.partition.spread(is_twin)).any(0)]
        )
        return repeats | is_twin

    def modes(self) -> Modes:
        """The heaviest first. Where parts are not apart, they have one weight between them."""
        whitenings = [optimum.whitening for optimum in self.optima]
        volumes = np.stack([each.log_volumes for each in whitenings])
        if self.partition is not self.search.parts.local:
            shared = self.search.parts.shared
            of_shared = [np.linalg.slogdet(each.columns[shared])[1] for each in whitenings]
            volumes = (volumes.sum(1) + of_shared)[:, None]
        log_weights = volumes - np.stack([optimum.values for optimum in self.optima])
        log_weights = np.nan_to_num(log_weights - np.nanmax(log_weights, axis=0), nan=-np.inf)
        order = np.argsort(-log_weights, axis=0, kind="stable")
        log_weights = np.take_along_axis(log_weights, order, 0)
        log_weights[log_weights < -_NEGLIGIBLE] = -np.inf
        log_weights[0], n_modes = 0.0, np.isfinite(log_weights[1:]).sum(0).max() + 1
        if self.partition is not self.search.parts.local:
            return Modes(tuple(whitenings[at] for at in order[:n_modes, 0]), log_weights[:n_modes])
        ranked = []
        for chosen in order[:n_modes]:
            ranked.append(whitenings[0])
            for index, whitening in enumerate(whitenings[1:], 1):
                ranked[-1] = whitening.where(chosen == index, ranked[-1])
        return Modes(tuple(ranked), log_weights[:n_modes])
