import tracemalloc

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
import xarray as xr
from pyro import poutine
from scipy import sparse

import genclf as gc
from genclf.interop.arviz import rows as arviz_rows
from genclf.interop.arviz import scoring as arviz_scoring
from genclf.interop.arviz import size as arviz_size

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")

OLD = az.__version__.startswith("0.")
SAMPLES = ("chain", "draw")


def groups(data):
    return set(data.groups() if OLD else data.children)


def elpd(data):
    return az.loo(data)["elpd_loo" if OLD else "elpd"]


def blobs(n_rows=40, gap=1.5, labels=("a", "b")):
    codes = np.arange(n_rows) % len(labels)
    cells = np.random.default_rng(0).normal(size=(n_rows, 2)) + gap * codes[:, None]
    return pd.DataFrame(cells, columns=["u", "v"]), [labels[code] for code in codes]


def check_usable(data, folder):
    summary = az.summary(data, kind="stats")
    assert len(summary) == sum(v[0, 0].size for v in data.posterior.data_vars.values())
    assert summary.index.is_unique
    assert np.isfinite(elpd(data))
    data.to_netcdf(folder / "fit.nc")
    for group in groups(data):
        saved = xr.load_dataset(folder / "fit.nc", group=group)
        xr.testing.assert_equal(saved, data[group] if OLD else data[group].to_dataset())


def point_of(data, chain, draw):
    at = data.posterior.isel(chain=chain, draw=draw)
    return {site: torch.tensor(at[site].values) for site in at.data_vars}


def joint_from_pyro(model, X, codes, point):
    x, log_joint = model.encode(X), []
    for code in range(len(model.classes_)):
        conditioned = poutine.condition(model.model_, point)
        trace = poutine.trace(conditioned).get_trace(x, torch.full((len(x),), code))
        trace.compute_log_prob()
        sites = [site for name, site in trace.nodes.items() if name not in point]
        log_joint.append(sum(s["log_prob"] for s in sites if s.get("is_observed")))
    return torch.stack(log_joint).numpy()[codes, np.arange(len(x))]


def spread_per_class(n_classes, n_features):
    with pyro.plate("class", n_classes):
        loc = pyro.sample("loc", dist.Normal(torch.full((n_features,), 3.0), 5.0).to_event(1))
        scale = pyro.sample("scale", dist.HalfNormal(torch.full((n_features,), 2.0)).to_event(1))
    return dist.Normal(loc, scale)


def logistic(x, y=None):
    slope = pyro.sample("slope/unit", dist.Normal(torch.zeros(x.shape[1]), 2.0).to_event(1))
    offset = pyro.sample("draw", dist.Normal(0.0, 2.0))
    with pyro.plate("row", len(x)):
        score = x @ slope + offset
        pyro.sample("y", dist.Categorical(logits=torch.stack([0 * score, score], -1)), obs=y)


@pytest.fixture(scope="module")
def exact():
    X, y = gc.load_penguins()
    model = gc.QDA(random_state=0).fit(X, y)
    return model, X, y, model.to_arviz(X, y, draws=400)


@pytest.fixture(scope="module")
def sampled():
    X, y = blobs()
    features = [("own", gc.PyroLikelihood(spread_per_class), ["u"]), ("rest", gc.Normal(), ["v"])]
    model = gc.GenerativeClassifier(features, random_state=0).fit(X, y)
    return model, X, y, model.to_arviz(X, y, draws=200)


@pytest.fixture(scope="module")
def hand_written():
    X, y = blobs()
    model = gc.PyroClassifier(logistic, inference=gc.SVI(draws=200), random_state=0).fit(X, y)
    return model, X, y, model.to_arviz(X, y, draws=1000)


