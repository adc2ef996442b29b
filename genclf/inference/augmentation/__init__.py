"""Data augmentation: draw the missing cells and labels, and the parameters, in turn.

Each kept draw completes the statistics. The true posterior is the mixture of their conjugate
posteriors, and needs no row afterwards.
"""
