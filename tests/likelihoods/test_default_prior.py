from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import genclf as gc
from experiments.coverage import on_fixed_truth
from genclf.likelihoods.default_prior import (
    independent_prior,
    own_covariance_prior,
    shared_covariance_prior,
)

MODELS = ["naive", "naive shared", "qda", "lda"]
each_model = pytest.mark.parametrize("model", MODELS)


def classes(sizes=(12, 7, 20), width=4, seed=0):
    """The rows of each class, correlated, with a mean and covariance of its own."""
    rng = np.random.default_rng(seed)
    return [
        rng.normal(size=(size, width)) @ rng.normal(size=(width, width)) + rng.normal(size=width)
        for size in sizes
    ]


def prior(model, groups, weight=1.0):
    """The model's default prior, from read-only statistics of rows that all have one weight."""
    count = weight * np.array([len(rows) for rows in groups], dtype=float)
    mean = np.array([rows.sum(0) / max(len(rows), 1) for rows in groups])
    scatter = weight * np.array([(x - m).T @ (x - m) for x, m in zip(groups, mean, strict=True)])
    function = shared_covariance_prior if model == "lda" else own_covariance_prior
    if model.startswith("naive"):
        function = partial(independent_prior, shared=model == "naive shared")
        count = np.broadcast_to(count[:, None], mean.shape)
        scatter = scatter.diagonal(axis1=1, axis2=2)
    elif model == "lda":
        scatter = scatter.sum(0)
    for statistic in (count, mean, scatter):
        statistic.flags.writeable = False
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        mean, kappa, df, scale = function(count, mean, scatter, np.zeros_like(mean))
    return mean, kappa, df, scale[None] if model == "lda" else scale


def assert_same(first, second, rtol=1e-10):
    for ours, theirs in zip(first, second, strict=True):
        assert_allclose(ours, theirs, rtol=rtol)


def variances(scale):
    return scale.diagonal(axis1=1, axis2=2) if scale.ndim == 3 else scale


@each_model
def test_follows_each_columns_unit_and_offset(model):
    unit, offset = np.array([1e-100, -1e-3, 7.0, 1e100]), np.array([0, 5.0, -300.0, 1e101])
    mean, kappa, df, scale = prior(model, classes())
    squared_unit = np.outer(unit, unit) if scale.ndim == 3 else unit**2
    moved = prior(model, [rows * unit + offset for rows in classes()])
    assert_same(moved, (mean * unit + offset, kappa, df, scale * squared_unit))


@each_model
def test_class_order_and_empty_classes_change_nothing(model):
    a, b, c = (rows + 1e3 for rows in classes())
    mean, kappa, df, scale = prior(model, [c, a[:0], a, b, a[:0]])
    if model in ("naive", "qda"):
        kappa, scale = kappa[[2, 3, 0]], scale[[2, 3, 0]]
        df = df[[2, 3, 0]] if model == "qda" else df
    assert_same((mean, kappa, df, scale), prior(model, [a, b, c]))


@each_model
@pytest.mark.parametrize("weight", [1e-6, 0.3, 1.0, 1e9])
@pytest.mark.parametrize(
    "groups",
    [
        pytest.param(classes((9,)), id="one class"),
        pytest.param(classes((1, 1, 1)), id="one row a class"),
        pytest.param(classes((2, 1)), id="one degree of freedom"),
        pytest.param(classes(width=1), id="one column"),
        pytest.param(classes((3, 3), width=60), id="wide"),
        pytest.param(classes((2,) * 1000), id="many classes"),
        pytest.param([rows[:, [0, 0, 1]] for rows in classes()], id="copied column"),
        pytest.param([np.zeros((50, 4)), *classes((3,))], id="constant class"),
        pytest.param([classes()[0]] * 2, id="identical classes"),
    ],
)
def test_is_proper_on_degenerate_data(model, groups, weight):
    mean, kappa, df, scale = prior(model, groups, weight)
    assert all(np.isfinite(part).all() for part in (mean, kappa, df, scale))
    assert np.all(kappa > 0)
    matrix = scale if scale.ndim == 3 else scale[..., None] * np.eye(len(mean))
    assert np.all(df > (len(mean) if scale.ndim == 3 else 0))
    assert_allclose(matrix, matrix.mT, rtol=1e-12)
    assert np.linalg.eigvalsh(matrix).min() > 0


@each_model
def test_distance_between_classes_adds_a_few_rows_to_a_variance_at_most(model):
    near = classes()
    far = [near[0] + [1e9, 0, 0, 0], *near[1:]]
    mean, kappa, _, scale = prior(model, far)
    nearer = [near[0] + [1e4, 0, 0, 0], *near[1:]]
    assert_allclose(variances(scale), variances(prior(model, nearer)[3]), rtol=1e-3)
    # The posterior adds kappa (class mean - prior mean)^2 to a class's scatter.
    kappa = np.reshape(kappa, (-1, 1)) if scale.ndim == 3 else kappa
    added = kappa * (np.array([rows.mean(0) for rows in far]) - mean) ** 2
    within = sum(len(rows) * rows.var(0) for rows in near) / 36
    assert (added < 5 * within).all()


@each_model
def test_rounding_error_in_a_constant_column_is_not_a_variance(model):
    exact, rounded = classes(), classes()
    for level, clean, noisy in zip((0.25, 0.5, -1.0), exact, rounded, strict=True):
        clean[:, 0] = noisy[:, 0] = level
        noisy[::2, 0] = np.nextafter(level, 1)
    mean, kappa, df, scale = prior(model, exact)
    other = prior(model, rounded)
    assert_same((mean, kappa, df, variances(scale)), (*other[:3], variances(other[3])))