def test_posterior_has_the_users_names_and_units(exact):
    _, X, y, data = exact
    assert isinstance(data, az.InferenceData if OLD else xr.DataTree)
    rows = {"observed_data", "posterior_predictive", "log_likelihood"}
    assert groups(data) == {"posterior", "prior"} | rows
    gentoo = data.posterior.sel({"class": "Gentoo", "numeric_feature": "body_mass_g"}).mean(SAMPLES)
    assert gentoo["numeric_loc"] == pytest.approx(X.body_mass_g[y == "Gentoo"].mean(), rel=0.01)
    assert gentoo["categorical_probs_island"].sel(categorical_island_category="Biscoe") > 0.95
    assert az.summary(data, var_names=["label_probs"]).r_hat.astype(float).max() < 1.05


def test_without_rows_there_are_only_draws(exact):
    data = exact[0].to_arviz()
    assert groups(data) == {"posterior", "prior"}
    assert (data.posterior.sizes["chain"], data.posterior.sizes["draw"]) == (4, 500)


@pytest.mark.parametrize("kind", ["exact", "sampled"])
def test_log_likelihood_is_the_pyro_models_joint(kind, request):
    model, X, _, data = request.getfixturevalue(kind)
    expected = joint_from_pyro(model, X, data.observed_data["y"].values, point_of(data, 2, 7))
    np.testing.assert_allclose(data.log_likelihood["y"][2, 7], expected, atol=1e-9, rtol=0)


def test_observed_codes_are_decoded_by_coordinates(exact):
    _, X, y, data = exact
    observed = data.observed_data
    assert observed["class"].values[observed["y"]].tolist() == list(y)
    islands = observed["categorical"].sel(categorical_feature="island").values.astype(int)
    assert observed["categorical_island_category"].values[islands].tolist() == list(X.island)
    masses = observed["numeric"].sel(numeric_feature="body_mass_g")
    np.testing.assert_array_equal(masses, X.body_mass_g)


def test_predictive_follows_each_draw(exact):
    model, X, y, data = exact
    hits = (data.posterior_predictive["y"] == data.observed_data["y"]).mean(SAMPLES)
    own = model.predict_proba(X)[np.arange(len(X)), data.observed_data["y"].values]
    np.testing.assert_allclose(hits, own, atol=0.1)
    where = {"numeric_feature": "body_mass_g"}
    masses = data.posterior_predictive["numeric"].sel(where).values[..., np.asarray(y == "Gentoo")]
    assert masses.std() == pytest.approx(X.body_mass_g[y == "Gentoo"].std(), rel=0.1)
    locs = data.posterior["numeric_loc"].sel({**where, "class": "Gentoo"}).values
    assert np.corrcoef(masses.mean(axis=-1).ravel(), locs.ravel())[0, 1] > 0.5


def test_arviz_loo_agrees_with_refits():
    X, y = blobs()
    y, prior = np.array(y), gc.GaussianPrior(mean=0, kappa=0.1, df=3, scale=3)
    model = gc.NaiveBayes(gc.Normal(prior), random_state=0)
    data, total = model.fit(X, y).to_arviz(X, y, draws=8000), 0.0
    for row in range(len(y)):
        model.fit(X.drop(row), np.delete(y, row))
        total += model.predict_joint_log_proba(X.loc[[row]])[0, row % 2]
    assert elpd(data) == pytest.approx(total, abs=0.3)


def held_out(models, X, y):
    results = {name: gc.loo(model.fit(X, y), X, y) for name, model in models.items()}
    return results, {name: result.to_arviz() for name, result in results.items()}


def compared(scores):
    return az.compare(scores) if OLD else az.compare(scores, round_to="none")


def pointwise(score):
    return score["loo_i" if OLD else "elpd_i"]


