"""Fast NumPy kernels for log p(x | class). Tests hold each to the Pyro model."""
