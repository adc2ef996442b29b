"""`load` knows a function by what it computes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_allclose

import genclf as gc
from genclf.engines.settings import Plan
from genclf.inference.probe_rows import rows_like

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng, y = np.random.default_rng(0), np.arange(120) % 3
COLUMNS = {
    "real": rng.normal(500 + y[:, None], 2, (120, 2)),
    "positive": rng.lognormal(y[:, None], 0.3, (120, 2)),
    "share": rng.beta(2 + y[:, None], 3, (120, 2)),
    "count": rng.poisson(2 + y[:, None], (120, 2)),
    "code": rng.integers(3, size=(120, 2)),
}
QUICK = gc.MAP(max_steps=5)


class ScoresOnly(dist.Laplace):
    def rsample(self, sample_shape=()):
        raise NotImplementedError


def two_peaks(loc, knob):
    peaks = dist.Normal(torch.stack([500 + loc, 505 + loc], -1), torch.tensor([2.0, knob]))
    return dist.MixtureSameFamily(dist.Categorical(torch.ones(3, 2, 2)), peaks)


FAMILIES = {
    "normal": ("real", lambda loc, knob: dist.Normal(500 + loc, 2 * knob)),
    "one cell": (
        "real",
        lambda loc, knob: dist.Normal(500 + loc, torch.tensor([[1, 1], [1, 1], [1, knob]])),
    ),
    "joint": ("real", lambda loc, knob: dist.MultivariateNormal(500 + loc, knob * torch.eye(2))),
    "mixture": ("real", two_peaks),
    "no sampler": ("real", lambda loc, knob: ScoresOnly(500 + loc, knob)),
    "bounded": ("real", lambda loc, knob: dist.Uniform(400 - loc.exp(), 600 * knob)),
    "gamma": ("positive", lambda loc, knob: dist.Gamma(3 * knob, loc.exp())),
    "beta": ("share", lambda loc, knob: dist.Beta(loc.exp(), 3 * knob)),
    "poisson": ("count", lambda loc, knob: dist.Poisson((knob * loc).exp())),
    "binomial": ("count", lambda loc, knob: dist.Binomial(30, logits=loc - knob)),
    "multinomial": (
        "count",
        lambda loc, knob: dist.Multinomial(logits=loc + knob * torch.eye(3, 2)),
    ),
    "categorical": (
        "code",
        lambda loc, knob: dist.Categorical(logits=torch.stack([loc, -loc, 0 * loc - knob], -1)),
    ),
}


def likelihood(n_classes, n_features, make, knob=1.0, width=3.0, pull=0.1):
    prior = dist.Normal(0.0, width).expand([n_classes, n_features]).to_event(2)
    loc = pyro.sample("loc", prior)
    pyro.factor("pull", -pull * loc.square().sum())
    return make(loc, knob)


def fitted(function, kind="real", inference=QUICK):
    features = [("own", gc.PyroLikelihood(function), [0, 1])]
    model = gc.GenerativeClassifier(features, inference=inference, random_state=0)
    return model.fit(COLUMNS[kind], y)


def refuses(path, function, problem="", user="own"):
    with pytest.raises(
        ValueError, match=f"'{user}' was fitted with: it has been edited.*{problem}"
    ):
        gc.load(path, function)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constant_in_any_distribution(family, tmp_path):
    kind, make = FAMILIES[family]
    function, path = partial(likelihood, make=make), tmp_path / "model"
    model = fitted(function, kind)
    model.save(path)
    rounded = gc.load(path, partial(function, knob=1 + 1e-8, width=3 + 1e-7))
    assert_allclose(rounded.predict_proba(COLUMNS[kind]), model.predict_proba(COLUMNS[kind]), 1e-5)
    refuses(path, partial(function, knob=1.01), "likelihood")


@pytest.mark.parametrize("solved", [True, False])
def test_priors_factors_and_distributions(solved, tmp_path):
    function = partial(likelihood, make=lambda loc, _: dist.Laplace(500 + loc, 2.0))
    if not solved:
        function = partial(likelihood, make=FAMILIES["normal"][1])
    model, path = fitted(function, inference=gc.SVI(draws=30, max_steps=10)), tmp_path / "model"
    if not solved:  # it has no exact posterior
        model._learned = replace(model._learned, solved=None, plan=Plan.of("exact"))
    model.save(path)
    assert (gc.load(path, function)._learned.solved is not None) == solved
    refuses(path, partial(function, width=3.1), "prior of 'loc'")
    refuses(path, partial(function, pull=0.2), "factors")
    other = dist.Gumbel if solved else dist.Normal
    refuses(
        path, partial(function, make=lambda loc, _: other(500 + (loc if solved else -loc), 2.0))
    )


def test_the_same_model_written_another_way_loads(tmp_path):
    def rewritten(classes, features):
        with pyro.plate("features", features), pyro.plate("classes", classes):
            offset = pyro.sample("loc", dist.Normal(0, 3))
            pyro.factor("renamed", -offset * offset / 10)
        return dist.Normal(offset + 500, torch.tensor(4.0).sqrt()).to_event(1)

    model = fitted(partial(likelihood, make=FAMILIES["normal"][1]))
    model.save(tmp_path / "model")
    loaded = gc.load(tmp_path / "model", rewritten)
    assert_allclose(loaded.predict_proba(COLUMNS["real"]), model.predict_proba(COLUMNS["real"]))
    loaded.save(tmp_path / "again")
    gc.load(tmp_path / "again", partial(likelihood, make=FAMILIES["normal"][1]))


def test_a_function_without_sites(tmp_path):
    def known(n_classes, n_features, last=502.0):
        return dist.Normal(torch.tensor([500, 501, last])[:, None].expand(3, 2), 2.0)

    fitted(known).save(tmp_path / "model")
    assert gc.load(tmp_path / "model", known).score(COLUMNS["real"], y) > 1 / 3
    refuses(tmp_path / "model", partial(known, last=502.1))


TABLE = np.column_stack([COLUMNS[kind][:, 0] for kind in COLUMNS])
TABLE[::9, 0] = np.nan


def whole(x, y=None, width=2.0, use=torch.log, column=2, last=0.0, fill=0.0, shares=(1, 1, 1)):
    real, positive, _, count, code = x.T
    slope = pyro.sample("slope", dist.Normal(0.0, width).expand([3, 3]).to_event(2))
    effect = pyro.sample("effect", dist.Normal(0.0, 1.0).expand([3]).to_event(1))
    terms = torch.stack([(real - 500).nan_to_num(fill), use(positive), x[:, column]], -1)
    rate = (effect + torch.tensor([0, 0, last]))[code.long()].exp()
    with pyro.plate("row", len(x)):
        y = pyro.sample("y", dist.Categorical(logits=terms @ slope + torch.tensor(shares)), obs=y)
        pyro.sample("count", dist.Poisson(rate * (1 + y), validate_args=True), obs=count)


@pytest.fixture(scope="module")
def whole_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "model"
    gc.PyroClassifier(whole, inference=QUICK).fit(TABLE, y).save(path)
    return path


@pytest.mark.parametrize(
    "edit",
    [
        {"width": 2.1},
        {"use": torch.sqrt},
        {"use": lambda positive: positive.clamp(max=8).log()},
        {"column": 1},
        {"last": 0.1},
        {"fill": 1.0},
        {"shares": (1, 1, 1.1)},
    ],
)
def test_any_edit_to_a_whole_model(whole_path, edit):
    refuses(whole_path, partial(whole, **edit), user="model")


def test_a_whole_model_loads_renamed_and_saves_the_same_bytes(whole_path, tmp_path):
    gc.load(whole_path, lambda x, y=None: whole(x, y, width=2 + 1e-8))
    gc.load(whole_path, whole).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == whole_path.read_bytes()


def test_probe_rows_are_made_up_and_span_each_column(whole_path):
    rows, content = rows_like(TABLE), whole_path.read_bytes()
    measured = TABLE[:, :3][~np.isnan(TABLE[:, :3])]
    assert not any(cell.tobytes() in content for cell in measured)
    assert np.isnan(rows).any(axis=0).tolist() == [True, False, False, False, False]
    assert (np.nanmin(rows, 0) >= np.nanmin(TABLE, 0)).all()
    assert (np.nanmax(rows, 0) <= np.nanmax(TABLE, 0)).all()
    assert set(rows[:, 3]) == set(TABLE[:, 3]) and set(rows[:, 4]) == {0, 1, 2}
    whole_numbers = np.random.default_rng(1).integers(90, size=(150, 2)).astype(float)
    assert not set(map(tuple, rows_like(whole_numbers))) & set(map(tuple, whole_numbers))
