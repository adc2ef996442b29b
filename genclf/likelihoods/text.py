"""Raw text, as word counts or word presence. The programs are Multinomial's and Bernoulli's."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from genclf.data.chunks import Unseen
from genclf.data.columns import Levels, as_array
from genclf.data.labels import Labels
from genclf.data.matrices import with_cells
from genclf.data.splitting import EVERY_SCRIPT, Splitter
from genclf.data.table import Matrix, Table
from genclf.data.words import read_words
from genclf.likelihoods.base import CLASS_AXIS, Axes, Block, Declaration, Likelihood
from genclf.likelihoods.bernoulli import Bernoulli, BetaFlags
from genclf.likelihoods.multinomial import DirichletShares, Multinomial
from genclf.statistics.sums import Sums
from genclf.statistics.word_sums import WordSums


class TextBlock(Block):
    @property
    def vocabulary(self) -> Levels:
        assert self.levels
        return self.levels[0]

    @cached_property
    def word_index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary)}


class Text(Likelihood):
    """One column of raw strings, split into lower-case words and emoji.

    Scripts without spaces, such as Chinese and Thai, give characters and pairs of them. Words
    that training did not have are ignored.

    Args:
        presence: False counts each word; True models only whether it occurs.
        concentration: Of a symmetric prior on the word probabilities. The default centres on each
            word's frequency over all classes.
        ngram_range: The fewest and the most neighbouring words that are counted as one phrase.
            (1, 2) counts "not good" beside "not" and "good".
    """

    kind = "text"
    splitting = EVERY_SCRIPT  # a loaded model has the rule that it was fitted with

    def __init__(
        self,
        presence: bool = False,
        concentration: float | None = None,
        ngram_range: tuple[int, int] = (1, 1),
    ) -> None:
        self.presence = presence
        self.concentration = concentration
        self.ngram_range = ngram_range

    @property
    def _split(self) -> Splitter:
        return Splitter(self.splitting, self.ngram_range)

    @property
    def _of_words(self) -> Likelihood:
        return (Bernoulli if self.presence else Multinomial)(self.concentration)

    @property
    def has_data_scaled_prior(self) -> bool:
        return self.concentration is None

    def prepared(self, n_classes: Callable[[], int], n_features: int) -> Likelihood:
        if n_features != 1:
            raise ValueError(f"Text takes one column, not {n_features}. Give each its own block.")
        self._of_words.prepared(n_classes, n_features)
        _check_ngram_range(self.ngram_range)
        fresh = copy(self)
        fresh.__dict__.pop("splitting", None)  # a new fit splits by the present rule
        return fresh

    def _values(self, counts: Matrix) -> Matrix:
        return with_cells(counts, np.ones_like(counts.data)) if self.presence else counts

    def reduce(self, cells: Matrix, labels: Labels) -> Any:
        return self._of_words.reduce(cells, labels)

    def summarise(self, table: Table, columns: np.ndarray, labels: Labels) -> WordSums:
        words = read_words(table, columns[0], self._split)
        labels = replace(labels, weights=labels.row_weights * words.observed)
        sums = self.reduce(self._values(words.counts), labels)
        seen = np.flatnonzero(sums.total.any(axis=0))  # a word seen only at weight 0 was not seen
        vocabulary = tuple(words.vocabulary[index] for index in seen)
        return WordSums(vocabulary, replace(sums, total=sums.total[:, seen]))

    def bind(self, declaration: Declaration, statistics: WordSums) -> Block:
        statistics = statistics.merged
        if not statistics.vocabulary:
            program = None
        elif self.concentration is None:
            program = (BetaFlags if self.presence else DirichletShares).pooled(statistics.sums)
        else:
            program = self._of_words.bind(declaration, statistics.sums).program
        return TextBlock(declaration, program, statistics.sums, levels=(statistics.vocabulary,))

    def as_summarised(self, block: Any, statistics: Sums) -> WordSums:
        return WordSums(block.vocabulary, statistics)

    def as_bound(self, statistics: WordSums) -> Sums:
        return statistics.merged.sums

    def read(self, block: Any, table: Table, unseen: Unseen) -> Matrix:
        words = read_words(table, block.columns[0], self._split, block.word_index)
        return self._values(words.counts)

    def observed_rows(self, block: Block, table: Table) -> np.ndarray:
        return ~pd.isna(np.asarray(as_array(table.column(block.columns[0]))))

    def feature_names(self, block: Any) -> list[str]:
        return list(block.vocabulary)

    def axes(self, block: Block) -> Axes:
        return {"probs": (CLASS_AXIS, ("word", block.features))}

    def as_new(self, block: Block, values: Matrix) -> Matrix:
        if self.concentration is None:  # such words leave the prior too, which needs their counts
            return values
        only_here = block.statistics.total.sum(axis=0)[values.indices] <= values.data
        return with_cells(values, np.where(only_here, np.nan, values.data))


def _check_ngram_range(lengths: Any) -> None:
    is_pair = isinstance(lengths, tuple | list) and len(lengths) == 2
    if not (
        is_pair and all(isinstance(n, Integral) for n in lengths) and 1 <= lengths[0] <= lengths[1]
    ):
        raise ValueError(
            "ngram_range must be the fewest and the most words in a phrase, such as (1, 2), "
            f"not {lengths!r}."
        )