@pytest.mark.parametrize("model", ["naive", "qda"])
def test_classes_borrow_strength_only_where_their_variances_agree(model):
    a, b = np.random.default_rng(1).normal(size=(2, 2000, 6)) @ (np.eye(6) + 0.1)
    assert np.min(prior(model, [a, b + 3])[2]) > 100
    assert np.max(prior(model, [a, 5 * b])[2]) < len(a) / 50


def test_scarce_rows_lean_on_their_diagonals_only_without_correlations_of_their_own():
    a, b = np.random.default_rng(3).normal(size=(2, 30, 40))
    uncorrelated = prior("qda", [a, b])[2]
    # The two classes' correlations cancel in the pooled scatter.
    a[:, 1::2] += a[:, ::2]
    b[:, 1::2] -= b[:, ::2]
    assert (uncorrelated > prior("qda", [a, b])[2] + 15).all()


def test_a_class_that_is_tighter_in_every_column_has_a_tighter_prior():
    rng = np.random.default_rng(4)
    a, b = rng.normal(size=(2, 30, 20)) @ (np.eye(20) + 0.1)
    tight, diffuse = variances(prior("qda", [a, 3 * b])[3])
    assert (diffuse > 4 * tight).all()


@pytest.mark.parametrize(
    ("spreads", "accuracy"),
    [
        pytest.param([np.ones(20), np.full(20, 2.0)], 0.9, id="one class inside the other"),
        pytest.param(np.exp(np.random.default_rng(2).normal(0, 0.5, (2, 30))), 0.85, id="mixed"),
    ],
)
def test_qda_tells_classes_apart_by_their_spreads_from_ten_rows_each(spreads, accuracy):
    rng, scores = np.random.default_rng(6), []
    y, new_y = np.arange(2).repeat(10), np.arange(2).repeat(200)
    for _ in range(20):
        X, new = (rng.normal(0, np.asarray(spreads)[labels]) for labels in (y, new_y))
        scores.append(gc.QDA().fit(X, y).score(new, new_y))
    assert np.mean(scores) > accuracy


@pytest.mark.parametrize("kind", [gc.NaiveBayes, gc.QDA])
@pytest.mark.parametrize("breadth", [30, 1e6])
def test_one_broad_class_does_not_blur_the_tight_ones(kind, breadth):
    rng, y, new_y = np.random.default_rng(7), np.arange(3).repeat(30), np.arange(3).repeat(300)
    means, spreads = np.array([[0.0], [2], [0]]), np.array([[1], [1], [breadth]])
    X, new = (rng.normal(means[each], spreads[each], (len(each), 4)) for each in (y, new_y))
    log_proba = kind().fit(X, y).predict_log_proba(new)
    assert -log_proba[np.arange(900), new_y].mean() < 0.12


@pytest.mark.parametrize("kind", [gc.LDA, gc.QDA])
def test_a_copied_column_fits_however_many_rows_there_are(kind):
    y = np.arange(2).repeat(100)
    X = np.random.default_rng(8).normal(3.0 * y[:, None], 1, (200, 2))
    weights = np.full(200, 1e12)
    copied = kind().fit(X[:, [0, 0, 1]], y, sample_weight=weights).predict_proba(X[:, [0, 0, 1]])
    assert_allclose(copied, kind().fit(X, y, sample_weight=weights).predict_proba(X), atol=0.01)


def test_the_shared_ridge_spares_near_copies():
    rng = np.random.default_rng(2)
    x, noise, other = rng.normal(size=(3, 400))
    rows = np.column_stack([x, x + 0.05 * noise, other])
    y = np.arange(2).repeat(200)
    covariance = gc.LDA(random_state=0).fit(rows, y).draws()["numeric_covariance"].mean(0).numpy()
    thin = np.array([1.0, -1.0, 0.0])
    assert thin @ covariance @ thin == pytest.approx((rows @ thin).var(), rel=0.1)


def test_a_class_without_cells_in_one_column_leaves_that_column_to_the_others():
    count = np.array([[5.0, 5.0], [8.0, 8.0], [6.0, 0.0]])
    mean = np.array([[1.0, 101.0], [2.0, 103.0], [3.0, 0.0]])
    scatter = np.array([[4.0, 3.0], [6.0, 9.0], [5.0, 0.0]])
    centre, _, df, scale = independent_prior(count, mean, scatter, 0 * count, shared=False)
    assert centre[1] == pytest.approx(np.average([101, 103], weights=[5 / 6, 8 / 9]))
    assert scale[2, 1] / df == pytest.approx((3 + 9) / (4 + 7))


@pytest.mark.parametrize(("rows_per_feature", "least"), [(10, 0.85), (3, 0.8)])
@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("NaiveBayes", "spreads differ by column"),
        ("LDA", "neighbours 0.9"),
        ("LDA", "two factors"),
        ("QDA", "independent"),
        ("QDA", "one class twice as wide"),
        ("QDA", "opposite correlations"),
    ],
)
def test_intervals_cover_a_fixed_truth(name, truth, rows_per_feature, least):
    found = on_fixed_truth(name, truth, 12, rows_per_feature, n_fits=60)
    assert found.filter(["means", "variances", "correlations"]).mean().min() > least


@pytest.mark.parametrize(("n_rows", "width"), [(30, 100), (60, 20), (400, 10)])
def test_lda_simulates_rows_with_the_datas_variance(n_rows, width):
    rng, y = np.random.default_rng(9), np.arange(n_rows) % 3
    X = rng.normal(size=(n_rows, width)) * np.geomspace(0.1, 10, width)
    X[:, : width // 2] += X[:, :1] * 5 + y[:, None]
    simulated, _ = gc.LDA(random_state=0).fit(X, y).sample(20_000)
    assert np.mean(simulated.var(0) / X.var(0, ddof=1)) == pytest.approx(1, abs=0.15)