def test_compare_ranks_classifiers_as_the_log_loss_does():
    rng, y = np.random.default_rng(3), np.arange(90) % 3
    X = rng.normal(size=(90, 12)) + 1.5 * np.eye(12)[y]
    models = {"qda": gc.QDA(), "lda": gc.LDA(), "map": gc.QDA(inference="map")}
    results, scores = held_out(models, X, y)
    table = compared(scores)
    assert list(table.index) == sorted(results, key=lambda name: results[name].log_loss)
    best = results[table.index[0]].log_score
    ddof = int(tuple(map(int, az.__version__.split(".")[:2])) >= (1, 4))  # ArviZ's own convention
    for name, result in results.items():
        row, gap = table.loc[name], best - result.log_score
        assert row["elpd_loo" if OLD else "elpd"] == pytest.approx(-90 * result.log_loss)
        assert row["dse"] == pytest.approx(np.sqrt(90) * gap.std(ddof=ddof))
        training = models[name].predict_log_proba(X)[np.arange(90), y]
        assert row["p_loo" if OLD else "p"] == pytest.approx((training - result.log_score).sum())
        assert isinstance(scores[name], az.ELPDData)
        assert f"{result.log_score.sum():.2f}" in str(scores[name])
    own = np.exp([results[name].log_score for name in table.index])
    assert np.log(table["weight"].to_numpy() @ own).sum() >= best.sum() - 1e-3
    az.plot_compare(az.compare(scores))
    assert "map" in [text.get_text() for text in plt.gcf().findobj(matplotlib.text.Text)]
    plt.close("all")


def test_compare_is_valid_across_columns_and_kinds_of_model(sampled, hand_written):
    X, y = blobs()
    noise = np.random.default_rng(1).normal(scale=1e-6, size=(len(X), 1))  # a huge density of x
    scores = held_out({"blind": gc.NaiveBayes()}, noise, y)[1]
    for name, (model, *_) in {"blocks": sampled, "logistic": hand_written}.items():
        scores[name] = gc.loo(model, X, y, max_refits=1).to_arviz()
        assert (scores[name].pareto_k <= scores[name].good_k).all()
        assert "Pareto k" in str(scores[name])
    assert compared(scores).index[-1] == "blind"


@pytest.mark.filterwarnings("ignore:Class 'c' has one row")
def test_rows_that_cannot_be_scored_are_left_out_for_every_model():
    X, y = blobs()
    y[2], y[7] = None, "c"
    results, scores = held_out({"all": gc.LDA(unlabeled="use")}, X, y)
    scores |= held_out({"labelled": gc.NaiveBayes()}, X.drop(2), y[:2] + y[3:])[1]
    kept = np.delete(np.arange(40), [2, 7])
    np.testing.assert_array_equal(pointwise(scores["all"])["row"], kept)
    np.testing.assert_array_equal(pointwise(scores["all"]), results["all"].log_score[kept])
    assert np.isfinite(compared(scores)[["elpd_diff", "dse", "weight"]].to_numpy(float)).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_hopeless_rows_are_flagged_or_named():
    X, y = blobs(4000, gap=1e4)
    y[0] = "b"
    results, scores = held_out({"lda": gc.LDA(inference="map"), "qda": gc.QDA()}, X, y)
    table = compared(scores)
    assert scores["lda"].warning and table["weight"].sum() == pytest.approx(1)
    assert list(table.index) == sorted(results, key=lambda name: results[name].log_loss)
    letters, y = pd.DataFrame({"letter": list("ppppqqqq")}), list("aaabbbbb")
    with pytest.raises(ValueError, match="Row 3 has probability zero"):
        held_out({"mle": gc.NaiveBayes(inference="mle")}, letters, y)


def test_a_row_that_scores_the_same_under_every_draw_raises_no_alarm():
    X, y = blobs()
    X.loc[0] = np.nan
    data = gc.LDA(label_prior="uniform", random_state=0).fit(X, y).to_arviz(X, y, draws=200)
    result = az.loo(data, pointwise=True)
    assert pointwise(result)[0] == pytest.approx(np.log(0.5), abs=1e-9)
    assert result.pareto_k[0] < 0.5


@pytest.mark.parametrize("inference", ["map", "mle"])
def test_a_point_fit_cannot_pass_for_loo(inference):
    X, y = blobs()
    model = gc.LDA(inference=inference).fit(X, y)
    data = model.to_arviz(X, y, draws=200)
    assert groups(data) - {"prior"} == {"posterior", "observed_data", "posterior_predictive"}
    assert ("prior" in groups(data)) == (inference == "map")
    np.testing.assert_array_equal(data.posterior["numeric_loc"][0], model.draws()["numeric_loc"])
    with pytest.raises(TypeError):
        az.loo(data)


