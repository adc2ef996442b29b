"""Error and log loss against the number of training rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit

from genclf.analysis.folds import Split, Task, splits_of
from genclf.analysis.scores import known_mean
from genclf.analysis.trials import Trials, named_models, uses_unlabeled
from genclf.runtime.arguments import check_count, seed_from
from genclf.runtime.progress import progress_bar

MAX_TEST_ROWS = 20_000


def learning_curve(
    models: Any,
    X: Any,
    y: Any,
    sizes: Any = None,
    repeats: int = 10,
    *,
    cv: Any = None,
    groups: Any = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Train all models on the same growing samples, and test them on the rows left over.

    A sample has a row of every class, and otherwise follows the class frequencies.

    Args:
        models: As in `compare`, as are `X`, `y` and `random_state`.
        X: The rows.
        y: Their labels.
        sizes: Numbers of labelled training rows, or fractions under 1 of those available. None
            takes up to eight, on a log scale.
        repeats: How many samples of each size.
        cv: Splits as in `compare`, which then replace `repeats`. Samples come from a split's
            training rows, and are tested on its test rows.
        groups: Each row's group. Without `cv`, a repeat holds out a fifth of the groups.
        random_state: Seeds the samples.

    Returns:
        A row for each `model`, `size` and `repeat`, with `error`, `log_loss` and `note`. A fit
        that fails has NaN scores and its message in `note`.
    """
    models = named_models(models)
    check_count("repeats", repeats)
    task = Task.of(X, y, groups, unlabeled=any(map(uses_unlabeled, models.values())))
    seed = random_state if isinstance(random_state, int) else seed_from(random_state)
    if cv is None and groups is not None:
        cv = GroupShuffleSplit(repeats, test_size=0.2, random_state=seed)
    pools: list[tuple[np.ndarray, np.ndarray | None]] = [(np.arange(len(task)), None)] * repeats
    if cv is not None:
        pools = list(splits_of(task, cv, seed))
    available = min(len(task.labelled(pool)) for pool, _ in pools)
    sizes = _checked_sizes(sizes, available, len(task.classes), held_out=cv is not None)

    trials, rng, records = Trials(task, seed), np.random.default_rng(seed), []
    trials.note_unlearnable((pool, pool[:0] if test is None else test) for pool, test in pools)
    with progress_bar("Learning curves", len(pools) * len(sizes) * len(models)) as advance:
        for repeat, (pool, test) in enumerate(pools):
            for size, split in zip(sizes, _growing(task, pool, test, sizes, rng), strict=True):
                for name, model in models.items():
                    trial, scores = trials.run(name, model, split), [np.nan, np.nan]
                    if made := trial.predictions:
                        scores = [known_mean(made.mistakes), known_mean(made.log_losses)]
                    records.append((name, size, repeat, *scores, trial.failure))
                    advance()
    trials.warn(stacklevel=2)
    order = {name: place for place, name in enumerate(models)}
    records.sort(key=lambda record: (order[record[0]], record[1]))
    return pd.DataFrame(records, columns=["model", "size", "repeat", "error", "log_loss", "note"])


def _checked_sizes(sizes: Any, available: int, n_classes: int, held_out: bool) -> list[int]:
    most = available if held_out else available - 1
    if sizes is None:
        largest = max(most if held_out else int(0.8 * available), n_classes)
        sizes = np.geomspace(min(3 * n_classes, largest), largest, 8).round()
    given = np.atleast_1d(sizes)
    if given.dtype.kind not in "iuf" or given.ndim != 1 or not len(given):
        raise ValueError(f"sizes must be a list of row counts or fractions, not {sizes!r}.")
    rows = np.where(given < 1, (given * available).round(), given)
    if (bad := ~((n_classes <= rows) & (rows <= most) & (rows == rows.round()))).any():
        raise ValueError(
            f"Size {given[bad][0]:g} is not possible. Each must come to a whole number of rows "
            f"from {n_classes}, one a class, to {most:,}, which leaves rows to test on."
        )
    return np.unique(rows).astype(int).tolist()


def _growing(
    task: Task,
    pool: np.ndarray,
    test: np.ndarray | None,
    sizes: list[int],
    rng: np.random.Generator,
) -> Iterator[Split]:
    """Nested samples of the pool, each with its unlabeled rows."""
    rows, unlabeled = rng.permutation(task.labelled(pool)), pool[task.codes[pool] < 0]
    codes = task.codes[rows]
    rank = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    share = (rank + rng.random(len(rows))) / np.bincount(codes)[codes]
    rows = rows[np.where(rank == 0, -1, share).argsort()]
    for size in sizes:
        train = np.sort(np.concatenate([rows[:size], unlabeled]))
        yield train, rows[size:][-MAX_TEST_ROWS:] if test is None else test
