"""Changes of coordinates: their log Jacobians against autograd's, and their inverses."""

import pyro.distributions as dist
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.distributions import ExpTransform, PowerTransform
from torch.distributions.transforms import identity_transform
from torch.testing import assert_close

from genclf.engines.anchors import Anchor
from genclf.engines.covariance_sites import CovarianceSites
from genclf.runtime.pyro_state import isolated

PRIORS = {
    "normal": lambda: dist.Normal(torch.randn(2, 3), torch.rand(3)),
    "Student-t": lambda: dist.StudentT(3.0, torch.randn(2, 3), torch.rand(3)),
    "gamma": lambda: dist.Gamma(3 * torch.rand(2, 3), torch.rand(3)),
    "Dirichlet": lambda: dist.Dirichlet(3 * torch.rand(2, 4)),
    "joint": lambda: dist.MultivariateNormal(torch.randn(2, 3), torch.randn(3, 9).cov()),
}
SCALES = {
    "deviation": lambda: identity_transform,
    "variance": lambda: PowerTransform(torch.tensor(2.0)),
    "logarithm": lambda: ExpTransform().inv,
}


@pytest.fixture(autouse=True)
def as_in_an_engine():
    with isolated():
        yield


def log_determinant(function, at):
    return jacobian(function, at).reshape(at.numel(), at.numel()).slogdet().logabsdet


@pytest.mark.parametrize("prior", PRIORS)
def test_an_anchor(prior):
    anchor = Anchor(torch.randn(2, 3), torch.randn(2, 3), 5 * torch.rand(2, 3), torch.rand(2, 3))
    standard, at = anchor.standardised(PRIORS[prior]()), torch.randn(2, 3)
    assert_close(standard.log_jacobian.sum(), log_determinant(standard.free, at))
    assert_close(standard.coordinates(standard.free(at)), at)


@pytest.mark.parametrize("name", ["normal", "joint"])
def test_an_anchor_makes_a_normal_posterior_standard(name):
    prior, observed, precision = PRIORS[name](), torch.randn(2, 3), 5 * torch.rand(2, 3)
    reference, at = torch.randn(2, 3), torch.randn(2, 3)
    standard = Anchor(reference, precision * (observed - reference), precision).standardised(prior)

    def log_posterior(coordinates):
        value = standard.free(coordinates)
        return prior.log_prob(value).sum() - (precision * (observed - value) ** 2).sum() / 2

    assert_close(jacobian(log_posterior, at), -at)


@pytest.mark.parametrize("width", [2, 5])
@pytest.mark.parametrize("is_root", [True, False])
@pytest.mark.parametrize("scale", SCALES)
def test_scales_with_a_correlation(scale, is_root, width):
    pair = CovarianceSites("scale", "corr", SCALES[scale](), is_root)
    rows, columns = torch.tril_indices(width, width, -1)
    at = torch.randn(2, width + len(rows))

    def split(vectors):
        return {"scale": vectors[:, :width], "corr": vectors[:, width:]}

    def free_entries(vectors):
        """The priors' densities are with respect to these."""
        values, _ = pair.values(split(vectors))
        return torch.cat([values["scale"], values["corr"][:, rows, columns]], 1)

    values, log_jacobian = pair.values(split(at))
    assert_close(log_jacobian.sum(), log_determinant(free_entries, at))
    assert_close(pair.coordinates(values), split(at))
    matrix = values["corr"] @ values["corr"].mT if is_root else values["corr"]
    assert_close(matrix.diagonal(dim1=1, dim2=2), torch.ones(2, width))
