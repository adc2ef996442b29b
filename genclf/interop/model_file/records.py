"""The words of the file format for settings, statistics and priors.

If a class changes, its entry must go on reading the fields of every earlier format. Those that
format 1 lacks have defaults.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw

from genclf.data.design import Design
from genclf.data.labels import Labels
from genclf.data.schema import Schema
from genclf.data.splitting import TWO_OR_MORE_CHARACTERS
from genclf.engines.settings import HMC, MAP, NUTS, SVI, Plan
from genclf.engines.target import Outcome
from genclf.inference.contract import Layout
from genclf.interop.model_file.values import Form, record
from genclf.likelihoods.bernoulli import Bernoulli, BetaFlags
from genclf.likelihoods.categorical import Categorical, DirichletTables
from genclf.likelihoods.custom import PyroLikelihood
from genclf.likelihoods.gaussian_mixture import Clusters, GaussianMixture
from genclf.likelihoods.joint_categorical import DirichletJoint, JointCategorical
from genclf.likelihoods.label import DirichletLabel, FixedLabel
from genclf.likelihoods.log_normal import LogNormal, LogNormalInverseGamma
from genclf.likelihoods.multinomial import DirichletShares, Multinomial
from genclf.likelihoods.multivariate_normal import MultivariateNormal
from genclf.likelihoods.normal import Normal, NormalInverseGamma
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.likelihoods.poisson import GammaRates, Poisson
from genclf.likelihoods.priors import GammaPrior, GaussianPrior
from genclf.likelihoods.student_t import HeavyTails, StudentT
from genclf.likelihoods.text import Text
from genclf.likelihoods.user_program import UserProgram
from genclf.statistics.moments import Moments
from genclf.statistics.rows import Rows
from genclf.statistics.scatter import Scatter
from genclf.statistics.steps import Steps
from genclf.statistics.summary import Summary
from genclf.statistics.sums import Sums
from genclf.statistics.tallies import Combinations, Tally
from genclf.statistics.variants import Variants
from genclf.statistics.word_sums import WordSums

_CONTAINERS = {"numpy", "sparse", *(library.value for library in nw.Implementation)}


def _schema(names: Any, n_columns: int, container: str) -> Schema:
    if container not in _CONTAINERS:  # `sample` imports this library
        raise ValueError(f"unknown kind of table {container!r}")
    return Schema(names, n_columns, container)


def _row_fields(rows: Rows) -> dict[str, Any]:
    labels = rows.labels
    return {
        "values": rows.values,
        "codes": labels.codes,
        "weights": labels.weights,
        "n_classes": labels.n_classes,
    }


def _text(splitting: str = TWO_OR_MORE_CHARACTERS, **settings: Any) -> Text:
    text = Text(**settings)
    text.splitting = splitting
    return text


def _word_fields(words: WordSums) -> dict[str, Any]:
    return {"vocabulary": words.merged.vocabulary, "sums": words.merged.sums}


_TEXT = record("Text", Text, "presence concentration ngram_range splitting")
_TERMS = record(
    "terms",
    Design,
    "kinds numbers fill flagged categories levels texts vocabularies shift gain is_sparse "
    "splitting",
)

# Spelled as users write them.
_SETTINGS = (
    record("Normal", Normal, "prior shared"),
    record("LogNormal", LogNormal, "prior shared"),
    record("MultivariateNormal", MultivariateNormal, "prior shared"),
    record("Bernoulli", Bernoulli, "concentration binarize"),
    record("Categorical", Categorical, "concentration"),
    record("JointCategorical", JointCategorical, "concentration"),
    record("Multinomial", Multinomial, "concentration"),
    record("Poisson", Poisson, "prior"),
    replace(_TEXT, build=_text),
    record("StudentT", StudentT, "df"),
    record("GaussianMixture", GaussianMixture, "n_components"),
    record("PyroLikelihood", PyroLikelihood, "fn"),
    record("GaussianPrior", GaussianPrior, "mean kappa df scale"),
    record("GammaPrior", GammaPrior, "shape rate"),
    record("MAP", MAP, "optimize max_steps init"),
    record("SVI", SVI, "draws max_steps learning_rate init"),
    record("HMC", HMC, "draws warmup chains target_accept max_steps init"),
    record("NUTS", NUTS, "draws warmup chains target_accept max_tree_depth init"),
)

_STATISTICS = (
    record(
        "summary",
        Summary,
        "classes class_rows class_weights statistics variants is_filled_in has_unlabeled",
    ),
    record("variants", Variants, "drawn features rest"),
    record("steps", Steps, "marks has_many count"),
    record("moments", Moments, "count mean scatter steps"),
    record("scatter", Scatter, "count mean scatter pooled incomplete steps observed"),
    record("sums", Sums, "count total log_base other_outcomes"),
    Form("word_sums", WordSums, _word_fields, WordSums),
    record("tally", Tally, "levels counts"),
    record("combinations", Combinations, "levels cells"),
    Form("rows", Rows, _row_fields, lambda values, **labels: Rows(values, Labels(**labels))),
)

# A conjugate posterior has the form of its prior.
_GAUSSIAN = "mean kappa df scale shared"
_PRIORS = (
    record("dirichlet_label", DirichletLabel, "concentration"),
    record("fixed_label", FixedLabel, "weights empirical"),
    record("normal_inverse_gamma", NormalInverseGamma, _GAUSSIAN),
    record("log_normal_inverse_gamma", LogNormalInverseGamma, _GAUSSIAN),
    record("normal_inverse_wishart", NormalInverseWishart, _GAUSSIAN),
    record("beta_bernoulli", BetaFlags, "yes no pooled_from"),
    record("dirichlet_categorical", DirichletTables, "sites concentrations pooled_from"),
    record("dirichlet_joint", DirichletJoint, "concentration sizes pooled_from"),
    record("dirichlet_multinomial", DirichletShares, "concentration pooled_from"),
    record("gamma_poisson", GammaRates, "shape rate pooled_from"),
    record("student_t_prior", HeavyTails, "prior df"),
    record("mixture_prior", Clusters, "class_mean class_covariance n_components typical"),
    record("user_prior", UserProgram, "fn n_classes n_features"),
)

_FITS = (
    Form("table", Schema, record("table", Schema, "names n_columns container").fields, _schema),
    record("inference", Plan, "name closed_forms engine"),
    record("run", Outcome, "points n_chains sample_stats diagnostics problems"),
    record("row_plate", Layout, "row_sites row_dim depth has_mixture"),
    replace(_TERMS, build=partial(Design, splitting=TWO_OR_MORE_CHARACTERS)),
)

RECORDS = (*_SETTINGS, *_STATISTICS, *_PRIORS, *_FITS)
