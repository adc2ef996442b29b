"""The peers that need more than a constructor."""

from typing import Any, Self

import numpy as np
import torch
from pomegranate import distributions
from pomegranate.bayes_classifier import BayesClassifier
from scipy.special import softmax
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder


class Pomegranate:
    def __init__(self, family: str, **settings: Any) -> None:
        self.family, self.settings = getattr(distributions, family), settings

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        classes = [self.family(**self.settings) for _ in range(y.max() + 1)]
        self.model = BayesClassifier(classes).double().fit(torch.from_numpy(X), torch.from_numpy(y))
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(torch.from_numpy(X)).numpy()


class TwoNaiveBayes:
    """What a scikit-learn user writes for a mixed frame with missing cells."""

    def fit(self, X: Any, y: Any) -> Self:
        strings = make_pipeline(SimpleImputer(strategy="most_frequent"), OrdinalEncoder())
        self.columns = ColumnTransformer(
            [
                ("numbers", SimpleImputer(), make_column_selector(dtype_include="number")),
                ("strings", strings, make_column_selector(dtype_exclude="number")),
            ]
        )
        cells, parts = self.columns.fit_transform(X), self.columns.output_indices_
        self.numbers = GaussianNB().fit(cells[:, parts["numbers"]], y)
        self.strings = CategoricalNB().fit(cells[:, parts["strings"]], y)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        cells, parts = self.columns.transform(X), self.columns.output_indices_
        joint = self.numbers.predict_joint_log_proba(cells[:, parts["numbers"]])
        joint += self.strings.predict_joint_log_proba(cells[:, parts["strings"]])
        return softmax(joint - self.strings.class_log_prior_, axis=1)


def lda_solvers(*solvers: str) -> dict[str, Any]:
    return {
        solver: LinearDiscriminantAnalysis(solver=solver)
        for solver in solvers or ("lsqr", "eigen", "svd")
    }


def qda_solvers() -> dict[str, Any]:
    return {solver: QuadraticDiscriminantAnalysis(solver=solver) for solver in ("eigen", "svd")}
