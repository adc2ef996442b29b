"""Keep predictions on a Dask collection lazy."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any

import numpy as np

from genclf.data.table import as_table, is_dask


def lazy_on_dask(empty_result: Callable[[np.ndarray], np.ndarray]) -> Callable[[Any], Any]:
    """`empty_result` maps `classes_` to what the method gives for no rows."""

    def decorate(method: Callable[..., np.ndarray]) -> Callable[..., Any]:
        @wraps(method)
        def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
            if not is_dask(X):
                return method(self, X, *args, **kwargs)
            from genclf.interop import dask  # an optional dependency

            self._table(dask.example(X))
            _ = self._fit  # solved here, not once on each worker
            # A copy, so that a later fit does not change predictions that are still to compute.
            call = partial(_call, copy(self), method.__name__, args, kwargs)
            return dask.predict(call, X, empty_result(self.classes_))

        return dispatch

    return decorate


def _call(
    model: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], X: Any
) -> np.ndarray:
    return getattr(model, name)(as_table(X), *args, **kwargs)


lazy_labels = lazy_on_dask(lambda classes: classes[:0])
lazy_per_class = lazy_on_dask(lambda classes: np.empty((0, len(classes))))
lazy_per_row = lazy_on_dask(lambda classes: np.empty(0))
