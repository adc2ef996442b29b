"""The one guard around Pyro's and torch's global state."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyro
import torch
from pyro.poutine.runtime import _DIM_ALLOCATOR, _ENUM_ALLOCATOR, _PYRO_STACK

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
        # An interrupt can strand a handler or a plate dimension, so these are rewritten whole.
        for stack in (_PYRO_STACK, _DIM_ALLOCATOR._stack):
            restore.callback(stack.__setitem__, slice(None), stack.copy())
            stack.clear()
        restore.callback(vars(_ENUM_ALLOCATOR).update, vars(_ENUM_ALLOCATOR).copy())
        restore.enter_context(pyro.get_param_store().scope())
        restore.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(seed)
        torch_switch = torch.distributions.Distribution
        restore.callback(torch_switch.set_default_validate_args, torch_switch._validate_args)
        restore.enter_context(pyro.validation_enabled(validate))
        yield
