"""Run a recording on memory that is laid out once, so that each step is one call."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from genclf.engines.recording import Memory, Operand, Recording, Step
from genclf.engines.replay_calls import calls_for


class Replay:
    def __init__(self, recording: Recording, wanted: Sequence[Operand]) -> None:
        steps = _needed(recording.steps, wanted)
        last_use = {
            each.memory: index for index, step in enumerate(steps) for each in step.operands
        }
        last_use |= dict.fromkeys((each.memory for each in wanted), len(steps))
        buffers: dict[Memory, Tensor] = {}
        spare: dict[tuple[int, torch.dtype], list[Tensor]] = defaultdict(list)

        def flat(memory: Memory) -> Tensor:
            if memory.constant is not None:
                return memory.constant
            if memory not in buffers:
                # Using memory again keeps it in the cache. The extra last number stays 0.
                free = spare[memory.size, memory.dtype]
                buffers[memory] = (
                    free.pop() if free else torch.zeros(memory.size + 1, dtype=memory.dtype)
                )
            return buffers[memory]

        self.given = recording.given.within(flat(recording.given.memory)).numpy()
        self.calls: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []
        for index, step in enumerate(steps):
            self.calls += calls_for(step, flat)
            for memory in dict.fromkeys(each.memory for each in step.operands):
                if last_use[memory] == index and memory.constant is None:
                    spare[memory.size, memory.dtype].append(buffers[memory])
        self.results = [each.within(flat(each.memory)).numpy() for each in wanted]

    def __call__(self, given: np.ndarray) -> list[np.ndarray]:
        self.given[...] = given
        for function, args in self.calls:
            function(*args)
        return [result.copy() for result in self.results]


def _needed(steps: list[Step], wanted: Sequence[Operand]) -> list[Step]:
    read, needed = {each.memory for each in wanted}, []
    for step in reversed(steps):
        if any(each.memory in read for each in step.results):
            needed.append(step)
            read.update(each.memory for each in step.operands)
    return needed[::-1]
