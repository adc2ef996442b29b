"""Replayed values and gradients against eager autograd.

These go round `Energy`, which would hide a wrong recording by falling back to the program.
"""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from torch.distributions import biject_to, constraints
from torch.nn import functional

from genclf.engines.recording import Unrecordable, record
from genclf.engines.replay import Replay
from genclf.likelihoods.tracing import vectorised
from genclf.runtime.pyro_state import isolated

LANES = 4
REALS = torch.tensor([[-1.3, 0.2, 2.1], [0.7, -0.4, 0.0]], dtype=torch.float64)
COUNTS = torch.tensor([[0.0, 2, 3], [1, 0, 4]], dtype=torch.float64)
LABELS = torch.tensor([2, 0, 0, 1, 2])


def covariance(a, b):
    return torch.outer(a, a) + b.exp().diag_embed()


def root(a, b):
    return b.exp()[:, None] * biject_to(constraints.corr_cholesky)(a)


def assigns_to_a_slice(a, b):
    out = a.clone()
    out[1:] = b[:2].exp()
    return out * a


def assigns_to_places(a, b):
    out = a.exp().clone()
    out[torch.tensor([2, 0])] = b[:2]
    return out * b


def writes_through_a_view(a, b):
    matrix = torch.outer(a, b)
    matrix.diagonal().add_(b.exp())
    matrix.T[0].mul_(3.0)
    return matrix.square()


def repeats_a_step_after_a_write(a, b):
    out = a + b
    before = out.exp()
    out += b
    return before * out.exp() * (a + b)


def writes_to_a_copy(a, b):
    copy, product = a.clone(), a * 1
    copy.mul_(2.0)
    product.sub_(b)
    return copy * product + a


def fills_a_new_tensor(a, b):
    out = a.new_zeros(2, 3)
    out[0] = a
    out[1, 1] = b.sum()
    return out.cumsum(0).sin()


def changes_a_constant(a, b):
    weights = torch.ones(3)
    first = a + weights
    weights *= 3
    return first * (b + weights)


DENSITIES = {
    **{
        name: lambda a, b, name=name: getattr(dist, name)(a, b.exp()).log_prob(REALS)
        for name in ("Normal", "Laplace", "Cauchy", "Gumbel", "Logistic", "VonMises")
    },
    **{
        name: lambda a, b, name=name: getattr(dist, name)(a.exp(), b.exp()).log_prob(COUNTS + 1)
        for name in ("Gamma", "InverseGamma", "LogNormal", "Weibull", "GammaPoisson")
    },
    "StudentT": lambda a, b: dist.StudentT(1 + a.exp(), a, b.exp()).log_prob(REALS),
    "HalfCauchy": lambda a, b: dist.HalfCauchy(a.exp()).log_prob(b.exp()),
    "Uniform": lambda a, b: dist.Uniform(-3 - a.exp(), 3 + b.exp()).log_prob(REALS),
    "Beta": lambda a, b: dist.Beta(a.exp(), b.exp()).log_prob(REALS.sigmoid()),
    "Dirichlet": lambda a, b: dist.Dirichlet(a.exp()).log_prob(b.softmax(0)),
    "Bernoulli": lambda a, b: dist.Bernoulli((a * b).sigmoid()).log_prob(COUNTS.sign()),
    "Binomial": lambda a, b: dist.Binomial(5, logits=a - b).log_prob(COUNTS),
    "Poisson": lambda a, b: dist.Poisson((a + b).exp()).log_prob(COUNTS),
    "NegativeBinomial": lambda a, b: dist.NegativeBinomial(a.exp(), logits=b).log_prob(COUNTS),
    "Categorical": lambda a, b: dist.Categorical(logits=a * b).log_prob(LABELS),
    "OrderedLogistic": lambda a, b: dist.OrderedLogistic(a[0], b.exp().cumsum(0)).log_prob(LABELS),
    "LKJCholesky": lambda a, b: dist.LKJCholesky(3, b[0].exp()).log_prob(root(a, 0 * b)),
    "covariance": lambda a, b: dist.MultivariateNormal(b, covariance(a, b)).log_prob(REALS),
    "precision": lambda a, b: dist.MultivariateNormal(b, None, covariance(a, b)).log_prob(REALS),
    "multivariate t": lambda a, b: dist.MultivariateStudentT(4.0, a, root(a, b)).log_prob(REALS),
    "low rank": lambda a, b: dist.LowRankMultivariateNormal(b, a[:, None], b.exp()).log_prob(REALS),
    "mixture": lambda a, b: dist.MixtureSameFamily(
        dist.Categorical(logits=a), dist.Normal(b, a.exp())
    ).log_prob(REALS),
}
OPERATIONS = {
    "powers": lambda a, b: sum(a.exp() ** n for n in (1, 2, 3, 0.5, -1, -2)) + 2**b + a.exp() ** b,
    "neutral numbers": lambda a, b: (0 - a) * (1 / b.exp()) + (a * 1 + 0) / 1 + 1**b,
    "weighted sums": lambda a, b: a.add(b, alpha=2) * a.sub(b, alpha=3) * torch.rsub(a, b, alpha=2),
    "kinks": lambda a, b: a.abs() * b.relu() + a.maximum(b) + a.clamp(-0.3, 0.4) + b.clamp(max=0),
    "masks": lambda a, b: torch.where(a > b, a, b.exp()).masked_fill(b < 0, 2.0) * (a > 0),
    "counting": lambda a, b: a * (b > 0).sum(0) + ((a > 0).double() + (b > 0)) * b,
    "rounding": lambda a, b: a * b.div(0.3, rounding_mode="floor") + (3 * a).long() * b,
    "special": lambda a, b: functional.softplus(a) * b.erf() + a.exp().digamma() + b.expm1(),
    "reductions": lambda a, b: a.logsumexp(0) * b.prod() + a.std() * b.amax() + (a * b).norm(),
    "running": lambda a, b: a.cumsum(0) * b.cumprod(0) + a.logcumsumexp(0),
    "repeated indices": lambda a, b: a[LABELS] * b.index_select(0, LABELS.flip(0)),
    "two indices": lambda a, b: torch.outer(a, b).T[LABELS, LABELS.flip(0) - 2].square(),
    "varying indices": lambda a, b: a[b.argsort()] * b.sort().values + a.gather(0, b.argsort()),
    "adding at indices": lambda a, b: a.index_add(0, LABELS, b[LABELS]).square(),
    "shapes": lambda a, b: torch.cat([a, b.flip(0)])[::2] * torch.stack([a, b]).T.reshape(2, 3),
    "padding": lambda a, b: functional.pad(a, (1, 0)) * functional.pad(b, (0, 1), value=2.0),
    "triangles": lambda a, b: torch.outer(a, b).tril(-1) @ torch.outer(b, b).triu(),
    "solving": lambda a, b: torch.linalg.solve(covariance(a, b), b) @ covariance(b, a).inverse(),
    "spectra": lambda a, b: torch.linalg.eigvalsh(covariance(a, b)) * covariance(b, a).logdet(),
    "float32 constant": lambda a, b: a * torch.tensor([0.1, 0.2, 0.3], dtype=torch.float32) * b,
}
IN_PLACE = [
    assigns_to_a_slice,
    assigns_to_places,
    writes_through_a_view,
    repeats_a_step_after_a_write,
    writes_to_a_copy,
    fills_a_new_tensor,
    changes_a_constant,
]
FUNCTIONS = DENSITIES | OPERATIONS | {each.__name__: each for each in IN_PLACE}


