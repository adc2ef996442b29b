"""exp and log in place. On one thread, torch's are about twice as fast as NumPy's."""

import numpy as np
import torch


def _suits_torch(values: np.ndarray) -> bool:
    return values.size > 2048 and torch.get_num_threads() == 1


def exp_in_place(values: np.ndarray) -> np.ndarray:
    if _suits_torch(values):
        torch.from_numpy(values).exp_()
        return values
    return np.exp(values, out=values)


def log_in_place(values: np.ndarray) -> np.ndarray:
    if _suits_torch(values):
        torch.from_numpy(values).log_()
        return values
    return np.log(values, out=values)
