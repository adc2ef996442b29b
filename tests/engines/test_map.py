"""MAP where the start matters, where there is no useful mode, and `init=`."""

import math
from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import optimize, stats

import genclf as gc
from tests.programs import fit, independent, one_factor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

# Class 0 has five rows near -6 and three near 6, and a Cauchy can settle on either group.
SPLIT = np.array([-6.4, -6.1, -6, -5.8, -5.5, 5.7, 6, 6.2, -0.5, 0.1, 0.4])[:, None]
SPLIT_LABELS = np.repeat([0, 1], [8, 3])


def cauchy(n_classes, n_features):
    loc = pyro.sample("loc", dist.Normal(torch.zeros(n_classes, n_features), 20.0).to_event(2))
    return dist.Cauchy(loc, 1.0)


@pytest.mark.parametrize(
    ("init", "side"),
    [(None, -1), ({"loc": 5.0}, 1), ({"loc": -5.0}, -1), ({"features_loc": [[5.0], [0.0]]}, 1)],
)
def test_init_picks_the_mode_and_else_the_highest_wins(init, side):
    def energy(loc):
        return -stats.cauchy(loc).logpdf(SPLIT[:8]).sum() - stats.norm(0, 20).logpdf(loc)

    expected = optimize.minimize_scalar(energy, bounds=sorted([4 * side, 8 * side])).x
    found = fit(cauchy, SPLIT, SPLIT_LABELS, gc.MAP(init=init)).draws()["features_loc"]
    assert found[0, 0, 0].item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("engine", [gc.MAP, gc.SVI, gc.HMC, gc.NUTS])
@pytest.mark.parametrize(
    ("init", "message"),
    [
        ([1.0], "must be a dict"),
        ({"mean": 1.0}, "'mean', which is not among the sites.*loc"),
        ({"loc": [1.0, 2.0, 3.0]}, r"'loc' shape \(3,\), but it has shape \(2, 1\)"),
        ({"scale": -1.0}, "'scale' a value that is not inside"),
        ({"loc": math.nan}, "'loc' a value that is not inside"),
    ],
)
def test_a_bad_init_is_refused(engine, init, message):
    with pytest.raises(ValueError, match=message):
        fit(independent(dist.Normal), SPLIT, SPLIT_LABELS, engine(init=init))


def test_loadings_leave_the_saddle_at_zero():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = rng.normal(size=(80, 1)) * [2.0, -1.5, 1.0] + rng.normal(size=(80, 3))
    X -= np.stack([X[y == k].mean(0) for k in (0, 1)])[y]
    # The mode lies along the first principal axis, so only its length needs a search.
    variances, axes = np.linalg.eigh(X.T @ X / 80)
    squared = optimize.minimize_scalar(
        lambda s: 80 * (np.log1p(s) + variances[-1] / (1 + s)) + s / 4, bounds=(0, 50)
    ).x
    found = fit(one_factor, X, y, "map").draws()["features_loadings"][0].numpy()
    expected = squared * np.outer(axes[:, -1], axes[:, -1])
    np.testing.assert_allclose(np.outer(found, found), expected, atol=1e-3)


@pytest.mark.parametrize("family", [dist.Normal, partial(dist.StudentT, 4.0)], ids=["normal", "t"])
def test_a_centred_hierarchy_warns_and_does_not_collapse(family):
    def hierarchy(n_classes, n_features):
        spread = pyro.sample("spread", dist.HalfNormal(1.0))
        with pyro.plate("class", n_classes, dim=-2), pyro.plate("feature", n_features, dim=-1):
            return dist.Normal(pyro.sample("loc", family(0.0, spread)), 1.0)

    # These means are too close to give the joint density a local maximum.
    means = np.array([-0.7, -0.2, 0.3, 0.7])
    X, y = (means[:, None] + np.linspace(-1.5, 1.5, 5)).reshape(-1, 1), np.arange(4).repeat(5)
    with pytest.warns(gc.ConvergenceWarning, match="loc' narrows to a point"):
        model = fit(hierarchy, X, y, "map")
    assert 0.2 < model.draws()["features_spread"].item() < 1
    kept = model.draws()["features_loc"].numpy().ravel() / means
    assert ((kept > 0.25) & (kept < 1)).all(), kept


def test_a_likelihood_without_bound_is_refused():
    def free_scales(n_classes, n_features):
        with pyro.plate("class", n_classes, dim=-2), pyro.plate("feature", n_features, dim=-1):
            loc = pyro.sample("loc", dist.Normal(0.0, 5.0))
            return dist.Normal(loc, pyro.sample("scale", dist.HalfNormal(1.0)))

    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 2
    X[y == 1, 1] = 0.75
    with pytest.raises(ValueError, match="grows without bound"):
        fit(free_scales, X, y, "map")


@pytest.mark.parametrize("inference", ["map", "auto"])
@pytest.mark.parametrize("cut", [torch.Tensor.item, torch.Tensor.detach], ids=["item", "detach"])
@pytest.mark.filterwarnings("ignore:Converting a tensor")
def test_a_cut_gradient_names_its_site(cut, inference):
    def likelihood(n_classes, n_features):
        width = pyro.sample("width", dist.Gamma(3.0, 1.0))
        return dist.Normal(cauchy(n_classes, n_features).loc, cut(width))

    with pytest.raises(ValueError, match="width' is cut"):
        fit(likelihood, SPLIT, SPLIT_LABELS, inference)
