"""The classic models, whose blocks follow from the column types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from genclf.data.schema import select_columns
from genclf.data.table import Table
from genclf.engines.settings import Inference
from genclf.estimators.declarations import Feature, by_kind, column_kinds, text_blocks
from genclf.estimators.generative import BlockClassifier
from genclf.inference.discriminants import Discriminants
from genclf.likelihoods.base import Likelihood
from genclf.likelihoods.joint_categorical import JointCategorical
from genclf.likelihoods.label import LabelPrior
from genclf.likelihoods.multinomial import Multinomial
from genclf.likelihoods.multivariate_normal import MultivariateNormal
from genclf.likelihoods.normal import Normal
from genclf.likelihoods.priors import GaussianPrior
from genclf.likelihoods.text import Text


class Preset(BlockClassifier):
    text: Any
    categorical: Any

    def _kinds(self, table: Table, X: Any) -> np.ndarray:
        return column_kinds(table, X, self.text, self.categorical)

    def _declared_categorical(self, table: Table, X: Any) -> np.ndarray:
        if self.categorical is None:
            return np.arange(0)
        return select_columns(self.categorical, table, X)


class NaiveBayes(Preset):
    """Features that are independent given the class.

    Numbers are `Normal`, booleans `Bernoulli`, strings and categoricals `Categorical`, and a
    sparse matrix `Multinomial`.

    Args:
        likelihood: One family for all columns instead, apart from `text` and `categorical`.
        label_prior: As for `GenerativeClassifier`, as are the next three.
        inference: How to fit.
        random_state: Seeds the draws.
        unlabeled: What to do with a null label.
        text: Columns of raw text.
        categorical: Columns to read as categories whatever their type.

    Examples:
        >>> import genclf as gc
        >>> X, y = gc.load_penguins()
        >>> gc.NaiveBayes().fit(X, y).predict(X.tail(1)).tolist()
        ['Chinstrap']
    """

    def __init__(
        self,
        likelihood: Likelihood | None = None,
        *,
        label_prior: LabelPrior = 2.0,
        inference: Inference = "auto",
        random_state: Any = None,
        unlabeled: str = "error",
        text: Any = None,
        categorical: Any = None,
    ) -> None:
        self.likelihood = likelihood
        self.label_prior = label_prior
        self.inference = inference
        self.random_state = random_state
        self.unlabeled = unlabeled
        self.text = text
        self.categorical = categorical

    def _features(self, table: Table, X: Any) -> Sequence[Feature]:
        forced = self.likelihood
        if forced is None and table.container == "sparse":
            forced = Multinomial()
        if forced is None:
            return by_kind(self._kinds(table, X), Normal())
        if isinstance(forced, Text):
            return text_blocks(np.arange(table.n_columns), forced)
        if self.text is None and self.categorical is None:
            return [("features", forced, slice(None))]
        kinds = column_kinds(table, X, self.text, self.categorical, otherwise="number")
        return by_kind(kinds, forced)

    def _declared_categorical(self, table: Table, X: Any) -> np.ndarray:
        if self.likelihood:
            return np.arange(table.n_columns)
        return super()._declared_categorical(table, X)


class FullCovariance(Preset):
    def __init__(
        self,
        prior: GaussianPrior | str | None = None,
        *,
        label_prior: LabelPrior = 2.0,
        inference: Inference = "auto",
        random_state: Any = None,
        unlabeled: str = "error",
        text: Any = None,
        categorical: Any = None,
    ) -> None:
        self.prior = prior
        self.label_prior = label_prior
        self.inference = inference
        self.random_state = random_state
        self.unlabeled = unlabeled
        self.text = text
        self.categorical = categorical


class QDA(FullCovariance):
    """Quadratic discriminant analysis: each class has its own covariance of the numeric columns.

    Other columns, and all arguments after `prior`, are as in `NaiveBayes`.

    Args:
        prior: None for the default, scaled from the data; "flat"; or a `GaussianPrior`.
    """

    def _features(self, table: Table, X: Any) -> Sequence[Feature]:
        return by_kind(self._kinds(table, X), MultivariateNormal(self.prior))


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, FullCovariance):
    """Linear discriminant analysis: the classes share one covariance. Arguments are as in `QDA`."""

    def _features(self, table: Table, X: Any) -> Sequence[Feature]:
        return by_kind(self._kinds(table, X), MultivariateNormal(self.prior, shared=True))

    def transform(self, X: Any) -> np.ndarray:
        """Project the numeric columns on the discriminant axes, the most separating first.

        There is one axis fewer than classes, at most. Each has unit variance within a class. A
        row with missing cells gets its expected position.
        """
        return Discriminants.of(self._fit).project(self._table(X))

    @property
    def _n_features_out(self) -> int:
        return Discriminants.of(self._fit).axes.shape[1]


class JointBayes(FullCovariance):
    """No independence: one table over the discrete columns, one covariance over the numeric ones.

    Arguments are as in `QDA`.
    """

    def _features(self, table: Table, X: Any) -> Sequence[Feature]:
        return by_kind(self._kinds(table, X), MultivariateNormal(self.prior), JointCategorical())
