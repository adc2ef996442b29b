"""Raw text, as word counts or word presence. The programs are Multinomial's and Bernoulli's."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from genclf.data.chunks import Unseen
from genclf.data.columns import Levels, as_array
from genclf.data.labels import Labels
from genclf.data.matrices import with_cells
from genclf.data.table import Matrix, Table
from genclf.data.words import read_words
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration, Likelihood
from genclf.likelihoods.bernoulli import Bernoulli, BetaFlags
from genclf.likelihoods.discrete_prior import presence_prior
from genclf.likelihoods.multinomial import Multinomial
from genclf.statistics.sums import WordSums


class TextBlock(Block):
    @property
    def vocabulary(self) -> Levels:
        assert self.levels
        return self.levels[0]

    @cached_property
    def word_index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}


class Text(Likelihood):
    """One column of raw strings, split into lower-case words of two or more characters.

    Words that training did not have are ignored.

    Args:
        presence: False counts each word; True models only whether it occurs.
        concentration: Of the prior on the word probabilities. The default follows each word's
            frequency over all classes.
    """

    kind = "text"

    def __init__(self, presence: bool = False, concentration: float | None = None) -> None:
        self.presence = presence
        self.concentration = concentration

    @property
    def _of_words(self) -> Likelihood:
        if self.presence:
            return Bernoulli() if self.concentration is None else Bernoulli(self.concentration)
        return Multinomial(self.concentration)

    @property
    def has_data_scaled_prior(self) -> bool:
        return self.concentration is None

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        if n_features != 1:
            raise ValueError(f"Text takes one column, not {n_features}. Give each its own block.")
        self._of_words.prepared(n_classes, n_features)
        return self

    def _values(self, counts: Matrix) -> Matrix:
        return with_cells(counts, np.ones_like(counts.data)) if self.presence else counts

    def reduce(self, cells: Matrix, labels: Labels) -> Any:
        return self._of_words.reduce(cells, labels)

    def summarise(self, table: Table, columns: np.ndarray, labels: Labels) -> WordSums:
        words = read_words(table, columns[0])
        labels = replace(labels, weights=labels.row_weights * words.observed)
        sums = self.reduce(self._values(words.counts), labels)
        seen = np.flatnonzero(sums.total.any(axis=0))  # a word seen only at weight 0 was not seen
        vocabulary = tuple(words.vocabulary[index] for index in seen)
        return WordSums(vocabulary, replace(sums, total=sums.total[:, seen]))

    def bind(self, declaration: Declaration, statistics: WordSums) -> Block:
        program = self._of_words.bind(declaration, statistics.sums).program
        if self.presence and self.concentration is None:
            totals = statistics.sums.total
            prior = presence_prior(totals, statistics.sums.count.sum())
            program = BetaFlags(*(np.broadcast_to(side, totals.shape) for side in prior))
        program = program if statistics.vocabulary else None
        return TextBlock(declaration, program, statistics.sums, levels=(statistics.vocabulary,))

    def read(self, block: Any, table: Table, unseen: Unseen) -> Matrix:
        return self._values(read_words(table, block.columns[0], block.word_index).counts)

    def observed_rows(self, block: Block, table: Table) -> np.ndarray:
        return ~pd.isna(np.asarray(as_array(table.column(block.columns[0]))))

    def feature_names(self, block: Any) -> list[str]:
        return list(block.vocabulary)

    def axes(self, block: Block) -> Axes:
        return {"probs": (CLASS_AXIS, ("word", block.features))}

    def as_new(self, block: Block, values: Matrix) -> Matrix:
        only_here = block.statistics.total.sum(axis=0)[values.indices] <= values.data
        return with_cells(values, np.where(only_here, np.nan, values.data))
