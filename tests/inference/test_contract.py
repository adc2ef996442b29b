"""A user's function must score each row on its own, and the same way on every run."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import genclf as gc

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

_rng = np.random.default_rng(0)
Y = np.arange(60) % 2
X = np.column_stack([_rng.normal(60, 10, 60), _rng.normal(size=60) + Y])
GAPPED = np.where(np.arange(60)[:, None] == [41, 17], np.nan, X)
WEIGHTS_32 = torch.tensor(_rng.normal(size=(2, 300)), dtype=torch.float32)
AGES = torch.tensor(X[:, 0])
ONE_STEP = gc.MAP(max_steps=1)


def regression(covariate, prior=lambda x: dist.Normal(0.0, 3.0), probs=lambda y: torch.ones(2)):
    def model(x, y=None):
        slope = pyro.sample("slope", dist.Normal(0.0, 3.0))
        level = pyro.sample("level", prior(x).expand([2]).to_event(1))
        with pyro.plate("row", len(x)):
            y = pyro.sample("y", dist.Categorical(probs(y)), obs=y)
            normal = dist.Normal(level[y] + slope * covariate(x), 1.0)
            pyro.sample("x", normal.mask(~x[:, 1].isnan()), obs=x[:, 1].nan_to_num())

    return model


def age(x):
    return x[:, 0]


def fit(model, X=X):
    return gc.PyroClassifier(model, inference=ONE_STEP, random_state=0).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (regression(lambda x: age(x) - age(x).mean()), X, "'x'.*other rows.*Pipeline"),
        (regression(lambda x: age(x) - age(x).mean()), X + np.array([0, 1e7]), "'x'.*other rows"),
        (regression(lambda x: age(x) / age(x).max()), X, "'x'.*other rows"),
        (regression(lambda x: age(x).cumsum(0)), X, "'x'.*other rows"),
        (regression(lambda x: age(x).sort().values), X, "'x'.*other rows"),
        (regression(lambda x: age(x).nan_to_num(age(x).nanmedian())), GAPPED, "'x'.*other rows"),
        (regression(lambda x: age(x) / len(x)), X, "'x'.*number of rows"),
        (regression(lambda x: torch.arange(len(x))), X, "'x'.*position"),
        (regression(lambda x: AGES), X, "another length"),
        (regression(age, probs=lambda y: 1.0 + y.bincount(minlength=2)), X, "'y'.*labels of"),
        (regression(age, probs=lambda y: torch.ones(2) + 0 * y.sum()), X, "y=None"),
        (regression(lambda x: age(x) + torch.randn(len(x))), X, "random.*site 'x'.*randn"),
        (regression(lambda x: torch.dropout(age(x), 0.01, True)), X, "random.*dropout does"),
        (regression(lambda x: age(x) + _rng.normal()), X, "random.*numpy.random"),
    ],
)
def test_a_whole_model_is_refused_with_its_cause(model, rows, message):
    with pytest.raises(ValueError, match=message):
        fit(model, rows)


def moving_support(x, y=None):
    top = pyro.sample("top", dist.Uniform(age(x).max(), 200.0).expand([2]).to_event(1))
    with pyro.plate("row", len(x)):
        y = pyro.sample("y", dist.Categorical(torch.ones(2)), obs=y)
        pyro.sample("x", dist.Uniform(0.0, top[y]), obs=age(x))


def unused_random_numbers(x):
    torch.nn.Linear(2, 2)
    return age(x)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (regression(age, prior=lambda x: dist.Normal(x.mean(), x.std())), X),
        (regression(lambda x: age(x).nan_to_num(60.0)), GAPPED),
        (regression(lambda x: (x.float() @ WEIGHTS_32 @ WEIGHTS_32[0] / 300).double()), X),
        (regression(lambda x: x[:, :1].squeeze()), X),
        (regression(unused_random_numbers), X),
        (moving_support, X),
    ],
)
def test_a_model_whose_rows_stand_alone_is_accepted(model, rows):
    fitted = fit(model, rows)
    one_by_one = np.concatenate([fitted.predict_proba(rows[i : i + 1]) for i in (0, 17, 41)])
    np.testing.assert_allclose(one_by_one, fitted.predict_proba(rows)[[0, 17, 41]], atol=1e-4)


@pytest.mark.parametrize(
    ("centre", "change", "message"),
    [
        (lambda: 0.0, lambda loc: loc * torch.rand(2), "distribution that it returns.*rand\\b"),
        (lambda: 0.0, torch.nn.Dropout(0.1), "distribution that it returns.*dropout does"),
        (lambda: torch.randn(()), lambda loc: loc, "site 'loc'.*randn"),
    ],
)
def test_a_random_likelihood_is_refused(centre, change, message):
    def likelihood(n_classes, n_features):
        prior = dist.Normal(centre(), 1.0).expand([n_classes, n_features]).to_event(2)
        return dist.Normal(change(pyro.sample("loc", prior)), 1.0)

    with pytest.raises(ValueError, match=f"Block 'features'.*random by itself.*{message}"):
        gc.NaiveBayes(gc.PyroLikelihood(likelihood), inference=ONE_STEP).fit(X, Y)
