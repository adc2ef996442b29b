"""Solve a model's conjugate blocks, with whatever cells and labels its rows lack."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from genclf.engines.settings import Plan
from genclf.inference.augmentation.run import Completions, augment
from genclf.inference.closed_form import Estimate, solve
from genclf.inference.semi_supervised import Unlabeled, expectation_maximisation
from genclf.likelihoods.base import Block
from genclf.likelihoods.program import Conjugate
from genclf.model import Model
from genclf.statistics.variants import repeated

# With gaps in no more of any class's rows, EM's posterior is at most 1% too narrow.
_NEGLIGIBLE_GAPS = 0.02
# Each step would draw every cell of a joint table, and each component keep a copy of it.
_LARGEST_TABLE = 2**19


@dataclass(frozen=True)
class Imputation:
    """It still has the rows, so it lasts only until they are forgotten."""

    model: Model
    solved: dict[str, Estimate]  # the conjugate blocks, by closed form or EM
    uncertain: tuple[str, ...]  # those whose posterior is a mixture
    earlier: Completions  # of rows that are gone, each with the rows since
    unlabeled: Unlabeled | None

    @classmethod
    def of(
        cls, model: Model, plan: Plan, earlier: Completions, unlabeled: Unlabeled | None = None
    ) -> "Imputation":
        """With unlabeled rows, every block must be conjugate."""
        if unlabeled:
            estimates = expectation_maximisation(model, plan, unlabeled)
        else:
            conjugate = [block for block in model.blocks if isinstance(block.program, Conjugate)]
            estimates = [solve(block, plan, model.classes) for block in conjugate]
        solved = {estimate.block.name: estimate for estimate in estimates}
        uncertain = tuple(
            name
            for name, estimate in solved.items()
            if not plan.is_point
            and (unlabeled or name in earlier or _gaps_matter(estimate.block, model.class_weights))
        )
        return cls(model, solved, uncertain, earlier, unlabeled)

    @cached_property
    def completions(self) -> Completions:
        """As many for each uncertain block."""
        found = {name: self.earlier[name] for name in self.uncertain if name in self.earlier}
        estimates = [self.solved[name] for name in self.uncertain]
        to_draw = [each for each in estimates if self.unlabeled or each.block.statistics.has_gaps]
        if to_draw:
            memory = max(estimate.memory for estimate in to_draw)
            found |= augment(to_draw, self.model.class_weights, memory, found, self.unlabeled)
        length = max(map(len, found.values()), default=0)
        return {name: list(repeated(versions, length)) for name, versions in found.items()}

    def estimate(self, name: str) -> Estimate:
        if name not in self.uncertain:
            return self.solved[name]
        components = _WhenNeeded(partial(self._components, name))
        return replace(self.solved[name], method="augmented", components=components)

    def _components(self, name: str) -> tuple[Conjugate, ...]:
        return tuple(map(self.solved[name].block.program.update, self.completions[name]))


class _WhenNeeded(Sequence[Conjugate]):
    """Predictions between batches need no draws, so those wait until something asks."""

    def __init__(self, make: Callable[[], tuple[Conjugate, ...]]) -> None:
        self._make = make

    @cached_property
    def _items(self) -> tuple[Conjugate, ...]:
        return self._make()

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Conjugate]:
        return iter(self._items)


def _gaps_matter(block: Block, class_weights: np.ndarray) -> bool:
    if not block.statistics.has_gaps:
        return False
    if block.likelihood.kind == "category" and block.program.n_parameters > _LARGEST_TABLE:
        return False
    incomplete = block.statistics.split()[1].labels.counts
    return bool(np.any(incomplete > _NEGLIGIBLE_GAPS * class_weights))
