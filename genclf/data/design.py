"""A raw table as a matrix: gaps filled and flagged, categories one-hot, words counted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genclf.data.cells import check_is_categorical, read_categories
from genclf.data.chunks import Unseen
from genclf.data.columns import Kind, Levels
from genclf.data.matrices import by_cell, dense, stored, with_cells
from genclf.data.scaling import learn_scaling, read_observed, row_chunks
from genclf.data.splitting import EVERY_SCRIPT, Splitter
from genclf.data.table import Matrix, Table
from genclf.data.words import read_words

MAX_KEPT_BYTES = 2**27  # a larger dense matrix is rebuilt from the table, a chunk at a time


@dataclass(frozen=True)
class Design:
    """How columns become terms, in this order: numbers, their missing flags, levels, words."""

    kinds: tuple[Kind, ...]  # one for each column of the table
    numbers: np.ndarray  # positions in the table
    fill: np.ndarray  # (numbers,): what stands in for a missing cell
    flagged: np.ndarray  # positions among `numbers` of those that had missing cells
    categories: np.ndarray  # positions in the table
    levels: tuple[Levels, ...]  # each ends in None if the column had missing cells
    texts: np.ndarray  # positions in the table
    vocabularies: tuple[Levels, ...]
    shift: np.ndarray  # (terms,)
    gain: np.ndarray  # (terms,): 0 for a term that never varied
    is_sparse: bool
    splitting: str = EVERY_SCRIPT  # the rule by which texts become words

    @property
    def width(self) -> int:
        return len(self.gain)

    @property
    def is_moderate(self) -> bool:
        """Whether sums over encoded terms can be standardised afterwards, and lose few digits."""
        extreme = (self.gain > 1e100) | ((self.gain > 0) & (self.gain < 1e-100))
        return not extreme.any() and abs(self.shift * self.gain).max(initial=0) < 100

    def term_names(self, column_names: list[str]) -> list[str]:
        names = [column_names[column] for column in self.numbers]
        names += [f"{names[place]} is missing" for place in self.flagged]
        for column, levels in zip(self.categories, self.levels, strict=True):
            name = column_names[column]
            names += [f"{name} is missing" if one is None else f"{name}={one}" for one in levels]
        for column, words in zip(self.texts, self.vocabularies, strict=True):
            names += [f"{column_names[column]}: {word}" for word in words]
        return names

    def chunks(self, table: Table, other_width: int = 0, once: bool = False) -> list[slice]:
        """Row ranges to work on, given the widest other array that is made for each row.

        Terms that are read only `once` need not stay in cache, so their chunks can be longer.
        """
        width = table.cells_per_row if self.is_sparse else self.width
        if self.is_sparse and table.container != "sparse":
            width = len(self.kinds)
        return row_chunks(table, max(width / 4 if once else width, other_width))

    def is_worth_keeping(self, n_rows: int, dtype: type) -> bool:
        """Whether a fit should hold all its standardised rows in memory."""
        return self.is_sparse or n_rows * self.width * np.dtype(dtype).itemsize <= MAX_KEPT_BYTES

    def encode(self, table: Table, unseen: Unseen) -> Matrix:
        """The terms in the data's units. The matrix may be the user's own memory."""
        parts = self._numbers(table) if len(self.numbers) else []
        if len(self.categories):
            parts.append(self._one_hot(table, unseen))
        for column, places in zip(self.texts.tolist(), self._word_places, strict=True):
            parts.append(read_words(table, column, Splitter(self.splitting), places).counts)
        if len(parts) == 1:
            return parts[0]
        if self.is_sparse:
            return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
        return np.hstack([dense(part) for part in parts])

    def standardise(self, terms: Matrix) -> Matrix:
        """Encoded terms on a common scale, for fitting."""
        if not self.is_sparse:
            # Halves, because the distance between two huge numbers can overflow.
            huge = abs(self.shift).max(initial=0) > 1e290
            centred = dense(terms) / 2 - self.shift / 2 if huge else dense(terms) - self.shift
            centred *= 2 * self.gain if huge else self.gain
            return centred
        terms = sparse.csr_array(terms)
        terms = with_cells(terms, terms.data * by_cell(terms, self.gain))
        if self.shift.any():
            ones = sparse.csr_array(np.ones((terms.shape[0], 1)))
            terms = terms - ones @ sparse.csr_array((self.shift * self.gain)[None])
        return terms

    def in_data_units(self, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear map of the standardised terms, as the same map of the encoded ones."""
        weights = np.multiply(weights, self.gain[:, None], order="C")  # (terms, outputs)
        return weights, bias - self.shift @ weights

    @cached_property
    def _word_places(self) -> list[dict[str, int]]:
        return [{word: place for place, word in enumerate(words)} for words in self.vocabularies]

    def _numbers(self, table: Table) -> list[Matrix]:
        values, missing = read_observed(table, self.numbers)
        if missing is not None:
            filled = stored(values) + stored(missing) * by_cell(values, self.fill)
            values = with_cells(values, filled)
        if not len(self.flagged):
            return [values]
        if missing is None:
            shape = (len(table), len(self.flagged))
            return [values, sparse.csr_array(shape) if self.is_sparse else np.zeros(shape)]
        return [values, missing[:, self.flagged]]

    def _one_hot(self, table: Table, unseen: Unseen) -> Matrix:
        codes, examples = read_categories(table, self.categories).among(self.levels)
        unseen |= {table.name(self.categories[place]): level for place, level in examples.items()}
        sizes = np.array([len(levels) for levels in self.levels])
        if_missing = [len(levels) - 1 if levels[-1] is None else -1 for levels in self.levels]
        codes = np.where(codes < 0, if_missing, codes)
        present = codes >= 0
        places = (codes + sizes.cumsum() - sizes)[present]
        starts = np.append(0, present.sum(axis=1).cumsum())
        shape = (len(table), sizes.sum())
        return sparse.csr_array((np.ones(len(places)), places, starts), shape=shape)


