"""Stochastic variational inference: a Gaussian at each mode, improved by natural gradients."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from genclf.engines.averaging import Needs
from genclf.engines.energy import Energy
from genclf.engines.laplace import laplace
from genclf.engines.modes import Modes
from genclf.engines.parts import Partition
from genclf.engines.settings import SVI
from genclf.engines.target import Outcome, Target
from genclf.engines.whitening import Whitening
from genclf.runtime.progress import progress_bar

_MAX_FULL_RANK = 100  # coordinates in a part; a larger one keeps the Laplace correlations
_WINDOW = 50  # steps
_SLOWDOWNS = 3
_SAMPLED_FOR_WALLS, _MOST_OUTSIDE = 256, 0.2
_WILD = 30.0  # times the usual length of a slope


def run(target: Target, settings: SVI, seed: int) -> Outcome:
    start, rng = (
        laplace(target, seed, settings.init, needs_slopes=True),
        np.random.default_rng([seed, 1]),
    )
    energy, local = start.energy, start.modes.parts.local
    with progress_bar("SVI", None) as advance:
        fits = [_fit(energy, each, settings, rng, advance) for each in start.modes.whitenings]
    guides, elbos, steps, have_levelled = zip(*fits, strict=True)
    guides = tuple(guide.where(np.ones(local.n_parts, bool), guides[0]) for guide in guides)
    modes = Modes(
        guides, np.where(np.isfinite(start.modes.log_weights), np.array(elbos)[:, :-1], -np.inf)
    )

    def draw(white: np.ndarray) -> np.ndarray:
        return modes.each(Whitening.vectors, white, modes.allotted(len(white), rng))

    def groups(vectors: np.ndarray, size: int) -> np.ndarray:
        white = rng.normal(size=(len(vectors), size // 2, 1, vectors.shape[1])) * [[1], [-1]]
        shared = modes.parts.shared
        white[..., shared] = guides[0].white(vectors)[:, None, None, shared]
        return draw(white.reshape(-1, vectors.shape[1]))

    def defined_groups(vectors: np.ndarray, size: int) -> np.ndarray:
        drawn = _defined(energy, whole, partial(groups, vectors, size))
        return drawn.reshape(len(vectors), size, -1)

    whole, shape = modes.parts.whole, (settings.draws, energy.potential.size)
    vectors = _defined(energy, whole, lambda: draw(rng.normal(size=shape)))
    points = energy.potential.points(vectors)
    averaging = Needs.of(start, points).averaging(vectors, len(vectors), defined_groups, rng)
    elbo = float(np.logaddexp.reduce(modes.log_weights).sum() + elbos[0][-1])
    diagnostics = {"elbo": elbo, "steps": sum(steps), **start.diagnostics}
    problem = "SVI's ELBO had not levelled off. Raise SVI(max_steps=...), or use inference='auto'."
    problems = start.problems if all(have_levelled) else (problem, *start.problems)
    return Outcome(points, diagnostics=diagnostics, problems=problems, averaging=averaging)


def _defined(energy: Energy, whole: Partition, draw: Callable[[], np.ndarray]) -> np.ndarray:
    """A Gaussian may reach past a wall of the density. Such draws of a part are made again."""
    vectors = draw()
    is_outside = np.isinf(whole.energies(energy.terms(vectors[:_SAMPLED_FOR_WALLS])))
    if (shares := is_outside.mean(0)).max() > _MOST_OUTSIDE:
        sites = np.unique(energy.potential.site_of[whole.spread(shares > _MOST_OUTSIDE)]).tolist()
        raise ValueError(
            f"The posterior of sites {sites} lies against a limit past which the density is zero, "
            "as with a support that depends on a parameter. SVI's Gaussian cannot follow that. "
            "Use inference='auto'."
        )
    redo = np.arange(len(vectors) * is_outside.any())
    for _ in range(50):
        if not len(redo):
            break
        is_outside = np.isinf(whole.energies(energy.terms(vectors[redo])))
        vectors[redo] = np.where(whole.spread(is_outside), draw()[redo], vectors[redo])
        redo = redo[is_outside.any(1)]
    return vectors


def _fit(
    energy: Energy,
    guide: Whitening,
    settings: SVI,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> tuple[Whitening, np.ndarray, int, bool]:
    """The guide, the ELBO of each part and then of the rest, the steps, and whether it levelled."""
    local, whole, shared = guide.parts.local, guide.parts.whole, guide.parts.shared
    n_pairs = max(energy.width // 2, 1) if energy.is_recorded else 2
    slowdowns, last_mean, elbos = 0, -np.inf, []
    for step in range(1, settings.max_steps + 1):
        white = rng.normal(size=(n_pairs, len(guide.centre)))
        white = np.concatenate([white, -white])
        state = energy(guide.vectors(white))
        # Each particle's log density under the guide is taken off, to leave less noise.
        by_part = local.sum(np.square(white)) / 2 - local.energies(state.terms)
        rest = np.square(white).sum(1) / 2 - state.terms.sum(1) - by_part.sum(1)
        volumes = np.append(guide.log_volumes, np.linalg.slogdet(guide.columns[shared])[1])
        elbos.append(_finite_mean(np.column_stack([by_part, rest])) + volumes)

        pulls = guide.slopes(state.gradients) - white
        lengths = np.sqrt(whole.dot(pulls, pulls) / whole.sizes) + 0 * whole.energies(state.terms)
        pulls = np.nan_to_num(pulls * whole.spread(np.minimum(1.0, _WILD / lengths)))
        guide = _improved(guide, white, pulls * settings.learning_rate / 3**slowdowns)
        advance()
        if step % _WINDOW == 0:
            # Each time the ELBO gains less than its noise, take smaller steps.
            totals = np.sum(elbos[-_WINDOW:], axis=1)
            mean = float(_finite_mean(totals))
            noise = (_finite_mean(np.square(totals - mean)) / _WINDOW) ** 0.5
            slowdowns, last_mean = slowdowns + (not mean > last_mean + noise + 1e-3), mean
        if slowdowns > _SLOWDOWNS:
            break
    constants = np.append(local.sizes, len(shared)) * np.log(2 * np.pi) / 2
    return guide, _finite_mean(np.array(elbos[-_WINDOW:])) + constants, step, slowdowns > _SLOWDOWNS


def _finite_mean(values: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(values)
    return values.sum(0, where=is_finite) / is_finite.sum(0)


def _improved(guide: Whitening, white: np.ndarray, pulls: np.ndarray) -> Whitening:
    """At the best Gaussian, the pulls have mean 0 and do not vary with the particles."""
    centre = guide.vectors(-pulls.mean(0, keepdims=True).clip(-0.5, 0.5))[0]
    shrinkage = (pulls * white).mean(0).clip(-0.5, 0.5) / 2
    guide, roots = guide.stretched(np.exp(-shrinkage)), []
    for index, root in zip(guide.parts.local.by_size, guide.roots, strict=True):
        if 1 < index.shape[1] <= _MAX_FULL_RANK:
            products = pulls[:, index].transpose(1, 2, 0) @ white[:, index].swapaxes(0, 1)
            mixing = (products + products.mT) * (1 - np.eye(index.shape[1])) / (4 * len(white))
            mixing /= np.maximum(1.0, 3 * np.linalg.norm(mixing, axis=(1, 2), keepdims=True))
            root = root - root @ mixing
        roots.append(root)
    return replace(guide, centre=centre, roots=tuple(roots))
