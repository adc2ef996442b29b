"""ISL's simulated scenarios, and the tables of ISL and ESL.

The book gives each scenario in words only, so every parameter here is ours.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.neighbors import KNeighborsClassifier

import genclf as gc
from experiments import isl_tables
from experiments.datasets import available
from experiments.running import in_parallel, panels, save, show

Sample = tuple[np.ndarray, np.ndarray]
TEST_ROWS = 1000


def correlation(r: float) -> np.ndarray:
    return np.array([[1, r], [r, 1]])


def two_clouds(
    first: np.ndarray,
    second: np.ndarray,
    shift: float,
    n: int,
    rng: np.random.Generator,
    df: int = 0,
) -> Sample:
    """Equal classes with these covariances; t-distributed if `df` is given, else normal."""
    X = np.vstack([rng.multivariate_normal([0, 0], each, n // 2) for each in (first, second)])
    if df:
        X /= np.sqrt(rng.chisquare(df, (n, 1)) / df)
    y = np.repeat([0, 1], n // 2)
    return X + shift * y[:, None], y


def from_logit(logit: Callable, n: int, rng: np.random.Generator) -> Sample:
    X = rng.standard_normal((n, 2))
    return X, rng.binomial(1, expit(logit(*X.T)))


NONE, NEGATIVE, POSITIVE = map(correlation, (0, -0.5, 0.5))
# Training rows, the sampler, and the book's finding. 1 to 6 are the first edition's; the second
# edition drops 5, and its last is our 7.
SCENARIOS = {
    "1 uncorrelated": (40, partial(two_clouds, NONE, NONE, 0.8), "LDA, logistic good; KNN poor"),
    "2 correlated": (40, partial(two_clouds, NEGATIVE, NEGATIVE, 0.8), "as 1; naive Bayes poor"),
    "3 heavy tails": (
        100,
        partial(two_clouds, NEGATIVE, NEGATIVE, 0.8, df=2),
        "logistic, then LDA; QDA, naive Bayes poor",
    ),
    "4 opposite correlations": (
        100,
        partial(two_clouds, POSITIVE, NEGATIVE, 0.4),
        "QDA best; naive Bayes poor",
    ),
    "5 quadratic logit": (
        100,
        partial(from_logit, lambda a, b: a**2 - b**2 + 2 * a * b),
        "QDA, then KNN-CV; linear poor",
    ),
    "6 wavy logit": (
        100,
        partial(from_logit, lambda a, b: 3 * np.sin(3 * a) + b),
        "KNN-CV best; KNN-1 worst",
    ),
    "7 unequal variances": (
        12,
        partial(two_clouds, np.diag([1, 9]), np.diag([9, 1]), 0.8),
        "naive Bayes, then QDA",
    ),
}


def best_k(X: np.ndarray, y: np.ndarray) -> int:
    """The odd number of neighbours, up to half the rows, with the least leave-one-out error."""
    ks = np.arange(1, len(y) // 2 + 1, 2)
    neighbours = KNeighborsClassifier(ks[-1]).fit(X, y).kneighbors(return_distance=False)
    votes = y[neighbours].cumsum(axis=1)[:, ks - 1] > ks / 2
    return int(ks[(votes != y[:, None]).sum(axis=0).argmin()])


def scenario_errors(name: str, repeats: int) -> pd.DataFrame:
    n, sample, _ = SCENARIOS[name]
    rng, records = np.random.default_rng(list(SCENARIOS).index(name)), []
    for _ in range(repeats):
        train, test = sample(n, rng), sample(TEST_ROWS, rng)
        models = {
            "KNN-1": KNeighborsClassifier(1),
            "KNN-CV": KNeighborsClassifier(best_k(*train)),
            "LDA": gc.LDA(inference="mle"),
            "logistic": gc.LogisticRegression(alpha=0),
            "QDA": gc.QDA(inference="mle"),
            "naive Bayes": gc.NaiveBayes(inference="mle"),
        }
        records.append({key: 1 - model.fit(*train).score(*test) for key, model in models.items()})
    return pd.DataFrame(records).assign(scenario=name)


def scenarios(repeats: int) -> None:
    errors = in_parallel(scenario_errors, [(name, repeats) for name in SCENARIOS])
    errors = errors.set_index("scenario")
    findings = [finding for *_, finding in SCENARIOS.values()]
    medians = errors.groupby("scenario").median().assign(book=findings)
    show(f"Median test error over {repeats} training sets; the parameters are ours", medians)
    figure, axes = panels(2, 4)
    for ax, name in zip(axes, SCENARIOS, strict=False):
        boxes = ax.boxplot(
            errors.loc[name],
            patch_artist=True,
            medianprops={"color": "black"},
            flierprops={"markersize": 3},
        )
        for index, box in enumerate(boxes["boxes"]):
            box.set_facecolor((f"C{index}", 0.6))
        ax.set_title(name)
        ax.set_xticks(
            ax.get_xticks(), errors.columns, rotation=35, ha="right", rotation_mode="anchor"
        )
    axes[-1].remove()
    figure.supylabel("test error")
    save(figure, "isl_scenarios")


def main(quick: bool = False) -> None:
    scenarios(repeats=20 if quick else 100)
    names = ["default", "smarket", "vowel_train", "vowel_test"]
    data = {name: (X, y) for name, X, y in available(names)}
    for name, table in (("default", isl_tables.default), ("smarket", isl_tables.smarket)):
        if name in data:
            show(f"ISL's {name.title()}: TN / FN / FP / TP", table(*data[name]))
    if "vowel_train" in data and "vowel_test" in data:
        table = isl_tables.vowel(data["vowel_train"], data["vowel_test"])
        show("ESL's vowels: training and test error", table)
