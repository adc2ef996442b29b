"""From a model and its statistics to an immutable fit."""
