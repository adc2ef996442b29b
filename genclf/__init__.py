"""Generative classifiers written as Pyro models."""

from importlib import import_module
from typing import Any

# Names load on first use, so that the command line's help does not wait for torch.
_HOMES = {
    "GenerativeClassifier": "genclf.estimators.declared",
    "NaiveBayes": "genclf.estimators.presets",
    "LDA": "genclf.estimators.presets",
    "QDA": "genclf.estimators.presets",
    "JointBayes": "genclf.estimators.presets",
    "PyroClassifier": "genclf.estimators.pyro_classifier",
    "LogisticRegression": "genclf.estimators.logistic",
    "MLPClassifier": "genclf.estimators.mlp",
    "Normal": "genclf.likelihoods.normal",
    "MultivariateNormal": "genclf.likelihoods.multivariate_normal",
    "LogNormal": "genclf.likelihoods.log_normal",
    "Bernoulli": "genclf.likelihoods.bernoulli",
    "Categorical": "genclf.likelihoods.categorical",
    "JointCategorical": "genclf.likelihoods.joint_categorical",
    "Multinomial": "genclf.likelihoods.multinomial",
    "Poisson": "genclf.likelihoods.poisson",
    "Text": "genclf.likelihoods.text",
    "StudentT": "genclf.likelihoods.student_t",
    "GaussianMixture": "genclf.likelihoods.gaussian_mixture",
    "PyroLikelihood": "genclf.likelihoods.custom",
    "GaussianPrior": "genclf.likelihoods.priors",
    "GammaPrior": "genclf.likelihoods.priors",
    "InverseWishart": "genclf.distributions.inverse_wishart",
    "MAP": "genclf.engines.settings",
    "SVI": "genclf.engines.settings",
    "HMC": "genclf.engines.settings",
    "NUTS": "genclf.engines.settings",
    "compare": "genclf.analysis.comparison",
    "learning_curve": "genclf.analysis.learning_curves",
    "loo": "genclf.analysis.leave_one_out",
    "report": "genclf.plot.report",
    "load": "genclf.estimators.loading",
    "load_penguins": "genclf.data.datasets",
    "ConvergenceWarning": "sklearn.exceptions",
    "UnseenCategoryWarning": "genclf.data.chunks",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("genclf.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'genclf' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "plot"]
