"""Run chunks on one single-threaded worker per core, within the user's thread limits."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Limit:
    """BLAS has one thread count for the process: the first in sets it, the last out restores it."""

    lock = threading.Lock()
    holders = 0
    restore = ExitStack()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def allowed_workers() -> int:
    """The strictest of the user's BLAS and torch thread limits."""
    return min([torch.get_num_threads(), *(pool.num_threads for pool in _blas().lib_controllers)])


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS and torch to one thread: their pools spin, and collapse when cores are shared."""
    torch_threads = torch.get_num_threads()
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.restore.enter_context(_blas().limit(limits=1))
            _Limit.restore.callback(torch.set_num_threads, torch_threads)
        _Limit.holders += 1
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            torch.set_num_threads(torch_threads)
            if not _Limit.holders:
                _Limit.restore.close()


def map_in_order(
    function: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> Iterator[Result]:
    """Like `map`, across the cores, with only a few results waiting at any time."""
    workers = min(len(items), allowed_workers()) if parallel and len(items) > 1 else 1
    if workers == 1:
        yield from map(function, items)
        return
    with single_threaded(), ThreadPoolExecutor(workers) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def spans(length: int, size: int) -> list[slice]:
    """Cut `length` items into near-equal slices of at most `size`."""
    n_spans = -(-length // max(size, 1))
    return [slice(i * length // n_spans, (i + 1) * length // n_spans) for i in range(n_spans)]
