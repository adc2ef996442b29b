"""MAP, SVI and the samplers. They know a log density, and nothing of classifiers."""
