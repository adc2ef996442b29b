"""MAP, or maximum likelihood, by L-BFGS on the Pyro model."""

from genclf.engines.settings import MAP
from genclf.engines.target import Outcome, Target
from genclf.inference.optimise import Optimum, minimise, starting_vectors
from genclf.inference.potential import Potential
from genclf.runtime.progress import progress_bar

_TOLERANCE = 1e-6  # posterior standard deviations
_GOOD_ENOUGH = 1e-2


def run(target: Target, settings: MAP, seed: int, priors: bool = True) -> Outcome:
    potential = Potential.of(target, jacobian=False, priors=priors)
    with progress_bar("Optimising", None) as advance:
        optima = [
            minimise(potential, vector, _TOLERANCE, settings.max_steps, advance)
            for vector in starting_vectors(potential, seed)
        ]
    best = min(optima, key=lambda optimum: (optimum.distance > _GOOD_ENOUGH, optimum.value))
    return Outcome(potential.points(best.vector[None]), problems=_problems(potential, best))


def _is_kink(potential: Potential, optimum: Optimum) -> bool:
    """A mode such as a Laplace distribution's, where the slope reverses without passing zero."""
    whitening = optimum.whitening
    nearby = whitening.vectors(-1e-3 * whitening.slopes(optimum.gradient)[None] / optimum.distance)
    slope = whitening.slopes(potential.values_and_gradients(nearby)[1][0])
    resolved = (optimum.curvature.abs().rsqrt() > 1e-9 * optimum.vector.abs()).all()
    return bool(resolved and slope @ whitening.slopes(optimum.gradient) < 0.5 * optimum.distance**2)


def _problems(potential: Potential, optimum: Optimum) -> tuple[str, ...]:
    whitening = optimum.whitening
    step = (whitening.vectors(whitening.slopes(optimum.gradient)) - optimum.vector).abs()
    if optimum.distance > _GOOD_ENOUGH and not _is_kink(potential, optimum):
        site = potential.site_of(int(whitening.slopes(optimum.gradient).abs().argmax()))
        return (
            f"The optimiser did not converge, least of all at site {site!r}. Raise "
            "MAP(max_steps=...), or use inference='nuts': a hierarchical model often has no mode.",
        )
    # Towards a boundary the slope fades while Newton's step stays long.
    running = (step > 0.2) & (optimum.vector.abs() > 8) & (optimum.curvature.abs() < 1e-6)
    for coordinate in running.nonzero().flatten().tolist():
        site = potential.site_of(coordinate)
        value = potential.values_at(optimum.vector)[site]
        is_constrained = not value.equal(potential.split(optimum.vector)[site])
        if is_constrained:
            return (
                f"The mode is on the boundary of site {site!r}. Give it a prior that vanishes "
                "there, or use inference='nuts'.",
            )
    return ()
