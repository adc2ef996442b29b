"""A label prior and class-conditional blocks, as one Pyro model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor

from genclf.data.chunks import Unseen
from genclf.data.columns import Levels
from genclf.data.schema import Schema
from genclf.data.table import Table
from genclf.distributions.observed import ClassConditional
from genclf.likelihoods.base import Axes, Block, Declaration
from genclf.likelihoods.label import Label, LabelPrior
from genclf.likelihoods.tracing import Points, Prefixed
from genclf.runtime.pyro_state import float64
from genclf.statistics.summary import Summary

LABEL = "label"
RESERVED_NAMES = (LABEL, "y", "row")


@dataclass(frozen=True, repr=False)
class Model:
    """The definition of a generative classifier. Call it as `model(x, y=None)`."""

    classes: Levels
    blocks: tuple[Block, ...]  # the label prior first
    idle_blocks: tuple[Block, ...] = ()  # those none of whose columns ever varied

    def __call__(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        label_prior, *likelihoods = (run(block) for block in self.blocks)
        columns = x.split([len(block.features) for block in self.blocks[1:]], dim=-1)
        with pyro.plate("row", len(x), dim=-1):
            y = pyro.sample("y", label_prior, obs=None if y is None else torch.as_tensor(y).long())
            for block, per_class, cells in zip(self.blocks[1:], likelihoods, columns, strict=False):
                pyro.sample(block.name, ClassConditional(per_class, y), obs=cells)
        return y

    def __repr__(self) -> str:
        names = ", ".join(block.name for block in self.blocks)
        return f"<Pyro model of {len(self.classes)} classes: {names}>"

    @classmethod
    def bind(
        cls,
        declarations: Sequence[Declaration],
        summary: Summary,
        label_prior: LabelPrior,
        schema: Schema,
    ) -> "Model":
        """Classes without weight are left out: there is nothing to tell them by."""
        summary = summary.over(summary.seen_classes)
        blocks = [label_block(label_prior, summary.classes, summary.class_weights, schema)]
        for declaration, statistics in zip(declarations, summary.statistics, strict=True):
            with declaration.named_in_errors():
                blocks.append(declaration.likelihood.bind(declaration, statistics))
        idle = tuple(block for block in blocks if block.program is None)
        return cls(summary.classes, tuple(block for block in blocks if block.program), idle)

    @property
    def class_weights(self) -> np.ndarray:
        return self.blocks[0].statistics.counts[0][0]

    def with_label_prior(self, label_prior: LabelPrior) -> "Model":
        schema = self.blocks[0].declaration.schema
        new = label_block(label_prior, self.classes, self.class_weights, schema)
        return replace(self, blocks=(new, *self.blocks[1:]))

    def encode(self, table: Table, unseen: Unseen) -> Tensor:
        return torch.cat([block.tensor(table, unseen) for block in self.blocks], dim=1)

    def axes(self) -> Axes:
        """The name and labels of each site's axes. Apart from "class", each block has its own."""
        return {
            f"{block.name}_{site}": tuple(
                (axis, list(self.classes)) if labels is None else (f"{block.name}_{axis}", labels)
                for axis, labels in axes
            )
            for block in self.blocks
            for site, axes in block.axes.items()
        }


def run(block: Block) -> Any:
    """Sample a block's parameters under its name, and give its distribution."""
    with float64(), Prefixed(block.name):
        return block.program()


def points_of(block: Block, points: Points) -> Points:
    """A block's share of a model's points, under its own site names."""
    return {site: points[f"{block.name}_{site}"] for site in block.axes}


def label_block(
    prior: LabelPrior, classes: Levels, class_weights: np.ndarray, schema: Schema
) -> Block:
    label = Label(prior, classes)
    return label.bind(Declaration(LABEL, label, np.arange(0), schema), label.tally(class_weights))
