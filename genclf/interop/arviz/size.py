"""How many draws an export to ArviZ holds, within its memory bound."""

from dataclasses import dataclass

from genclf.inference.fit import Fit
from genclf.inference.settings import SVI
from genclf.inference.uncertainty import n_parameters
from genclf.runtime.arguments import check_count

USUAL_BYTES = 2**28  # unless that leaves too few draws, or the user asks for more
MAX_BYTES = 2**30
FEWEST_DRAWS = 100
_INDEPENDENT_CHAINS, _INDEPENDENT_DRAWS = 4, 2000
_PRIOR_DRAWS = 500
_PARAMETER_BYTES = 16  # a posterior and a prior draw
_ROW_BYTES = 10  # a log likelihood and a simulated label


@dataclass(frozen=True)
class Size:
    n_chains: int
    n_draws: int  # of all chains together
    n_prior_draws: int
    spare_bytes: int  # under MAX_BYTES

    @classmethod
    def of(cls, fit: Fit, draws: int | None, with_rows: bool) -> "Size":
        n_chains, wanted = _wanted(fit, draws)
        n_rows = round(fit.class_weights.sum()) if with_rows else 0
        parameter_bytes = _PARAMETER_BYTES * n_parameters(fit)
        per_draw = max(parameter_bytes + _ROW_BYTES * n_rows, 1)
        fewest = min(wanted, -(-FEWEST_DRAWS // n_chains) * n_chains)
        if fewest * per_draw > MAX_BYTES:
            way_out = "Use fewer features, or ask for fewer with draws=."
            if fewest * parameter_bytes <= MAX_BYTES:
                way_out = "Call to_arviz() without X and y, and score the rows with genclf.loo."
            raise ValueError(
                f"{fewest} draws of {n_parameters(fit):,} parameters and {n_rows:,} rows need "
                f"{fewest * per_draw / 2**30:.2f} GiB, past to_arviz's limit of "
                f"{MAX_BYTES / 2**30:g} GiB. {way_out}"
            )
        affordable = max((MAX_BYTES if draws else USUAL_BYTES) // per_draw, fewest)
        n_draws = min(wanted, affordable) // n_chains * n_chains
        n_prior_draws = min(draws or _PRIOR_DRAWS, _PRIOR_DRAWS, affordable)
        used = n_draws * per_draw + max(n_prior_draws - n_draws, 0) * parameter_bytes
        return cls(n_chains, n_draws, n_prior_draws, MAX_BYTES - used)


def _wanted(fit: Fit, draws: int | None) -> tuple[int, int]:
    """The chains, and the draws of all of them, if memory were free. No draw is ever repeated."""
    if draws is not None:
        check_count("draws", draws)
    if fit.plan.is_point:
        return 1, 1
    if fit.outcome and fit.outcome.sample_stats:
        n_chains, length = fit.outcome.sample_stats["diverging"].shape
        wanted = min(draws or n_chains * length, n_chains * length)
        if wanted < n_chains:
            raise ValueError(f"draws is {draws}, but must be at least the fit's {n_chains} chains.")
    else:
        wanted = draws or _INDEPENDENT_DRAWS
        if isinstance(fit.plan.engine, SVI):
            wanted = min(draws or fit.plan.engine.draws, fit.plan.engine.draws)
        # Independent draws are dealt into chains, since R-hat and rank plots need several.
        n_chains = min(_INDEPENDENT_CHAINS, wanted)
    return n_chains, int(wanted) // n_chains * n_chains
