import pickle
import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import TraceEnum_ELBO, config_enumerate

import genclf as gc
from experiments.likelihoods import correlated
from genclf.data.labels import Labels
from genclf.likelihoods.collapse import log_likelihood
from genclf.model import run
from tests.families import dataset
from tests.programs import independent, shrinkage, whole_naive_bayes


def own(fn, inference="map"):
    return gc.NaiveBayes(gc.PyroLikelihood(fn), inference=inference, random_state=0)


def averages_apart(model):
    averaging = model._fit.estimates[1].averaging
    return averaging.parts.any() and averaging.n_groups == 1


def table_of_three(n_classes, n_features):
    probs = pyro.sample(
        "probs", dist.Dirichlet(torch.full((n_classes, n_features, 3), 2.0)).to_event(2)
    )
    return dist.Categorical(probs)


RETURNS = {
    "normal": (independent(dist.Normal), "normal", True),
    "normal event": (independent(lambda *both: dist.Normal(*both).to_event(1)), "normal", True),
    "full": (correlated, "full", True),
    "log normal": (independent(dist.LogNormal), "log normal", True),
    "bernoulli": (independent(lambda loc, _: dist.Bernoulli(logits=loc)), "bernoulli", True),
    "categorical": (table_of_three, "categorical", True),
    "multinomial": (
        independent(lambda _, scale: dist.Multinomial(probs=scale)),
        "multinomial",
        True,
    ),
    "poisson": (independent(lambda _, scale: dist.Poisson(scale)), "poisson", True),
    "gamma": (independent(lambda loc, scale: dist.Gamma(loc.exp(), scale)), "log normal", True),
    "exponential": (independent(lambda _, scale: dist.Exponential(scale)), "log normal", True),
    "student": (independent(lambda *both: dist.StudentT(3.0, *both)), "normal", False),
    "gumbel": (independent(dist.Gumbel), "normal", False),
    "weibull": (
        independent(lambda loc, scale: dist.Weibull(scale, loc.exp())),
        "log normal",
        False,
    ),
}


@pytest.mark.parametrize("name", RETURNS)
def test_each_distribution_is_scored_as_pyro_scores_it(name):
    fn, family, collapses = RETURNS[name]
    X, y = dataset(family, per_class=30, missing=0.0 if name == "multinomial" else 0.1)
    X, y = X[7:], y[7:]  # unequal classes
    model = own(fn).fit(X, y)
    assert model._learned.declarations[0].likelihood.needs_rows != collapses
    point, x = {site: value[0] for site, value in model.draws().items()}, model.encode(X)
    conditioned, block = pyro.condition(model.model_, point), model.model_.blocks[1]
    with pyro.validation_enabled(name != "multinomial"):
        marginal = TraceEnum_ELBO().compute_marginals(
            config_enumerate(conditioned), lambda x: None, x
        )
        statistics = block.reduce(block.read(model._table(X), {}), Labels(y, None, 3))
        collapsed = log_likelihood(statistics)(pyro.condition(run, point)(block))
        site = pyro.poutine.trace(conditioned).get_trace(x, torch.tensor(y)).nodes["features"]
        assert float(collapsed.sum()) == pytest.approx(
            float(site["fn"].log_prob(site["value"]).sum())
        )
    np.testing.assert_allclose(marginal["y"].probs, model.predict_proba(X), atol=1e-9)


def test_a_lone_feature_may_have_batch_shape_classes():
    def lone(make):
        return lambda n_classes, _: make(
            pyro.sample("loc", dist.Normal(0.0, 30.0).expand([n_classes]).to_event()), 1.0
        )

    X, y = dataset("normal")
    for make in (dist.Normal, dist.Gumbel):
        expected = own(independent(lambda loc, _, make=make: make(loc, 1.0))).fit(X[:, :1], y)
        np.testing.assert_allclose(
            own(lone(make)).fit(X[:, :1], y).predict_proba(X[:, :1]),
            expected.predict_proba(X[:, :1]),
            atol=1e-5,
        )


