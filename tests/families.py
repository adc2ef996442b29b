"""Every conjugate family with data that suit it. A new family is one more line in FAMILIES."""

import numpy as np
import pandas as pd

import genclf as gc


def measurements(rng, y):
    mixing = np.array([[1.0, 0.6, 0.0], [0.0, 20.0, 0.3], [0.0, 0.0, 0.5]])
    return (rng.normal(size=(len(y), 3)) * (1 + 0.3 * y[:, None]) + y[:, None]) @ mixing + 5


def positives(rng, y):
    return np.exp(measurements(rng, y) / [1, 20, 1] - 3)


def flags(rng, y):
    return (rng.random((len(y), 3)) < 0.25 + 0.2 * y[:, None]).astype(float)


def categories(rng, y):
    return np.column_stack([rng.binomial(n, 0.25 + 0.2 * y) for n in (1, 2, 2)]).astype(float)


def counts(rng, y):
    return rng.poisson(np.array([[1, 2, 4], [3, 2, 1], [2, 5, 2]])[y]).astype(float)


def rare_flags(rng, y):
    """Beside the usual ones, a flag that one class seldom has and one that no class has."""
    return np.column_stack([flags(rng, y), rng.random(len(y)) < np.where(y, 0.3, 0.005), 0 * y])


def rare_counts(rng, y):
    return np.column_stack([counts(rng, y), rng.poisson(np.where(y, 0.4, 0.005)), 0 * y])


def sentences(rng, y):
    words = np.array(["red ", "green ", "blue "])
    return pd.DataFrame(
        {"text": ["".join(words.repeat(row)) for row in counts(rng, y).astype(int) // 2]}
    )


STATED = gc.GaussianPrior(mean=[5, 20, 5], kappa=0.5, df=6, scale=[4, 900, 2])

FAMILIES = {
    "normal": (gc.Normal(), measurements),
    "normal shared": (gc.Normal(shared=True), measurements),
    "normal stated": (gc.Normal(STATED), measurements),
    "normal flat shared": (gc.Normal("flat", shared=True), measurements),
    "full": (gc.MultivariateNormal(), measurements),
    "full shared": (gc.MultivariateNormal(shared=True), measurements),
    "full flat": (gc.MultivariateNormal("flat"), measurements),
    "full stated shared": (gc.MultivariateNormal(STATED, shared=True), measurements),
    "log normal": (gc.LogNormal(), positives),
    "bernoulli": (gc.Bernoulli(), flags),
    "bernoulli stated": (gc.Bernoulli(2.0), flags),
    "bernoulli rare": (gc.Bernoulli(), rare_flags),
    "categorical": (gc.Categorical(), categories),
    "categorical stated": (gc.Categorical(2.0), categories),
    "joint": (gc.JointCategorical(), categories),
    "joint stated": (gc.JointCategorical(2.0), categories),
    "multinomial": (gc.Multinomial(), counts),
    "multinomial stated": (gc.Multinomial(1.5), counts),
    "multinomial rare": (gc.Multinomial(), rare_counts),
    "poisson": (gc.Poisson(), counts),
    "poisson rare": (gc.Poisson(), rare_counts),
    "poisson stated": (gc.Poisson(gc.GammaPrior(3, 1)), counts),
    "text": (gc.Text(), sentences),
    "text presence": (gc.Text(presence=True), sentences),
}


def dataset(family, per_class=12, seed=0, missing=0.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(3), per_class))
    X = FAMILIES[family][1](rng, y)
    gone = rng.random(X.shape) < missing
    return (X.mask(gone) if isinstance(X, pd.DataFrame) else np.where(gone, np.nan, X)), y


def classifier(family, inference="auto", **settings):
    return gc.NaiveBayes(FAMILIES[family][0], inference=inference, random_state=0, **settings)


def rows(X, which):
    return X.iloc[which] if isinstance(X, pd.DataFrame) else X[which]
