"""What prediction asks of a fitted block."""

from abc import ABC, abstractmethod

import numpy as np

from genclf.data.table import Matrix


class Density(ABC):
    """log p(x | class) for a chunk of rows, with NaN cells marginalised."""

    thread_safe = True
    is_smooth = False  # whether each of `terms` may be interpolated between two observed values

    @abstractmethod
    def log_prob(self, values: Matrix) -> np.ndarray:
        """(rows, classes)."""

    def evidence(self, values: Matrix) -> np.ndarray:
        """`log_prob`, give or take a constant in each row, which can be much cheaper."""
        return self.log_prob(values)

    def terms(self, values: Matrix) -> np.ndarray:
        """`log_prob` split by feature, (rows, classes, features), or as one term if it is joint."""
        return self.log_prob(values)[:, :, None]