def test_a_program_may_branch_on_its_parameters():
    def branching(n_classes, n_features):
        normal = independent(dist.Normal)(n_classes, n_features)
        return normal if float(normal.scale.detach().min()) > 0 else None

    X, y = dataset("normal")
    found = own(branching, gc.SVI(draws=300)).fit(X[:, :1], y).predict_proba(X[:, :1])
    expected = own(independent(dist.Normal), "svi").fit(X[:, :1], y).predict_proba(X[:, :1])
    assert np.abs(found - expected).mean() < 0.01


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("one_spread", [False, True])
def test_features_are_averaged_apart_only_if_their_posteriors_are(one_spread):
    model = own(shrinkage(one_spread), gc.SVI(draws=200)).fit(*dataset("normal"))
    assert averages_apart(model) != one_spread


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_million_rows_in_batches_cost_no_more_memory():
    X, y = dataset("full", per_class=100)
    model = own(correlated).partial_fit(X, y, sample_weight=np.full(300, 3000.0)).partial_fit(X, y)
    np.testing.assert_allclose(
        model.draws()["features_loc"][0, 0], X[y == 0].mean(axis=0), atol=1e-3
    )
    assert len(pickle.dumps(model)) < 20_000


@pytest.mark.parametrize("unlabeled", [False, True])
def test_a_whole_model_equals_the_same_likelihood(unlabeled):
    X, y = dataset("normal", missing=0.1)
    y = np.where(np.arange(36) < 24, y, np.nan) if unlabeled else y
    whole = gc.PyroClassifier(
        whole_naive_bayes, inference="map", unlabeled="use", random_state=0
    ).fit(X, y)
    expected = (
        own(independent(dist.Normal))
        .set_params(unlabeled="use")
        .fit(X, y)
        .predict_joint_log_proba(X)
    )
    np.testing.assert_allclose(whole.predict_joint_log_proba(X), expected, atol=1e-4)
    for n_rows in (1, 3):  # as many rows as classes must not confuse the axes
        np.testing.assert_allclose(
            whole.predict_joint_log_proba(X[:n_rows]), expected[:n_rows], atol=1e-4
        )


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_whole_model_with_a_discrete_latent_is_sampled():
    def contaminated(x, y=None):
        with pyro.plate("class", 2):
            loc = pyro.sample("loc", dist.Normal(0.0, 10.0))
        with pyro.plate("row", len(x), dim=-2):
            y = pyro.sample(
                "y", dist.Bernoulli(0.5), obs=None if y is None else y.double()[:, None]
            ).long()
            wild = pyro.sample("wild", dist.Bernoulli(0.1))
            with pyro.plate("feature", x.shape[1], dim=-1):
                pyro.sample("x", dist.Normal(loc[y], 1 + 30 * wild), obs=x)

    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(size=(60, 2)) + 3 * y[:, None]
    X[:4] = 60
    model = gc.PyroClassifier(contaminated, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.draws()["loc"].mean(0), [0, 3], atol=0.3)
    assert model.score(X[4:], y[4:]) > 0.9
    assert model.predict_interval(X[:1]).shape == (1, 2, 2)
    assert gc.loo(model, X, y).method == "psis"


def row_model(body):
    def model(x, y=None):
        loc = pyro.sample("loc", dist.Normal(0.0, 1.0))
        with pyro.plate("row", len(x)):
            body(x, y, loc)

    return gc.PyroClassifier(model)


def label(y, name="y", n_classes=3):
    return pyro.sample(name, dist.Categorical(torch.ones(n_classes)), obs=y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (own(lambda k, d: dist.Normal(torch.zeros(d + 1), 1.0)), "Block 'features'.*batch shape"),
        (own(lambda k, d: torch.zeros(k, d)), "Block 'features'.*must return a distribution"),
        (
            own(lambda k, d: dist.Normal(pyro.param("loc", torch.zeros(k, d)), 1.0)),
            "'loc' is a pyro.param",
        ),
        (
            own(lambda k, d: dist.Normal(pyro.sample("on", dist.Bernoulli(0.5)).expand(k, d), 1.0)),
            "'on' is a discrete",
        ),
        (
            own(independent(lambda _, scale: dist.Exponential(scale))),
            "Block 'features'.*row.*support",
        ),
        (
            own(independent(lambda _, scale: dist.Beta(scale, scale))),
            "Block 'features'.*row.*support",
        ),
        (own(independent(lambda _, scale: dist.Pareto(scale, 2.0))), "block 'features'.*support"),
        (own(table_of_three), "Block 'features'.*support"),
        (own(correlated, "exact"), "'features' is not conjugate"),
        (row_model(lambda x, y, loc: label(y, "z")), "no label site 'y'"),
        (row_model(lambda x, y, loc: label(y, n_classes=2)), "over the 3 classes"),
        (
            row_model(lambda x, y, loc: (label(y), pyro.sample("z", dist.Normal(0, 1)))),
            "'z'.*continuous per-row latent",
        ),
        (
            row_model(lambda x, y, loc: (label(y), pyro.sample("x", dist.Normal(loc, 1), obs=x))),
            "'x' has batch shape",
        ),
        (
            row_model(
                lambda x, y, loc: (label(y), pyro.sample("x", dist.Gamma(1, 1), obs=-x[:, 0]))
            ),
            "'x'.*support",
        ),
    ],
)
def test_a_broken_contract_names_the_block_or_site(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*dataset("normal"))


