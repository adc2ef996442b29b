"""Check the numbers that users pass as settings, and turn `random_state` into a seed."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")


def check_positive(name: str, value: Any, or_zero: bool = False) -> None:
    if not (isinstance(value, Real) and (0 < float(value) < math.inf or (or_zero and value == 0))):
        raise ValueError(f"{name} must be a positive number{' or 0' * or_zero}, not {value!r}.")


def seed_from(random_state: Any) -> int:
    """NumPy's global generator is left alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**31))
