"""Ng and Jordan (2001), figure 1: naive Bayes against logistic regression as the data grow."""

import pandas as pd

from experiments.datasets import available, reference_folder
from experiments.ng_jordan_protocol import SIZES, Task, added_errors, papers_block
from experiments.running import OUTPUT, in_parallel, legend_below, panels, save, show

PAPERS = {"naive_bayes": "naive Bayes", "logistic": "logistic regression"}
ADDED = {"bayesian": "Bayesian naive Bayes", "regularised": "regularised logistic", "mlp": "MLP"}
COLOURS = dict(zip(PAPERS | ADDED, ["C0", "C1", "navy", "firebrick", "C2"], strict=True))
STAGES = ["small", "middle", "last"]
TARGET_GAP = 0.02


def stages(name: str) -> dict[int, str]:
    """The third, the middle and the last of a panel's sizes."""
    sizes = SIZES[name]
    return dict(zip((sizes[2], sizes[len(sizes) // 2], sizes[-1]), STAGES, strict=True))


def published() -> pd.DataFrame | None:
    """The paper's points by task and m, if they are at hand."""
    path = reference_folder() / "reference" / "ng_jordan_figure1.csv"
    if not path.exists():
        print(f"Skipped the comparison with Ng and Jordan's points: {path} does not exist")
        return None
    return pd.read_csv(path).rename(columns={"dataset": "task"}).set_index(["task", "m"])


def overtakes(curves: pd.DataFrame) -> pd.Series:
    """For each task, the m from which logistic regression stays ahead."""
    behind = curves["logistic"] >= curves["naive_bayes"]
    stays_ahead = ~behind[::-1].groupby("task").cummax()
    first = stays_ahead[stays_ahead].reset_index().groupby("task")["m"].min()
    return first.astype(str).reindex(curves.index.unique("task"), fill_value="never")


def beside_the_paper(ours: pd.DataFrame, paper: pd.DataFrame | None) -> None:
    sources = {"ours": ours} if paper is None else {"paper": paper.loc[ours.index], "ours": ours}
    parts = {
        (method, source): curves[method].groupby("task").last()
        for method in PAPERS
        for source, curves in sources.items()
    }
    parts |= {("overtakes at", source): overtakes(curves) for source, curves in sources.items()}
    if paper is not None:
        gaps = (ours - sources["paper"]).abs()
        parts |= {("mean gap", method): gaps[method].groupby("task").mean() for method in PAPERS}
    show("Error at the last m", pd.DataFrame(parts).loc[ours.index.unique("task")])
    if paper is not None:
        met = (gaps.mean() < TARGET_GAP).map({True: "yes", False: "NO"})
        table = pd.DataFrame({"gap": gaps.mean(), "target": TARGET_GAP, "met": met})
        show(f"Mean absolute gap to the paper's {len(gaps)} points", table, 4)


def with_added_methods(means: pd.DataFrame, errors: pd.DataFrame) -> None:
    means = means.dropna()
    stage = pd.Categorical([stages(name)[m] for name, m in means.index], STAGES)
    show("Error with the added methods", means)
    groups = means.groupby(stage)
    show("Mean error over the tasks", groups.mean())
    noise = (errors.loc[means.index] ** 2).groupby(stage).sum() ** 0.5
    show("Its standard error", noise / groups.count(), 4)
    pairs = [
        ("naive_bayes", "logistic"),
        ("naive_bayes", "regularised"),
        ("bayesian", "regularised"),
        ("bayesian", "mlp"),
    ]
    wins = pd.DataFrame({f"{a} < {b}": means[a] < means[b] for a, b in pairs})
    show(f"Tasks won, of {len(means) // len(STAGES)}", wins.groupby(stage).sum())


def plot(means: pd.DataFrame, errors: pd.DataFrame, paper: pd.DataFrame | None) -> None:
    figure, axes = panels(4, 4)
    names = means.index.unique("task")
    for ax, name in zip(axes, names, strict=False):
        for method, label in PAPERS.items():
            ax.plot(means.loc[name, method], color=COLOURS[method], label=label)
            if paper is not None:
                ax.plot(paper.loc[name, method], ":", color=COLOURS[method], label="the paper's")
        for (method, label), marker in zip(ADDED.items(), "os^", strict=True):
            points, bars = (table.loc[name, method].dropna() for table in (means, errors))
            style = {"fmt": marker, "color": COLOURS[method], "markersize": 4, "label": label}
            ax.errorbar(points.index, points, bars, **style)
        ax.set_title(name)
    for ax in axes[len(names) :]:
        ax.remove()
    figure.supylabel("test error against training rows")
    legend_below(figure)
    save(figure, "ng_jordan" if paper is None else "ng_jordan_beside_the_paper")


def report(results: pd.DataFrame) -> None:
    """From a row for each split, with its task, its m and some methods' errors."""
    groups = results.groupby(["task", "m"], sort=False)[[*PAPERS, *ADDED]]
    means, errors, paper = groups.mean(), groups.sem(), published()
    counts = pd.DataFrame({"splits": groups.count().max(), "largest standard error": errors.max()})
    show("At each point", counts)
    beside_the_paper(means[list(PAPERS)], paper)
    with_added_methods(means, errors)
    plot(means, errors, None)
    if paper is not None:
        plot(means, errors, paper)
    means.join(errors.add_suffix("_se")).to_csv(OUTPUT / "ng_jordan.csv")


def main(quick: bool = False) -> None:
    tasks = [Task.of(*table) for table in available(SIZES)]
    if not tasks:
        return
    blocks, count, added, mlp = (1, 30, 20, 2) if quick else (10, 100, 100, 20)
    papers_jobs = [(task, block, count) for task in tasks for block in range(blocks)]
    added_jobs = [(task, m, added, mlp) for task in tasks for m in stages(task.name)]
    report(
        pd.concat([in_parallel(papers_block, papers_jobs), in_parallel(added_errors, added_jobs)])
    )
