"""Sums whose features are a vocabulary that grows."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from genclf.data.columns import Levels
from genclf.data.limits import MAX_TABLE_CELLS, check_table_size
from genclf.statistics.base import Statistics
from genclf.statistics.sums import Sums


@dataclass(frozen=True)
class WordSums(Statistics):
    """Read the words and sums of all the rows from `merged`.

    Merging costs the whole vocabulary, so a small batch waits beside the large ones until there
    are enough of its size. A stream then takes nearly linear time, and nothing changes in place.
    """

    vocabulary: Levels  # in order
    sums: Sums
    earlier: "WordSums | None" = None  # more rows, with over twice as many words

    def __add__(self, other: Self) -> "WordSums":
        words = other.merged
        parts, n_words = [words], len(words.vocabulary)
        earlier: WordSums | None = self
        while earlier and len(earlier.vocabulary) <= 2 * n_words:
            parts.append(earlier)
            n_words += len(earlier.vocabulary)
            earlier = earlier.earlier
        added = replace(_merge(parts), earlier=earlier)
        # Only merging tells whether the words are too many, and this batch is the one to refuse.
        return added.merged if added.size > MAX_TABLE_CELLS else added

    @property
    def merged(self) -> "WordSums":
        return self._merged if self.earlier else self

    @cached_property
    def _merged(self) -> "WordSums":
        return _merge(self._parts)

    @property
    def _parts(self) -> list["WordSums"]:
        return [self, *self.earlier._parts] if self.earlier else [self]

    def __reduce__(self) -> tuple[type, tuple[Levels, Sums]]:
        """Pickle the merged sums, since a waiting batch's own could give away its one row."""
        return WordSums, (self.merged.vocabulary, self.merged.sums)

    def regroup(self, sources: np.ndarray) -> "WordSums":
        sums = self.merged.sums.regroup(sources)
        return WordSums(self.merged.vocabulary, Sums(sums.count, sums.total, sums.log_base))

    @property
    def n_classes(self) -> int:
        return self.sums.n_classes

    @property
    def size(self) -> int:
        return sum(part.sums.size for part in self._parts)


def _merge(parts: list[WordSums]) -> WordSums:
    """The sum of each part's own words, without its `earlier` ones."""
    # Sorting runs that are each in order already only interleaves them.
    vocabulary = tuple(dict.fromkeys(sorted(chain(*(part.vocabulary for part in parts)))))
    check_table_size(parts[0].n_classes, len(vocabulary))
    places = dict(zip(vocabulary, range(len(vocabulary)), strict=True))
    total = np.zeros((parts[0].n_classes, len(vocabulary)))
    for part in parts:
        total[:, np.fromiter(map(places.get, part.vocabulary), np.intp)] += part.sums.total
    count = np.sum([part.sums.count for part in parts], axis=0)
    return WordSums(vocabulary, Sums(count, total, sum(part.sums.log_base for part in parts)))
