"""Fit a model of blocks: closed forms where they exist, and an engine for the rest."""

from dataclasses import replace

from genclf.engines.run import run_engine, warn_once
from genclf.engines.settings import Plan
from genclf.inference.augmentation.run import Completions
from genclf.inference.block_fit import BlockFit
from genclf.inference.block_target import BlockTarget
from genclf.inference.closed_form import check_has_exact_posterior
from genclf.inference.imputation import Imputation
from genclf.inference.sampled import from_points
from genclf.inference.semi_supervised import Unlabeled
from genclf.likelihoods.program import Conjugate
from genclf.model import Model, points_of


def fit_blocks(
    model: Model, plan: Plan, seed: int, earlier: Completions, unlabeled: Unlabeled | None
) -> tuple[BlockFit, Imputation]:
    """`earlier` is as in `Imputation`."""
    if plan.engine is None:
        for block in model.blocks:
            check_has_exact_posterior(block)
    all_conjugate = all(isinstance(block.program, Conjugate) for block in model.blocks)
    if plan.name == "hmc" and not all_conjugate:
        plan = Plan("auto", True, plan.engine)
    closed = plan.closed_forms and (all_conjugate or not unlabeled)
    # Solving the conjugate blocks in any case refuses an estimate that does not exist.
    imputation = Imputation.of(model, plan, earlier, unlabeled if closed else None)
    solved = {name: imputation.estimate(name) for name in imputation.solved if closed}
    outcome = None
    if rest := [block for block in model.blocks if block.name not in solved]:
        cells = unlabeled.cells(model) if unlabeled else None
        outcome = run_engine(BlockTarget(model, rest, cells), plan, seed)
        for block in rest:
            points = block.program.relabel(points_of(block, outcome.points))
            averaging = outcome.averaging.get(block.name)
            solved[block.name] = from_points(
                block, plan.engine_method, points, len(model.classes), averaging, plan
            )
        outcome = replace(outcome, points={}, averaging={})
    estimates = tuple(solved[block.name] for block in model.blocks)
    problems = list(outcome.problems) if outcome else []
    if not all(estimate.converged for estimate in estimates):
        problems.append(
            "EM did not converge: too much is missing to settle it. Use inference='hmc'."
        )
    warn_once(problems)
    fit = BlockFit(model, plan, seed, estimates, outcome, bool(unlabeled))
    return fit.without_rows(), imputation