def test_thinning_keeps_chains_and_their_statistics_aligned(sampled):
    whole, thin = sampled[0].to_arviz(), sampled[3]
    assert {"diverging", "energy", "lp", "step_size", "n_steps"} <= set(thin.sample_stats)
    assert thin.posterior.attrs["divergences"] == whole.sample_stats["diverging"].sum()
    assert thin.posterior.sizes["chain"] == whole.posterior.sizes["chain"]
    for chain in thin.posterior["chain"].values:
        energies = pd.Index(whole.sample_stats["energy"].values[chain])
        kept = energies.get_indexer(thin.sample_stats["energy"].values[chain])
        assert kept[0] == 0 and (np.diff(kept) > 0).all()
        expected = whole.posterior["own_loc"].values[chain, kept]
        np.testing.assert_array_equal(thin.posterior["own_loc"][chain], expected)
    with pytest.raises(ValueError, match="chains"):
        sampled[0].to_arviz(draws=2)


def test_prior_is_the_programs_own(sampled):
    prior = sampled[0].to_arviz().prior
    assert set(prior.data_vars) == set(sampled[3].posterior.data_vars)
    assert prior["own_loc"].mean() == pytest.approx(3, abs=0.6)
    assert prior["own_loc"].std() == pytest.approx(5, rel=0.1)
    assert prior["label_probs"].std() == pytest.approx(0.05**0.5, rel=0.1)


def improper(n_classes, n_features):
    flat = dist.ImproperUniform(dist.constraints.real, (), (n_classes, n_features))
    return dist.Normal(pyro.sample("loc", flat), 1.0)


def reweighted(n_classes, n_features):
    normal = spread_per_class(n_classes, n_features)
    pyro.factor("shrink", -normal.loc.square().sum())
    return normal


@pytest.mark.parametrize(
    "likelihood",
    [
        gc.Normal("flat"),
        gc.MultivariateNormal("flat"),
        gc.PyroLikelihood(improper),
        gc.PyroLikelihood(reweighted),
    ],
)
def test_a_prior_that_cannot_be_drawn_is_left_out(likelihood):
    model = gc.GenerativeClassifier([("x", likelihood, ["u", "v"])], inference="map")
    assert set(model.fit(*blobs()).to_arviz().prior.data_vars) == {"label_probs"}


def test_a_hand_written_model_exports_each_draw_once(hand_written, tmp_path):
    _, X, _, data = hand_written
    offsets = data.posterior["draw_"].values
    assert offsets.shape == (4, 50) and len(np.unique(offsets)) == 200
    scores = data.posterior["slope\N{DIVISION SLASH}unit"].values @ X.T.values + offsets[..., None]
    expected = -np.logaddexp(0, scores * (1 - 2 * data.observed_data["y"].values))
    np.testing.assert_allclose(data.log_likelihood["y"], expected, atol=1e-9, rtol=0)
    assert data.prior["draw_"].std() == pytest.approx(2, rel=0.15)
    check_usable(data, tmp_path)


@pytest.mark.parametrize("plot", ["plot_trace", "plot_forest", "plot_rank"])
@pytest.mark.parametrize("kind", ["exact", "sampled"])
def test_plots_show_class_names(plot, kind, request):
    model, *_, data = request.getfixturevalue(kind)
    options = {"compact": False} if OLD and plot == "plot_trace" else {}
    getattr(az, plot)(data, var_names=["label_probs"], **options)
    texts = [text.get_text() for text in plt.gcf().findobj(matplotlib.text.Text)]
    plt.close("all")
    last = model.classes_[-1]
    assert any(
        text.strip(" ]").endswith(last)
        for text in texts
        if "label" in text or text == last or text == f"[{last}]"
    )


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ((3, 7), [3, 7]),
        ((False, True), [False, True]),
        ((0.5, 1.5), [0.5, 1.5]),
        ((1, "1"), ["1", "'1'"]),
        (("a/b", "é $x"), ["a/b", "é $x"]),
        (tuple(pd.to_datetime(["2020", "2021"])), ["2020-01-01 00:00:00", "2021-01-01 00:00:00"]),
    ],
)
def test_labels_of_any_type(labels, expected, tmp_path):
    X, y = blobs(labels=labels)
    data = gc.LDA(random_state=0).fit(X, y).to_arviz(X, y, draws=100)
    observed = data.observed_data
    assert observed["class"].values[observed["y"][:2]].tolist() == expected
    check_usable(data, tmp_path)


