"""Run a sampler: warm up, draw until the chains agree, and report what happened."""

from functools import partial

import numpy as np

from genclf.engines import hmc, nuts
from genclf.engines.averaging import Needs
from genclf.engines.chains import Chains, Entangled
from genclf.engines.flow import Kernel, Transition
from genclf.engines.laplace import Laplace, laplace
from genclf.engines.monitor import Mixing, Monitor
from genclf.engines.settings import HMC, NUTS
from genclf.engines.target import Outcome, Target
from genclf.engines.warmup import Tuner
from genclf.runtime.progress import progress_bar

LOW_ESS = 400
MAX_R_HAT = 1.01
_FIRST_DRAWS = 1400  # of all chains together
_MAX_DRAWS = 2000  # of each
_MARGIN = 0.0007  # below the limit on R-hat, as other programs round and rank a little differently
_CHAINS_WITHOUT_RECORDING = 4


def run(target: Target, settings: HMC | NUTS, seed: int) -> Outcome:
    begin = partial(laplace, target, seed, settings.init, settings.chains)
    try:
        return _sample(begin(), settings, seed)
    except Entangled:
        return _sample(begin(splits=False), settings, seed)


def _kernel(settings: HMC | NUTS) -> Kernel:
    if isinstance(settings, NUTS):
        return partial(nuts.transition, max_depth=settings.max_tree_depth)
    return partial(hmc.transition, max_steps=settings.max_steps)


