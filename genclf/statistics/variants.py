"""What is left of rows whose missing cells or labels were drawn: versions of their sums."""

from dataclasses import dataclass
from itertools import cycle, islice
from operator import add
from typing import Any, Self

import numpy as np

from genclf.statistics.base import regrouped

MOST_VARIANTS = 32


@dataclass(frozen=True)
class Variants:
    """Each field has an entry for the class weights, and then one for each block's statistics."""

    drawn: tuple[tuple[Any, ...], ...]  # the versions of the rows that are gone, if there are any
    features: tuple[tuple[int, ...] | None, ...]  # those that the versions have; None is all
    rest: tuple[Any, ...]  # of the other rows

    @classmethod
    def of_certain(cls, parts: tuple[Any, ...]) -> Self:
        return cls(((),) * len(parts), (None,) * len(parts), parts)

    def plus(self, other: Self) -> Self | None:
        """None if the two have versions of different features, which do not add."""
        n_variants = max(map(len, self.drawn + other.drawn))
        drawn, features = [], []
        for index, (ours, theirs) in enumerate(zip(self.drawn, other.drawn, strict=True)):
            if ours and theirs and self.features[index] != other.features[index]:
                return None
            ours, theirs = repeated(ours, n_variants), repeated(theirs, n_variants)
            drawn.append(tuple(map(add, ours, theirs)) or ours or theirs)
            features.append((self if ours else other).features[index])
        return type(self)(tuple(drawn), tuple(features), tuple(map(add, self.rest, other.rest)))

    def regroup(self, sources: np.ndarray) -> Self:
        def moved(part: Any) -> Any:
            is_weights = isinstance(part, np.ndarray)
            return regrouped(part, sources) if is_weights else part.regroup(sources)

        drawn = tuple(tuple(map(moved, versions)) for versions in self.drawn)
        return type(self)(drawn, self.features, tuple(map(moved, self.rest)))

    def of_blocks(self, blocks: list[int]) -> Self:
        places = [0, *(1 + block for block in blocks)]
        drawn, features, rest = (tuple(part[i] for i in places) for part in vars(self).values())
        return type(self)(drawn, features, rest)


def repeated(versions: Any, length: int) -> tuple[Any, ...]:
    """The versions in turn until there are enough, or none if there are none."""
    return tuple(islice(cycle(versions), length))
