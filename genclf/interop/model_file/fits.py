"""The sections of a file that hold a generative fit. Reading them refits nothing."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from genclf.data.schema import Schema
from genclf.engines.settings import Plan
from genclf.engines.target import Averaging
from genclf.inference.block_fit import BlockFit
from genclf.inference.closed_form import Estimate
from genclf.inference.hand_written import RowFit
from genclf.inference.probe_rows import rows_near_means
from genclf.inference.row_model import RowModel
from genclf.inference.sampled import from_points
from genclf.interop.model_file import behaviour
from genclf.interop.model_file.functions import check_sites, trying
from genclf.likelihoods.base import Block, Declaration
from genclf.likelihoods.custom import PyroLikelihood
from genclf.likelihoods.label import Label, LabelPrior
from genclf.likelihoods.text import Text, TextBlock
from genclf.likelihoods.tracing import probe
from genclf.likelihoods.user_program import UserProgram
from genclf.model import LABEL, Model

Section = dict[str, Any]


def declaration_section(declaration: Declaration, fit: BlockFit | None, n_classes: int) -> Section:
    likelihood = declaration.likelihood
    section = {"name": declaration.name, "likelihood": likelihood, "columns": declaration.columns}
    if isinstance(likelihood, PyroLikelihood):
        section["returns"] = _returned(likelihood)
        program, points = UserProgram(likelihood.fn, n_classes, len(declaration.columns)), None
        for estimate in fit.estimates if fit else ():
            if estimate.block.name == declaration.name:
                program, points = estimate.block.program, estimate.points
        with declaration.named_in_errors():
            section["behaviour"] = behaviour.of_likelihood(program, points)
    return section


def read_declaration(section: Section, schema: Schema, n_classes: int) -> Declaration:
    name, likelihood, columns = section["name"], section["likelihood"], section["columns"]
    if isinstance(likelihood, PyroLikelihood):
        with trying(likelihood.fn, name):
            likelihood = likelihood.prepared(lambda: n_classes, len(columns))
            if _returned(likelihood) != section["returns"]:
                raise ValueError(f"it returns {_returned(likelihood)}, not {section['returns']}")
            if saved := section.get("behaviour"):  # format 1 has none
                program = UserProgram(likelihood.fn, n_classes, len(columns))
                check_sites(probe(program)[0], saved["points"])
                behaviour.check_behaviour(program, saved)
    return Declaration(name, likelihood, columns, schema)


def _returned(likelihood: Any) -> str:
    return f"{likelihood.family} by {'feature' if likelihood.has_term_per_feature else 'row'}"


def block_fit_section(fit: BlockFit) -> Section:
    return {
        "classes": fit.classes,
        "blocks": tuple(_block_section(e.block) | _estimate_section(e) for e in fit.estimates),
        "idle_blocks": tuple(map(_block_section, fit.model.idle_blocks)),
        "run": fit.outcome,
        "used_unlabeled": fit.used_unlabeled,
    }


def read_block_fit(
    section: Section,
    declarations: tuple[Declaration, ...],
    label_prior: LabelPrior,
    plan: Plan,
    seed: int,
) -> BlockFit:
    classes = section["classes"]
    label = Declaration(LABEL, Label(label_prior, classes), np.arange(0), declarations[0].schema)
    declared = {each.name: each for each in (label, *declarations)}
    blocks = tuple(_read_block(each, declared) for each in section["blocks"])
    idle = tuple(_read_block(each, declared) for each in section["idle_blocks"])
    model = Model(classes, blocks, idle)
    estimates = tuple(
        _read_estimate(each, block, len(classes), plan)
        for each, block in zip(section["blocks"], blocks, strict=True)
    )
    fit = BlockFit(model, plan, seed, estimates, section["run"], section["used_unlabeled"])
    return fit.without_rows()  # which format 1 held


def _block_section(block: Block) -> Section:
    return {
        "name": block.name,
        "prior": block.program,
        "statistics": block.statistics,
        "used": block.used,
        "constants": block.constants,
        "levels": block.levels,
    }


def _read_block(section: Section, declared: dict[str, Declaration]) -> Block:
    declaration = declared[section["name"]]
    fields = (section[name] for name in ("prior", "statistics", "used", "constants", "levels"))
    return (TextBlock if isinstance(declaration.likelihood, Text) else Block)(declaration, *fields)


def _estimate_section(estimate: Estimate) -> Section:
    return {
        "method": estimate.method,
        "posterior": estimate.posterior,
        "components": tuple(estimate.components),
        "converged": bool(estimate.converged),
        "points": estimate.points,
        "averaging": _averaging_section(estimate.averaging),
    }


def _averaging_section(averaging: Averaging | None) -> Section | None:
    if averaging is None:
        return None
    n_groups = int(averaging.n_groups)
    return {"parts": averaging.parts, "points": averaging.points, "n_groups": n_groups}


def _read_averaging(section: Section) -> Averaging | None:
    saved = section.get("averaging")  # format 1 has none
    return saved and Averaging(saved["parts"], saved["points"], saved["n_groups"])


def _read_estimate(section: Section, block: Block, n_classes: int, plan: Plan) -> Estimate:
    method, posterior, points = section["method"], section["posterior"], section["points"]
    if posterior is not None:
        density = posterior.plug_in() if method in ("mle", "map") else posterior.predictive()
        components = section.get("components", ())  # format 1 has none
        return Estimate(block, method, density, posterior, None, section["converged"], components)
    if isinstance(block.program, UserProgram):
        with trying(block.program.fn, block.name):
            check_sites(probe(block.program)[0], points)
    averaging = _read_averaging(section)
    if section.get("by_feature"):  # as format 1 says it
        averaging = Averaging(np.arange(len(block.features)))
    return from_points(block, method, points, n_classes, averaging, plan)


def row_fit_section(fit: RowFit) -> Section:
    return {
        "function": fit.model.function,
        "row_plate": fit.model.layout,
        "classes": fit.classes,
        "class_weights": fit.class_weights,
        "inference": fit.plan,
        "seed": fit.seed,
        "run": fit.outcome,
        "averaging": _averaging_section(fit.outcome.averaging.get("rows")),
        "axes": fit.site_axes,
        "statistics": fit.moments,
        "probe_rows": fit.probe_rows,
        "behaviour": behaviour.of_whole_model(fit),
    }


def read_row_fit(section: Section) -> RowFit:
    model = RowModel(section["function"], section["row_plate"])
    fields = ("classes", "class_weights", "inference", "seed", "run", "axes", "statistics")
    fit = replace(
        RowFit(model, *(section[name] for name in fields)), probe_rows=section.get("probe_rows")
    )
    if averaging := _read_averaging(section):
        fit = replace(fit, outcome=replace(fit.outcome, averaging={"rows": averaging}))
    saved = section.get("behaviour")  # format 1 has none
    rows = saved["rows"][-1] if saved and saved["rows"] else rows_near_means(fit.moments, 0.0)
    with trying(model.function, "model"):
        trace = probe(model, torch.tensor(rows), torch.zeros(len(rows), dtype=torch.long))[0]
        check_sites(trace, fit.outcome.points, model.layout.row_sites)
        if saved:
            behaviour.check_behaviour(model, saved)
    return fit
