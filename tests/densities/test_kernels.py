"""The tiled kernels against SciPy, at shapes that need several tiles."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from genclf.densities.averager import Averager
from genclf.densities.counts import DirichletMultinomials
from genclf.densities.diagonal import DiagonalNormal, DiagonalStudentT
from genclf.densities.draw_average import DrawAverage
from genclf.densities.elliptical import FullNormal


@pytest.mark.parametrize(("n_classes", "width"), [(2, 300), (300, 9)])
@pytest.mark.parametrize("same_df", [True, False])
def test_student_t(n_classes, width, same_df):
    rng = np.random.default_rng(0)
    loc, scale = rng.normal(100, 1, (n_classes, width)), rng.uniform(0.5, 2, (n_classes, width))
    df = rng.uniform(2, 50, (n_classes, 1 if same_df else width))
    x = rng.normal(100, 3, (300, width))
    x[0], x[1, 2] = 1e9, np.nan  # the first row's product overflows
    expected = np.nansum(stats.t.logpdf(x[:, None], df, loc, scale), axis=2)
    np.testing.assert_allclose(
        DiagonalStudentT(loc, scale**2, df).log_prob(x), expected, rtol=1e-11
    )


@pytest.mark.parametrize(("n_classes", "n_matrices", "width"), [(40, 40, 37), (3, 1, 300)])
def test_full_normal(n_classes, n_matrices, width):
    rng = np.random.default_rng(0)
    covariances = (
        stats.wishart(2 * width, np.eye(width)).rvs(n_matrices, rng).reshape(-1, width, width)
    )
    loc, x = rng.normal(1e4, 9, (n_classes, width)), rng.normal(1e4, 9, (600, width))
    x[0, ::3], x[1, 1] = np.nan, np.nan
    found = FullNormal(loc, np.linalg.cholesky(covariances)).log_prob(x)
    for label in (0, n_classes - 1):
        for rows in (slice(0, 1), slice(1, 2), slice(2, None)):
            seen = ~np.isnan(x[rows][0])
            normal = stats.multivariate_normal(
                loc[label, seen], covariances[label % n_matrices][seen][:, seen]
            )
            np.testing.assert_allclose(
                found[rows, label], normal.logpdf(x[rows][:, seen]), rtol=1e-10
            )


def test_large_counts():
    rng = np.random.default_rng(0)
    concentration, counts = rng.uniform(0.5, 9, (3, 5)), rng.geometric(0.02, (50, 5)) - 1.0
    expected = stats.dirichlet_multinomial.logpmf(
        counts[:, None], concentration, counts.sum(1)[:, None]
    )
    np.testing.assert_allclose(DirichletMultinomials(concentration).log_prob(counts), expected)


def test_draws_averaged_by_feature():
    rng = np.random.default_rng(0)
    loc, scale, x = (
        rng.normal(size=(200, 3, 4)),
        rng.uniform(0.5, 2, (200, 3, 4)),
        rng.normal(size=(700, 4)),
    )
    x[0, 0], x[1, 1] = 500, np.nan  # the first underflows
    expected = np.nan_to_num(
        logsumexp(stats.norm.logpdf(x[:, None, None], loc, scale), axis=1, b=1 / 200)
    )
    kernel = DiagonalNormal(loc.reshape(-1, 4), scale.reshape(-1, 4) ** 2)
    average = DrawAverage(lambda: kernel, Averager(200, np.arange(4)), 3)
    np.testing.assert_allclose(average.terms(x), expected, rtol=1e-10)