def learn_design(table: Table, weights: np.ndarray, declared: dict[int, Kind]) -> Design:
    """Learn the terms from training rows. `declared` overrules the types of some columns."""
    others = np.array([c for c in range(table.n_columns) if c not in declared], dtype=np.intp)
    kind_at = dict(zip(others.tolist(), table.kinds(others), strict=True)) | declared
    kinds = tuple(kind_at[column] for column in range(table.n_columns))
    numbers, categories, texts = (
        np.flatnonzero([kind in wanted for kind in kinds])
        for wanted in (("number", "boolean"), ("category",), ("text",))
    )
    levels = tuple(
        _learn_levels(table, column, column in declared) for column in categories.tolist()
    )
    vocabularies = tuple(
        read_words(table, column, Splitter()).vocabulary for column in texts.tolist()
    )
    scaling = learn_scaling(table, numbers, weights)
    flagged = np.flatnonzero(scaling.has_missing)

    n_unscaled = len(flagged) + sum(map(len, levels + vocabularies))
    width = len(numbers) + n_unscaled
    is_sparse = len(texts) > 0 or width > max(64, 4 * table.cells_per_row)
    return Design(
        kinds=kinds,
        numbers=numbers,
        fill=scaling.mean,
        flagged=flagged,
        categories=categories,
        levels=levels,
        texts=texts,
        vocabularies=vocabularies,
        shift=np.append(scaling.shift, np.zeros(n_unscaled)),
        gain=np.append(scaling.gain, np.ones(n_unscaled)),
        is_sparse=bool(is_sparse),
    )


def _learn_levels(table: Table, column: int, is_declared: bool) -> Levels:
    coded = read_categories(table, np.array([column]))
    (levels,) = coded.levels
    n_observed = int(np.count_nonzero(coded.codes >= 0))
    if not is_declared:
        check_is_categorical(levels, n_observed, table.name(column))
    return levels if n_observed == len(table) else (*levels, None)
