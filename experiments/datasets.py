"""The experiments' tables, by name.

A table comes from GENCLF_REFERENCE_DIR/data (default ../shared/data) where its file exists, else
from the copies bundled with genclf and scikit-learn, else from OpenML. Column and class names may
differ between sources, so choose columns by type unless the table exists only as a file.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
from sklearn import datasets

import genclf as gc

BUNDLED = {
    "digits": datasets.load_digits,
    "iris": datasets.load_iris,
    "wdbc": datasets.load_breast_cancer,
    "wine": datasets.load_wine,
}
ADULT = {"name": "adult", "version": 2}
OPENML = {
    "adult_continuous": ADULT,
    "adult_discrete": ADULT,
    "adult_mixed": ADULT,
    "breast_cancer": {"data_id": 13},
    "ionosphere": {"data_id": 59},
    # The selector is no diagnosis, but it is the label that Ng and Jordan used.
    "liver": {"data_id": 8, "target_column": "selector"},
    "lymphography": {"data_id": 10},
    "mushroom": {"data_id": 24},
    "optdigits_01": {"data_id": 28},
    "optdigits_23": {"data_id": 28},
    "pima": {"data_id": 37},
    "promoters": {"data_id": 164},
    "sick": {"data_id": 38},
    "sonar": {"data_id": 40},
    "voting": {"data_id": 56},
}
# Smarket's label is the sign of Today.
LEAKS = {"smarket": ["Today"]}


class Unavailable(LookupError):
    """A table that is not on disk and cannot be downloaded."""


def reference_folder() -> Path:
    default = Path(__file__).resolve().parents[2] / "shared"
    return Path(os.environ.get("GENCLF_REFERENCE_DIR", default))


def load(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The features and the string labels of one table; a missing cell is NaN."""
    path = reference_folder() / "data" / f"{name}.csv"
    if path.exists():
        # Only an empty cell is missing: "None" or "NA" may be a category or a message.
        X = pd.read_csv(path, keep_default_na=False, na_values=[""])
        y = X.pop("label")
    elif name == "penguins":
        X, y = gc.load_penguins()
    elif name in BUNDLED:
        bunch = BUNDLED[name](as_frame=True)
        X, y = bunch.data, bunch.target.map(dict(enumerate(bunch.target_names)))
    elif name in OPENML:
        X, y = _download(name)
    else:
        raise Unavailable(f"{path} does not exist, and no OpenML copy is known")
    X = X.drop(columns=LEAKS.get(name, []))
    return X.reset_index(drop=True), y.astype(str).rename("label").reset_index(drop=True)


def available(names: Iterable[str]) -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    """Yield (name, X, y) for each table that can be had, and print the name of each other."""
    for name in names:
        try:
            X, y = load(name)
        except Unavailable as reason:
            print(f"Skipped {name}: {reason}")
        else:
            yield name, X, y


def _download(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """OpenML's copy, cut to the rows and columns of the table with this name."""
    try:
        X, y = datasets.fetch_openml(**OPENML[name], as_frame=True, return_X_y=True, n_retries=1)
    except (OSError, ValueError) as error:
        raise Unavailable(f"OpenML did not supply it ({error})") from error
    match name:
        case "adult_continuous":
            X = X.select_dtypes("number")
        case "adult_discrete":
            X = X.select_dtypes(exclude="number")
        case "adult_mixed":
            X, y = X.head(20_000), y.head(20_000)
        case "lymphography":  # three of its categories are coded as integers
            X = X.astype(str)
        case "optdigits_01" | "optdigits_23":
            keep = y.astype(str).isin(list(name[-2:]))
            X, y = X[keep], y[keep]
        case "sick":  # TBG was never measured
            X = X.loc[:, ~X.columns.str.startswith("TBG")]
    return X.astype(dict.fromkeys(X.select_dtypes("category"), object)), y
