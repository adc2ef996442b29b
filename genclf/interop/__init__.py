"""ArviZ, Dask and the model file. They see statistics and fits, never estimators."""
