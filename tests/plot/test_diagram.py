import re
from xml.etree import ElementTree

import pyro
import pyro.distributions as dist
import pytest
import torch

import genclf as gc
from genclf.plot.diagram import plate_graph

BILL = ["bill_length_mm", "bill_depth_mm"]


def arrows(graph):
    names = dict(re.findall(r'(site\d+) \[label="(.*?)\\n', graph.source))
    return {(names[a], names[b]) for a, b in re.findall(r"(site\d+) -> (site\d+)", graph.source)}


@pytest.mark.parametrize(
    "likelihood",
    [
        gc.Normal(),
        gc.Normal("flat"),
        gc.MultivariateNormal(),
        gc.MultivariateNormal("flat", shared=True),
        gc.LogNormal(),
        gc.Poisson(),
        gc.Multinomial(),
        gc.Categorical(),
        gc.JointCategorical(),
        gc.StudentT(),
        gc.GaussianMixture(2),
    ],
    ids=repr,
)
def test_every_parameter_leads_to_the_data(likelihood, penguins):
    X, y = penguins
    model = gc.GenerativeClassifier([("bill", likelihood, BILL)], inference="map")
    model.fit(X[BILL].round()[::3], y[::3])
    seeds = torch.get_rng_state()
    found = arrows(plate_graph(model))
    assert {("label_probs", "y"), ("y", "bill")} <= found
    assert set(model.draws(1)) == {parent for parent, _ in found} - {"y"}
    assert torch.equal(seeds, torch.get_rng_state())


def test_a_hand_written_model(penguins):
    def logistic(x, y=None):
        weights = pyro.sample("weights", dist.Normal(0.0, 1.0).expand([2, 3]).to_event(2))
        with pyro.plate("row", len(x)):
            pyro.sample("y", dist.Categorical(logits=x @ weights), obs=y)

    X = penguins[0][BILL].fillna(0) / 10
    model = gc.PyroClassifier(logistic, inference="map").fit(X, penguins[1])
    assert arrows(plate_graph(model)) == arrows(plate_graph(model, X)) == {("weights", "y")}
    assert gc.plot.decision_regions(model, X, penguins[1]).get_title() == "PyroClassifier"


def test_names_stay_text(dot, penguins):
    names = ["<script>", '$x$:&amp;"\\N']
    blocks = [(name, gc.Normal(), [column]) for name, column in zip(names, BILL, strict=True)]
    model = gc.GenerativeClassifier(blocks).fit(*penguins)
    svg = ElementTree.fromstring(plate_graph(model).pipe(format="svg"))
    assert set(names) <= {text.text for text in svg.findall(".//{*}text")}
    ax = gc.plot.plate_diagram(model)
    assert gc.plot.plate_diagram(model, ax=ax) is ax
    assert ax.images[0].get_array().std() > 0


def test_without_dot_the_message_says_what_to_install(monkeypatch, tmp_path, penguins):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="install graphviz"):
        gc.plot.plate_diagram(gc.LDA().fit(*penguins))