@pytest.fixture(autouse=True)
def as_in_an_engine():
    with isolated(), np.errstate(all="ignore"):
        yield


def replay_of(function, example):
    def with_gradients(vectors):
        terms = vectorised(lambda vector: function(*vector.split(3)))(vectors)
        return terms, torch.autograd.grad(terms.sum(), vectors)[0]

    recording = record(with_gradients, torch.tensor(example, requires_grad=True))
    return Replay(recording, recording.results)


def assert_equals_autograd(function, vectors, terms, gradients):
    for vector, found_terms, found_gradient in zip(vectors, terms, gradients, strict=True):
        given = torch.tensor(vector, requires_grad=True)
        expected = function(*given.split(3))
        (gradient,) = torch.autograd.grad(expected.sum(), given)
        np.testing.assert_allclose(found_terms, expected.detach(), 1e-9, 1e-11, equal_nan=False)
        np.testing.assert_allclose(found_gradient, gradient, 1e-9, 1e-11, equal_nan=False)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_replay_equals_autograd_far_from_where_it_was_recorded(name):
    example, *others = np.random.default_rng(0).normal(size=(4, LANES, 6))
    replay = replay_of(FUNCTIONS[name], example)
    replay(np.full_like(example, 40.0))  # whatever overflows must not stay in its memory
    results = [replay(vectors) for vectors in others]
    for vectors, found in zip(others, results, strict=True):
        assert_equals_autograd(FUNCTIONS[name], vectors, *found)


def test_a_failed_cholesky_spoils_its_own_lane_and_no_other():
    def function(a, b):
        return torch.linalg.cholesky(a[0] + (1 - a[0]) * torch.eye(3)) @ b

    vectors = np.random.default_rng(0).uniform(0.1, 0.8, (LANES, 6))
    replay = replay_of(function, vectors)
    vectors[1, 0], sound = -0.7, [0, 2, 3]
    terms, gradients = replay(vectors)
    assert np.isnan(terms[1]).all() and np.isnan(gradients[1]).any()
    assert_equals_autograd(function, vectors[sound], terms[sound], gradients[sound])
    vectors[1, 0] = -0.4
    assert_equals_autograd(function, vectors, *replay(vectors))


def test_a_branch_on_a_value_is_not_recorded():
    with pytest.raises(Unrecordable, match="Python value"):
        record(lambda x: [x.exp() if x.sum() > 0 else x], torch.ones(3))
