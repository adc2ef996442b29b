"""The plate diagram of a classifier's Pyro model."""

import io
from typing import Any

import graphviz
import numpy as np
import torch
from matplotlib.image import imread
from pyro.infer.inspect import generate_graph_specification, get_model_relations

from genclf.data.table import as_table
from genclf.estimators.generative import BlockClassifier
from genclf.estimators.probabilistic import ProbabilisticClassifier
from genclf.likelihoods.tracing import Fixed, latent_sites, probe
from genclf.plot import style
from genclf.plot.inputs import only
from genclf.runtime.pyro_state import isolated

MAX_SITES = 200
_DPI = 192
_FONT = {"fontname": "Helvetica", "fontsize": "11"}


def plate_diagram(model: Any, X: Any = None, *, ax: Any = None) -> Any:
    """The sites and plates that Pyro finds in a fitted model. Observed sites are shaded.

    It needs Graphviz's `dot` program. `X` gives a `PyroClassifier` rows to run on; without it
    the model is run on ones.
    """
    try:
        picture = imread(io.BytesIO(plate_graph(model, X).pipe(format="png")))
    except graphviz.ExecutableNotFound:
        raise RuntimeError(
            "The plate diagram needs Graphviz's dot program on the PATH. Install it, for example "
            "with 'apt install graphviz', 'brew install graphviz' or 'conda install graphviz'."
        ) from None
    ax = style.axes_or_new(ax, (picture.shape[1] / _DPI, picture.shape[0] / _DPI))
    ax.imshow(picture)
    ax.set_axis_off()
    return ax


def plate_graph(model: Any, X: Any = None) -> graphviz.Digraph:
    """The graph of `pyro.render_model`, which would itself read <b> or a:b as markup."""
    relations = _relations(model, X)
    if len(relations["sample_dist"]) > MAX_SITES:
        raise ValueError(f"The model has more than {MAX_SITES} sites, too many for a diagram.")
    found = generate_graph_specification(relations)
    nodes = {site: f"site{index}" for index, site in enumerate(found["node_data"])}

    def fill(graph: graphviz.Digraph, plate: str | None) -> graphviz.Digraph:
        for site in found["plate_groups"][plate]:
            about = found["node_data"][site]
            text = _text(site, f"~ {about['distribution']}")
            shade = "#D0D0D0" if about["is_observed"] else "white"
            graph.node(nodes[site], text, style="filled,rounded", shape="box", fillcolor=shade)
        for index, (inner, about) in enumerate(found["plate_data"].items()):
            if about["parent"] == plate:
                corner = "b" if "y" in found["plate_groups"][inner] else "t"  # away from arrows
                frame = {"label": _text(inner), "labeljust": "r", "labelloc": corner, **_FONT}
                graph.subgraph(fill(graphviz.Digraph(f"cluster{index}", graph_attr=frame), inner))
        return graph

    layout = {"dpi": str(_DPI), "size": "14,14", "pad": "0.1", "ranksep": "0.35"}
    graph = fill(graphviz.Digraph(graph_attr=layout, node_attr=_FONT), None)
    plates = {site: plate for plate, sites in found["plate_groups"].items() for site in sites}
    for parent, child in found["edge_list"]:
        # A longer arrow puts the parameters above the plate of rows, not tangled beside it.
        enters_rows = child != "y" and plates[child] == plates["y"] != plates[parent]
        graph.edge(nodes[parent], nodes[child], minlen="2" if enters_rows else "1")
    return graph


def _relations(model: Any, X: Any) -> dict[str, Any]:
    if not isinstance(model, ProbabilisticClassifier):
        raise ValueError(f"{type(model).__name__} has no Pyro model to draw.")
    program = model.model_
    if isinstance(model, BlockClassifier):
        x = model.encode(only(model, {}, 2))
    else:
        x = model.encode(np.ones((2, model.n_features_in_)) if X is None else as_table(X)[0:2])
    y = torch.zeros(len(x), dtype=torch.long)
    sites = latent_sites(probe(program, x, y)[0])  # a flat prior cannot be drawn from
    with isolated(), Fixed({name: site["value"] for name, site in sites.items()}):
        return get_model_relations(program, (x, y))


def _text(*lines: str) -> str:
    escaped = (graphviz.escape(style.shown(line, 48)).replace("&", "&amp;") for line in lines)
    return graphviz.nohtml("\\n".join(escaped))