def test_a_markov_chain_of_latents_equals_a_plain_loop():
    def hidden_states(steps):
        def model(x, y=None):
            loc = pyro.sample(
                "loc", dist.Normal(torch.tensor([3.0, 8.0]), 1.0).expand([3, 2]).to_event(2)
            )
            moves, state = torch.tensor([[0.8, 0.2], [0.3, 0.7]]), 0
            with pyro.plate("row", len(x)):
                y = pyro.sample("y", dist.Categorical(torch.ones(3)), obs=y)
                for t in steps(range(5)):
                    state = pyro.sample(f"state{t}", dist.Categorical(moves[state]))
                    pyro.sample(f"x{t}", dist.Normal(loc[y, state], 1.0), obs=x[:, t])

        return gc.PyroClassifier(model, inference="map", random_state=0)

    X, y = dataset("normal")
    X = X[:, [0, 2, 2, 0, 2]]
    found, expected = (
        hidden_states(steps).fit(X, y).predict_proba(X) for steps in (pyro.markov, list)
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_kinked_hierarchy_ties_features_together():
    def lasso(n_classes, n_features):
        centre = pyro.sample("centre", dist.Normal(torch.zeros(n_classes, 1), 5.0).to_event(2))
        prior = dist.Laplace(centre.expand(n_classes, n_features), 0.3)
        return dist.Normal(pyro.sample("loc", prior.to_event(2)), 1.0)

    with warnings.catch_warnings(action="ignore"):
        assert not averages_apart(own(lasso, gc.SVI(draws=200)).fit(*dataset("normal")))


def test_evidence_outside_the_row_plate_is_refused():
    def model(x, y=None):
        loc = pyro.sample("loc", dist.Normal(torch.zeros(3, 3), 9.0).to_event(2))
        with pyro.plate("row", len(x)):
            y = label(y)
        pyro.factor("x", dist.Normal(loc[y], 1.0).log_prob(x).sum())

    with pytest.raises(ValueError, match="'x' observes the rows outside"):
        gc.PyroClassifier(model).fit(*dataset("normal"))


def test_a_whole_model_checks_new_rows_too():
    def body(x, y, loc):
        pyro.sample("x", dist.Poisson((loc + label(y)).exp()), obs=x[:, 0])

    model = row_model(body).set_params(inference="map").fit(*dataset("poisson"))
    with pytest.raises(ValueError, match=r"'x'.*row 1.*support"):
        model.predict([[1, 1, 1], [-1.5, 1, 1]])


@pytest.mark.parametrize("make", [lambda a: dist.Multinomial(1, a), dist.DirichletMultinomial])
def test_counts_may_have_any_total(make):
    X, y = dataset("multinomial")
    model = own(independent(lambda _, scale: make(scale))).fit(X, y)
    np.testing.assert_allclose(model.explain(X).sum("term"), model.predict_joint_log_proba(X))
    assert model.score(X, y) > 0.6


def test_a_float32_constant_from_outside_the_function():
    identity, (X, y) = torch.eye(3, dtype=torch.float32), dataset("normal")
    found = own(independent(lambda loc, _: dist.MultivariateNormal(loc, identity))).fit(X, y)
    expected = own(independent(lambda loc, _: dist.Normal(loc, 1.0))).fit(X, y)
    np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-4)
