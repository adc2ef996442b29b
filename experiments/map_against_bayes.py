"""The posterior mode against the full posterior, under one prior, as the training set grows."""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedShuffleSplit

import genclf as gc
from experiments.datasets import available
from experiments.running import in_parallel, legend_below, panels, save, show

TABLES = ["crabs", "ionosphere", "penguins", "pima", "sonar", "vowel_train", "wdbc", "wine"]
ROWS_A_CLASS = [3, 5, 10, 20, 40]
SCORES = {"log_loss": "log loss", "error": "error", "calibration_error": "calibration error"}
KINDS = {"NaiveBayes": gc.NaiveBayes, "LDA": gc.LDA, "QDA": gc.QDA}
INFERENCES = {"MAP": "map", "Bayes": "exact"}


def scores(name: str, X: pd.DataFrame, y: pd.Series, size: int, repeats: int) -> pd.DataFrame:
    """Each model's scores on the rows outside stratified samples of `size` rows a class."""
    models = {
        (kind, label): KINDS[kind](inference=inference)
        for kind in KINDS
        for label, inference in INFERENCES.items()
    }
    splitter = StratifiedShuffleSplit(repeats, train_size=size * y.nunique(), random_state=size)
    parts = []
    for repeat, split in enumerate(splitter.split(X, y)):
        table = gc.compare(models, X, y, cv=[split])
        if (failed := table["error"].isna()).any():
            raise RuntimeError(f"On {name}: {table['note'][failed].iloc[0]}")
        table.index = pd.MultiIndex.from_tuples(table.index, names=["model", "inference"])
        parts.append(table[list(SCORES)].reset_index().assign(table=name, size=size, repeat=repeat))
    return pd.concat(parts)


def summarise(results: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Means over tables and repeats; and Bayes minus MAP, with its error over the repeats."""
    paired = results.pivot(index=["model", "size", "table", "repeat"], columns="inference")
    gaps = paired.xs("Bayes", axis=1, level=1) - paired.xs("MAP", axis=1, level=1)
    by_repeat = gaps.groupby(["model", "size", "repeat"]).mean().groupby(["model", "size"])
    wins = gaps["log_loss"].groupby(["model", "size", "table"]).mean() < 0
    differences = by_repeat.agg(["mean", "sem"])
    differences["log_loss", "tables won"] = wins.groupby(["model", "size"]).sum()
    means = paired.groupby(["model", "size"]).mean()
    return means.loc[list(KINDS)], differences.loc[list(KINDS), list(SCORES)]


def plot(means: pd.DataFrame) -> None:
    figure, axes = panels(len(SCORES), len(KINDS), sharex=True, sharey="row")
    rows = np.reshape(axes, (len(SCORES), -1))
    for row, (score, title) in zip(rows, SCORES.items(), strict=True):
        row[0].set_ylabel(title)
        for ax, kind in zip(row, KINDS, strict=True):
            for inference, style in zip(INFERENCES, ("s--", "o-"), strict=True):
                ax.semilogx(means.loc[kind, (score, inference)], style, label=inference)
            ax.set_xticks(ROWS_A_CLASS, map(str, ROWS_A_CLASS))
            ax.minorticks_off()
        row[0].set_ylim(bottom=0)
    for top, bottom, kind in zip(axes, axes[-len(KINDS) :], KINDS, strict=False):
        top.set_title(kind)
        bottom.set_xlabel("training rows a class")
    legend_below(figure)
    save(figure, "map_against_bayes")


def main(quick: bool = False) -> None:
    repeats = 3 if quick else 30
    # With missing cells, a full covariance has no exact posterior.
    tables = [(name, X.dropna(), y[X.dropna().index]) for name, X, y in available(TABLES)]
    jobs = [(*table, size, repeats) for table in tables for size in ROWS_A_CLASS]
    means, differences = summarise(in_parallel(scores, jobs))
    show(f"Means over {len(tables)} tables and {repeats} splits, by training rows a class", means)
    show("Bayes minus MAP", differences, 4)
    plot(means)
