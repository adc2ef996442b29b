"""Matplotlib pictures of models and comparisons. Each takes `ax`, and returns it."""

from genclf.plot.densities import class_densities
from genclf.plot.diagram import plate_diagram
from genclf.plot.explanations import evidence
from genclf.plot.held_out import calibration, confusion_matrix
from genclf.plot.regions import decision_regions, map_vs_bayes
from genclf.plot.results import comparison, learning_curve

__all__ = [
    "calibration",
    "class_densities",
    "comparison",
    "confusion_matrix",
    "decision_regions",
    "evidence",
    "learning_curve",
    "map_vs_bayes",
    "plate_diagram",
]