def test_names_that_clash(tmp_path):
    X, y = blobs()
    X["b/c "], X["c"] = list("pqrs") * 10, [1, 3, 2, 1] * 10
    X["b_c"] = list("xxyyz") * 8
    features = [
        ("class", gc.Normal(), ["u"]),
        ("draw", gc.Normal(), ["v"]),
        ("a", gc.Categorical(), ["b/c ", "b_c"]),
        ("a_b", gc.Categorical(), ["c"]),
    ]
    data = gc.GenerativeClassifier(features, random_state=0).fit(X, y).to_arviz(X, y, draws=100)
    assert data.posterior["a_b_c_category"].values.tolist() == ["x", "y", "z"]
    assert data.posterior["a_b_c_category_"].values.tolist() == [1, 2, 3]
    check_usable(data, tmp_path)


def test_every_conjugate_family_with_missing_cells(tmp_path):
    X, y = blobs()
    rng = np.random.default_rng(0)
    X["text"] = rng.choice(["red fox", "blue fox fox", None], 40)
    X["size"], X["flag"] = rng.lognormal(size=40), rng.random(40) < 0.5
    X[["n", "m", "k"]], X["same"] = rng.poisson(3, (40, 3)), 1.0
    X[["p", "q"]] = rng.choice(["l", "r", None], (40, 2))
    X.loc[:3, "u"] = np.nan
    features = [
        ("both", gc.MultivariateNormal(), ["u", "v"]),
        ("words", gc.Text(), ["text"]),
        ("size", gc.LogNormal(), ["size"]),
        ("flag", gc.Bernoulli(), ["flag"]),
        ("shares", gc.Multinomial(), ["n", "m"]),
        ("count", gc.Poisson(), ["k"]),
        ("joint", gc.JointCategorical(), ["p", "q"]),
        ("idle", gc.Normal(), ["same"]),
    ]
    model = gc.GenerativeClassifier(features, random_state=0).fit(X, y)
    data = model.to_arviz(X, y, draws=100)
    assert set(data.observed_data["words_word"].values) == {"red", "blue", "fox"}
    assert set(data.prior.data_vars) == set(data.posterior.data_vars)
    expected = joint_from_pyro(model, X, np.arange(40) % 2, point_of(data, 1, 3))
    np.testing.assert_allclose(data.log_likelihood["y"][1, 3], expected, atol=1e-9, rtol=0)
    check_usable(data, tmp_path)


def test_a_wide_sparse_block_is_scored_but_not_simulated():
    X = sparse.random_array((200, 2000), density=0.01, format="csr", rng=0).ceil()
    y = np.arange(200) % 2
    data = gc.NaiveBayes(random_state=0).fit(X, y).to_arviz(X, y, draws=100)
    assert set(data.observed_data.data_vars) == set(data.posterior_predictive.data_vars) == {"y"}
    assert data.log_likelihood["y"].shape == (4, 25, 200)


def test_a_class_without_rows_is_left_out():
    X, y = blobs(labels=("a", "c"))
    data = gc.LDA().partial_fit(X, y, classes=["a", "b", "c"]).to_arviz(X, y, draws=100)
    assert data.posterior["class"].values.tolist() == ["a", "c"]
    assert data.observed_data["class"].values[data.observed_data["y"]].tolist() == y


