"""The one guard around Pyro's and torch's global state."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyro
import torch

from genclf.runtime.internals import set_pyro_aside

_LOCK = threading.RLock()


@contextmanager
def float64() -> Iterator[None]:
    """Make Python floats and new tensors float64, as Pyro programs here expect."""
    with _LOCK:
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


@contextmanager
def isolated(seed: int = 0, validate: bool = False) -> Iterator[None]:
    """Run Pyro alone: no outer handlers or parameters, own seed, and all put back on any exit."""
    with float64(), ExitStack() as restore:
        set_pyro_aside(restore)
        restore.enter_context(pyro.get_param_store().scope())
        restore.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(seed)
        restore.enter_context(pyro.validation_enabled(validate))
        yield
