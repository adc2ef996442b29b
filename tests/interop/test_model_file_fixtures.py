"""Files in each format, which every later release must open. They are never made again."""

import json
from pathlib import Path

import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_allclose

import genclf as gc
from genclf.estimators.saving import CLASSIFIERS
from genclf.interop.model_file.container import read_file
from genclf.interop.model_file.records import RECORDS

FOLDER = Path(__file__).parent / "fixtures" / "v1"
FOLDER_2 = FOLDER.with_name("v2")
EXPECTED, EXPECTED_2 = (
    json.loads((folder / "expected.json").read_text()) for folder in (FOLDER, FOLDER_2)
)


def bell(n_classes, n_features):
    loc = pyro.sample("loc", dist.Normal(0, 3).expand([n_classes, n_features]).to_event(2))
    return dist.Normal(loc, 1.0)


def whole(x, y=None):
    loc = pyro.sample("loc", dist.Normal(0, 3).expand([2, 2]).to_event(2))
    with pyro.plate("row", len(x)):
        y = pyro.sample("y", dist.Categorical(torch.ones(2)), obs=y)
        pyro.sample("x", dist.Normal(loc[y], 1.0).to_event(1), obs=x)


def opened(name, folder=FOLDER):
    model = gc.load(folder / f"{name}.safetensors", {"bell": bell, "whole": whole})
    return model, pd.read_csv(FOLDER / "rows.csv")[model.feature_names_in_]


@pytest.mark.parametrize("name", EXPECTED)
def test_predictions(name):
    model, X = opened(name)
    assert repr(model.classes_.tolist()) == EXPECTED[name]["classes"]
    assert_allclose(model.predict_proba(X), EXPECTED[name]["probabilities"], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "edited"),
    [
        ("hand_written", lambda x, y=None: whole(2 * x, y)),
        ("numerical_blocks", lambda *sizes: dist.Normal(bell(*sizes).loc, 2.0)),
    ],
)
def test_saving_again_guards_the_function(name, edited, tmp_path):
    model, X = opened(name)
    model.save(tmp_path / "again")
    again = gc.load(tmp_path / "again", {"bell": bell, "whole": whole})
    assert_allclose(again.predict_proba(X), EXPECTED[name]["probabilities"], rtol=1e-9)
    with pytest.raises(ValueError, match="has been edited"):
        gc.load(tmp_path / "again", edited)


@pytest.mark.parametrize("name", EXPECTED_2)
def test_predictions_in_format_2(name):
    model, X = opened(name, FOLDER_2)
    assert repr(model.classes_.tolist()) == EXPECTED_2[name]["classes"]
    assert_allclose(model.predict_proba(X), EXPECTED_2[name]["probabilities"], rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "folder"),
    [("qda_semi_supervised", FOLDER), ("missing_cells", FOLDER_2), ("unlabeled", FOLDER_2)],
)
def test_batches_follow_missing_cells_and_labels(name, folder):
    model, X = opened(name, folder)
    labels = model.predict(X)
    assert (model.partial_fit(X, labels).predict(X) == labels).all()


def test_an_unsolved_stream_goes_on():
    model, X = opened("unsolved")
    model.partial_fit(X, ["no", "yes"] * 3)
    assert model.summary().startswith("QDA: 8 labelled rows")


def test_the_files_use_every_classifier_and_record():
    text = json.dumps([read_file(path)[0] for path in FOLDER.parent.glob("*/*.safetensors")])
    assert not [name for name in CLASSIFIERS if f'"classifier": "{name}"' not in text]
    assert not [form.name for form in RECORDS if f'"type": "{form.name}"' not in text]
