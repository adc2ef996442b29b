"""The lecture's worked examples, and its claims put to data."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from sklearn.datasets import make_moons

import genclf as gc
from experiments.datasets import available, load
from experiments.running import in_parallel, legend_below, panels, save, show


def counted(counts: dict[str, list[int]]) -> gc.NaiveBayes:
    """The lecture's training by counting, from each class's count of each level of one feature."""
    X = [[level] for each in counts.values() for level in range(len(each))]
    y = [label for label, each in counts.items() for _ in each]
    model = gc.NaiveBayes(gc.Categorical(), inference="mle")
    return model.fit(X, y, sample_weight=np.concatenate(list(counts.values())))


def worked_numbers() -> pd.DataFrame:
    # Of 80 people, 8 have a headache (level 1) and 2 have flu; 1 has both.
    flu = counted({"flu": [1, 1], "well": [71, 7]})
    credit = counted({"bad": [42, 338, 3], "good": [15, 287, 5]})
    prior, likelihood = np.exp(credit.explain([[0]]).sel({"class": "bad"}).values[0])
    rows = {
        "p(flu | headache)": (1 / 8, flu.predict_proba([[1]])[0, 0]),
        "p(bad)": (383 / 690, prior),
        "p(x = 0 | bad)": (42 / 383, likelihood),
        "p(bad | x = 0)": (42 / 57, credit.predict_proba([[0]])[0, 0]),
    }
    return pd.DataFrame(rows, index=["lecture", "ours"]).T


def rare_combination() -> pd.DataFrame:
    """Class a follows the lecture's joint table, but its one expected row of 010 never came."""
    combinations = np.array(list(product([False, True], repeat=3)))
    counts = [51, 5, 0, 10, 4, 15, 5, 10] + [50] * 8
    X = np.tile(combinations, (2, 1)).repeat(counts, axis=0)
    y, unseen = np.repeat(["a", "b"], [100, 400]), combinations[[2]]
    rows = {"truth": (0.01, 100 * 0.01 / (100 * 0.01 + 400 / 8))}
    for inference in ("mle", "map", "exact"):
        model = gc.NaiveBayes(gc.JointCategorical(2.0), inference=inference).fit(X, y)
        evidence = float(model.explain(unseen)[0, 1, 0])
        rows[inference] = (np.exp(evidence), model.predict_proba(unseen)[0, 0])
    return pd.DataFrame(rows, index=["p(010 | a)", "p(a | 010)"]).T


def tables_on_pixels(ink: np.ndarray, odd: np.ndarray, width: int, repeats: int) -> pd.DataFrame:
    """Both tables on `width` random pixels and 500 random rows, tested on the other rows."""
    rng, records = np.random.default_rng(width), []
    models = {"joint": gc.JointBayes(), "naive": gc.NaiveBayes(gc.Categorical())}
    for _ in range(repeats):
        X = ink[:, rng.choice(ink.shape[1], width, replace=False)]
        train, test = np.split(rng.permutation(len(X)), [500])
        for name, model in models.items():
            error = 1 - model.fit(X[train], odd[train]).score(X[test], odd[test])
            tables = [draw for site, draw in model.draws(1).items() if "label" not in site]
            records.append((width, name, sum(table.numel() for table in tables) // 2, error))
    return pd.DataFrame(records, columns=["features", "model", "entries a class", "error"])


def joint_against_naive(repeats: int) -> None:
    X, y = load("digits")
    ink = X.to_numpy() > 8
    ink = ink[:, abs(ink.mean(axis=0) - 0.5) < 0.3]
    odd = y.astype(int).to_numpy() % 2
    jobs = [(ink, odd, width, repeats) for width in range(2, 17, 2)]
    groups = in_parallel(tables_on_pixels, jobs).groupby(["features", "model"])
    table = groups.agg(
        entries=("entries a class", "max"), error=("error", "mean"), se=("error", "sem")
    ).unstack()
    show("Odd or even digit from binary pixels (the lecture counts 2^M and 2M entries)", table)
    figure, (entries, errors) = panels(1, 2)
    for name, label in (("joint", "joint table"), ("naive", "naive Bayes")):
        entries.semilogy(table["entries", name], "o-", label=label)
        errors.errorbar(table.index, table["error", name], table["se", name], fmt="o-")
    entries.set(xlabel="binary features", ylabel="table entries a class")
    errors.set(xlabel="binary features", ylabel="test error, 500 training rows")
    legend_below(figure)
    save(figure, "joint_against_naive")


def spam_filter() -> None:
    for _, X, y in available(["sms_spam"]):
        first = ~X["text"].duplicated()  # or a test message could also be a training one
        X, y = X[first], y[first]
        models = {
            name: gc.NaiveBayes(gc.Text(presence=presence))
            for name, presence in (("word presence", True), ("word counts", False))
        }
        scores = gc.compare(models, X, y)[["error", "error_se", "log_loss", "log_loss_se"]]
        show(f"Spam in {len(y):,} messages, {np.mean(y == 'spam'):.1%} of them spam", scores, 4)
        message = pd.DataFrame({"text": ["Claim your free prize now, see you at home"]})
        evidence = models["word counts"].fit(X, y).explain(message)[0].to_pandas()
        odds = (evidence["spam"] - evidence["ham"]).rename("log odds of spam")
        show(repr(message["text"][0]), odds[odds != 0].sort_values().to_frame(), 1)


def boundaries() -> None:
    rng, y = np.random.default_rng(0), np.arange(5200) % 2
    crossed = rng.multivariate_normal([0, 0], [[1, 0.85], [0.85, 1]], len(y))
    crossed[y == 1] = crossed[y == 1] * [1, -1] + [1, 0]
    samples = {
        "correlated normals": (crossed, y),
        "moons": make_moons(5200, noise=0.2, random_state=0),
    }
    models = {"naive Bayes": gc.NaiveBayes(), "QDA": gc.QDA(), "MLP": gc.MLPClassifier()}
    figure, axes = panels(len(samples), len(models))
    errors = pd.DataFrame(np.nan, list(samples), list(models))
    for ax, (sample, name) in zip(axes, product(samples, models), strict=True):
        X, y = samples[sample]
        model = models[name].fit(X[:200], y[:200])
        errors.loc[sample, name] = 1 - model.score(X[200:], y[200:])
        grid = np.meshgrid(*np.linspace(X.min(axis=0), X.max(axis=0), 200).T)
        proba = model.predict_proba(np.reshape(grid, (2, -1)).T)[:, 1].reshape(200, 200)
        ax.contourf(*grid, proba, np.linspace(0, 1, 11), cmap="RdBu", alpha=0.35)
        ax.contour(*grid, proba, [0.5], colors="black", linewidths=1)
        ax.scatter(*X[:200].T, c=y[:200], s=7, cmap=ListedColormap(["firebrick", "navy"]))
        ax.set(title=f"{name}, {sample}", xticks=[], yticks=[])
    show("Test error of diagonal and full covariance and the MLP, 200 training rows", errors)
    save(figure, "boundaries")


def main(quick: bool = False) -> None:
    show("Flu and headache, and the credit table", worked_numbers(), 6)
    show("A combination never seen in class a, in 500 rows", rare_combination(), 4)
    joint_against_naive(repeats=5 if quick else 50)
    spam_filter()
    boundaries()