def test_unlabeled_rows_are_not_scored():
    X, y = blobs()
    y[1] = y[4] = None
    model = gc.NaiveBayes(unlabeled="use", random_state=0).fit(X, y)
    data, kept = model.to_arviz(X, y, draws=100), np.delete(np.arange(40), [1, 4])
    np.testing.assert_array_equal(data.log_likelihood["row"], kept)
    expected = joint_from_pyro(model, X.loc[kept], kept % 2, point_of(data, 0, 5))
    np.testing.assert_allclose(data.log_likelihood["y"][0, 5], expected, atol=1e-9, rtol=0)


def test_bad_input_is_named(exact):
    model, X, y, _ = exact
    for arguments, message in [
        ((X,), "X without y"),
        ((None, y), "y without X"),
        ((X[5:], y[5:]), "not the training rows: class 'Adelie'"),
        ((X.assign(body_mass_g=X.body_mass_g / 1000), y), "feature 'body_mass_g'"),
        ((X, ["Emperor", *y[1:]]), "'Emperor'"),
        ((X, y[1:]), "343 labels"),
        ((X, y, 0), "draws must be"),
        ((X, y, 2.5), "draws must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.to_arviz(*arguments)


def test_a_large_fit_has_fewer_draws_and_every_row(monkeypatch):
    X, y = blobs(20_000)
    model = gc.LDA(random_state=0).fit(X, y)
    monkeypatch.setattr(arviz_size, "USUAL_BYTES", 2**25)
    monkeypatch.setattr(arviz_rows, "FEATURE_BYTES", 2**20)
    monkeypatch.setattr(arviz_rows, "_CHUNK_CELLS", 2**16)
    monkeypatch.setattr(arviz_scoring, "_CHUNK_CELLS", 2**16)
    tracemalloc.start()
    data = model.to_arviz(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert data.log_likelihood["y"].shape == (4, 41, 20_000)
    assert peak < 1.5 * 2**25
    monkeypatch.setattr(arviz_size, "MAX_BYTES", 2**24)
    with pytest.raises(ValueError, match=r"20,000 rows.*without X and y"):
        model.to_arviz(X, y)
    assert "posterior" in groups(model.to_arviz())


def test_an_export_repeats_and_leaves_the_users_state(sampled):
    model, X, y, first = sampled
    state = torch.get_rng_state()
    again = model.to_arviz(X, y, draws=200)
    assert state.equal(torch.get_rng_state()) and torch.get_default_dtype() == torch.float32
    assert all(again[group].equals(first[group]) for group in groups(first))


@pytest.mark.parametrize("label_prior", [2.0, "uniform"])
@pytest.mark.parametrize("make", [gc.LDA, gc.QDA, gc.NaiveBayes])
def test_many_classes_are_scored_in_groups_and_simulated_less(make, label_prior, monkeypatch):
    X, y = blobs(70, labels=tuple("abcdefg"))
    X["kind"], X.loc[3, "u"] = list("pq") * 35, np.nan
    model = make(label_prior=label_prior, random_state=0).fit(X, y)
    whole = model.to_arviz(X, y, draws=40)
    for name, value in [("_LEAST_WORK", 500), ("USUAL_WORK", 10**6), ("_DRAWN_CELLS", 200)]:
        monkeypatch.setattr(arviz_scoring, name, value)
    grouped = model.to_arviz(X, y, draws=40)
    np.testing.assert_allclose(grouped.log_likelihood["y"], whole.log_likelihood["y"], atol=1e-9)
    assert grouped.posterior_predictive["y"].shape == (4, 2, 70)
    assert (grouped.posterior_predictive["y"] == grouped.observed_data["y"]).mean() > 0.4


def test_a_very_large_model_has_fewer_draws_and_says_so(monkeypatch):
    model = gc.QDA(random_state=0).fit(*blobs())
    monkeypatch.setattr(arviz_size, "POSTERIOR_BYTES", 8 * 14 * 30)
    with pytest.warns(UserWarning, match="14 parameters.*only 28 draws"):
        assert model.to_arviz().posterior["numeric_loc"].shape == (4, 7, 2, 2)
