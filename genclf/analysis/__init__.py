"""Scores on held-out rows: comparisons, learning curves and leave-one-out."""