def _sample(start: Laplace, settings: HMC | NUTS, seed: int) -> Outcome:
    energy, rng = start.energy, np.random.default_rng([seed, 1])
    n_chains = settings.chains or (
        energy.width if energy.is_recorded else _CHAINS_WITHOUT_RECORDING
    )
    chains = Chains(energy, start.modes, _kernel(settings), n_chains, rng)
    is_identified = ~np.isin(energy.potential.site_of, list(start.unidentified))
    tuner = Tuner(chains, settings.target_accept, is_identified)
    with progress_bar("Warming up", settings.warmup) as advance:
        tuner.warm_up(settings.warmup, advance)

    monitor, needs, reports = Monitor(start), None, []
    drawn: list[np.ndarray] = []
    wanted = settings.draws or min(max(_FIRST_DRAWS // n_chains, 120), _MAX_DRAWS)
    with progress_bar("Sampling", settings.draws) as advance:
        while True:
            n_before = len(drawn)
            while len(drawn) < wanted:
                transitions = []
                for _ in range(min(max(len(drawn), 50), wanted - len(drawn))):
                    transitions.append(chains.step())
                    drawn.append(chains.state.vectors)
                    reports.append(_report(chains, transitions[-1]))
                    advance()
                chains.check_parts()
                if len(transitions) >= 40:
                    tuner.adjust(np.array(drawn[-len(transitions) :]), transitions)
            monitor.add(np.array(drawn[n_before:]))
            needs = needs or Needs.of(start, monitor.points())
            if not settings.draws and wanted < min(needs.joint_draws // n_chains, _MAX_DRAWS):
                wanted = min(int(needs.joint_draws // n_chains), _MAX_DRAWS)
                continue
            wanted_ess = energy.potential.target.wanted_ess
            is_last = bool(settings.draws) or wanted == _MAX_DRAWS
            mixing = monitor.of_all() if is_last or not monitor.has_suspects else None
            shortfall = _shortfall(mixing or monitor.of_suspects(), wanted_ess)
            is_futile = shortfall * wanted > 5 * _MAX_DRAWS and (wanted >= 600 or tuner.is_hopeless)
            is_last = is_last or is_futile
            if shortfall <= 1 or is_last:
                mixing = mixing or monitor.of_all()
                if is_last or (shortfall := _shortfall(mixing, wanted_ess)) <= 1:
                    break
            wanted = min(int(wanted * np.clip(1.1 * shortfall, 1.2, 2.0)), _MAX_DRAWS)
        assert mixing
        averaging = needs.averaging(
            np.concatenate(drawn), mixing.ess, partial(_groups, chains), rng
        )

    stats = {name: np.stack([each[name] for each in reports], axis=1) for name in reports[0]}
    divergences = int(stats["diverging"].sum())
    diagnostics = {
        "max_r_hat": mixing.r_hat,
        "min_ess_bulk": mixing.ess,
        "divergences": divergences,
        **start.diagnostics,
    }
    has_walls = not all(tuning.retries for tuning in chains.tunings)
    problems = _problems(type(settings).__name__, mixing, stats["diverging"], has_walls)
    return Outcome(
        monitor.points(), n_chains, stats, diagnostics, problems + start.problems, averaging
    )


def _shortfall(mixing: Mixing, wanted_ess: float) -> float:
    """About how many times more draws are needed."""
    by_ess = wanted_ess * 1.03 / max(mixing.ess, 1e-9)
    return max(by_ess, (mixing.r_hat - 1) / (MAX_R_HAT - _MARGIN - 1))


def _report(chains: Chains, transitions: list[Transition]) -> dict[str, np.ndarray]:
    """ArviZ's statistics for each chain: its parts' mean acceptance, and else the hardest's."""

    def over_parts(name: str) -> np.ndarray:
        return np.concatenate([getattr(each, name) for each in transitions], axis=1)

    potential = chains.state.terms.sum(axis=1)
    report = {
        "diverging": over_parts("diverging").any(axis=1),
        "lp": -potential,
        "energy": potential + over_parts("kinetic").sum(axis=1),
        "acceptance_rate": over_parts("acceptance").mean(axis=1),
        "step_size": over_parts("step_size").min(axis=1),
        "n_steps": over_parts("n_steps").max(axis=1),
    }
    if transitions[0].tree_depth is not None:
        report |= {
            name: over_parts(name).max(axis=1) for name in ("tree_depth", "reached_max_treedepth")
        }
    return report


def _groups(chains: Chains, vectors: np.ndarray, size: int) -> np.ndarray:
    """Every other draw tries to mirror the one before, which cancels most of their noise."""
    n_chains, kernel, groups = len(chains.state.vectors), _kernel(HMC()), []
    chains.n_leaps = min(chains.n_leaps, 1)  # each group starts in the posterior, so one will do
    for first in range(0, len(vectors), n_chains):
        chains.place(vectors[first : first + n_chains])
        drawn = []
        for _ in range(size // 2):
            chains.move_parts(kernel)
            drawn.append(chains.state.vectors)
            chains.jump(chains.which, -1.0)
            drawn.append(chains.state.vectors)
        groups.append(np.stack(drawn, axis=1))
    return np.concatenate(groups)


def _problems(
    sampler: str, mixing: Mixing, diverging: np.ndarray, has_walls: bool
) -> tuple[str, ...]:
    problems, divergences = [], diverging.sum()
    count = f"{sampler} had {divergences:,} divergences in {diverging.size:,} draws"
    if divergences and has_walls:
        problems.append(
            f"{count}, which smaller steps did not mend. The density seems to end at a limit, such "
            "as a support that depends on a parameter or a failed Cholesky, and proposals past it "
            "were rejected. If your model has no such limit, a narrow region was missed. Use "
            "priors whose support lies where the density is defined."
        )
    elif divergences:
        problems.append(
            f"{count}, so it may have missed a narrow region. Raise {sampler}(target_accept=0.95), "
            "or use priors that keep scales away from zero."
        )
    if not mixing.r_hat <= MAX_R_HAT:
        problems.append(f"The chains disagree: R-hat is {mixing.r_hat:.3f} at {mixing.r_hat_at}.")
    if mixing.ess < LOW_ESS:
        problems.append(
            f"The effective sample size (ESS) is only {mixing.ess:.0f} at {mixing.ess_at}."
        )
    if len(problems) > bool(divergences):
        problems.append(
            f"Raise {sampler}(draws=..., warmup=...), and check that the priors suit the data's "
            "units and identify every parameter."
        )
    return tuple(problems)
