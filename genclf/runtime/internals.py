"""Every private name of torch, Pyro and scikit-learn that the package uses.

A new release of one of them may break this file, and should break no other.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from pyro.poutine.enum_messenger import EnumMessenger
from pyro.poutine.runtime import _DIM_ALLOCATOR, _ENUM_ALLOCATOR, _PYRO_STACK
from sklearn.utils import _safe_indexing
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

__all__ = ["tree_leaves", "tree_map"]

fused_adam = torch._fused_adam_
index_rows = _safe_indexing


def set_pyro_aside(restore: ExitStack) -> None:
    """Empty Pyro's stacks. `restore` puts them back, with torch's switch for validation."""
    # An interrupt can strand a handler or a plate dimension, so these are rewritten whole.
    for stack in (_PYRO_STACK, _DIM_ALLOCATOR._stack):
        restore.callback(stack.__setitem__, slice(None), stack.copy())
        stack.clear()
    restore.callback(vars(_ENUM_ALLOCATOR).update, vars(_ENUM_ALLOCATOR).copy())
    switch = torch.distributions.Distribution
    restore.callback(switch.set_default_validate_args, switch._validate_args)


def transform_output(estimator: object) -> str | None:
    """What `set_output(transform=...)` chose."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform")


def is_deterministic(site: dict[str, Any]) -> bool:
    return bool(site["infer"].get("_deterministic"))


def mask_of(masked_distribution: Any) -> Any:
    return masked_distribution._mask


def enumeration_axis(site: dict[str, Any]) -> int | None:
    return site["infer"].get("_enumerate_dim")


class Enumerate(EnumMessenger):
    """Pyro's enumeration, kept from reading the `.data` of other sites, which vmap forbids."""

    def _pyro_post_sample(self, site: dict[str, Any]) -> None:
        self._value_dims[site["name"]] = {}
        if enumeration_axis(site) is not None:
            super()._pyro_post_sample(site)


class Intercept(TorchDispatchMode):
    """Hand each tensor operation, below autograd and vmap, to `handle(operation, args, kwargs)`."""

    def __init__(self, handle: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]) -> None:
        super().__init__()
        self.handle = handle

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes a second

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handle(op, args, kwargs or {})


def overwrites_input(operation: Any) -> bool:
    return bool(operation._schema.is_mutable)


def checks_linear_algebra(operation: Any) -> bool:
    return operation.overloadpacket is torch.ops.aten._linalg_check_errors
