"""How many draws an export to ArviZ holds, within its memory bound."""

import warnings
from dataclasses import dataclass

from genclf.engines.settings import SVI
from genclf.inference.fit import Fit
from genclf.inference.uncertainty import n_parameters
from genclf.runtime.arguments import check_count

USUAL_BYTES = 2**28  # unless that leaves too few draws, or the user asks for more
MAX_BYTES = 2**30
POSTERIOR_BYTES, PRIOR_BYTES = 5 * 2**27, 2**26  # the most that each may take
FEWEST_DRAWS = 100
USUAL_WORK = 2**37  # multiplications in scoring the rows: some ten seconds
CLASS_WORK = 200  # what a class's score costs beside its parameters: copies, exp and sums
_INDEPENDENT_CHAINS, _INDEPENDENT_DRAWS = 4, 2000
_PRIOR_DRAWS = 500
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
        parameter_bytes = max(8 * n_parameters(fit), 1)
        per_draw = parameter_bytes + _ROW_BYTES * n_rows
        # A very large model gives up draws. Rows do not cause that, since they can be left out.
        most = max(POSTERIOR_BYTES // parameter_bytes // n_chains, 1) * n_chains
        usual_fewest = min(wanted, -(-FEWEST_DRAWS // n_chains) * n_chains)
        fewest = min(usual_fewest, most)
        if fewest * per_draw > MAX_BYTES:
            way_out = "Use fewer features, or ask for fewer with draws=."
            if fewest * parameter_bytes <= MAX_BYTES:
                way_out = "Call to_arviz() without X and y, and score the rows with genclf.loo."
            raise ValueError(
                f"{fewest} draws of {n_parameters(fit):,} parameters and {n_rows:,} rows need "
                f"{fewest * per_draw / 2**30:.2f} GiB, past to_arviz's limit of "
                f"{MAX_BYTES / 2**30:g} GiB. {way_out}"
            )
        if fewest < usual_fewest:
            warnings.warn(
                f"The model has {n_parameters(fit):,} parameters, so the export has room for only "
                f"{fewest} draws. summary() and predict_interval() use more.",
                stacklevel=4,
            )
        usual = min(USUAL_BYTES // per_draw, USUAL_WORK // max(n_rows * work_per_row(fit), 1))
        affordable = max(MAX_BYTES // per_draw if draws else usual, fewest)
        n_draws = min(wanted, affordable, most) // n_chains * n_chains
        left = MAX_BYTES - n_draws * per_draw
        n_prior_draws = min(draws or _PRIOR_DRAWS, _PRIOR_DRAWS, PRIOR_BYTES // parameter_bytes)
        n_prior_draws = max(min(n_prior_draws, left // parameter_bytes), 1)
        return cls(n_chains, n_draws, n_prior_draws, left - n_prior_draws * parameter_bytes)


def work_per_row(fit: Fit) -> int:
    """Roughly the multiplications that score one row for every class, under one draw."""
    return n_parameters(fit) + CLASS_WORK * len(fit.classes)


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
