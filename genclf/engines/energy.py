"""A potential's terms and gradients for many vectors at once, in NumPy arrays."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from genclf.engines.potential import UNDEFINED, Potential
from genclf.engines.recording import Recording, record
from genclf.engines.replay import Replay
from genclf.likelihoods.tracing import vectorised

_TERMS, _GRADIENTS = 0, 1


class State(NamedTuple):
    vectors: np.ndarray  # (lanes, coordinates)
    terms: np.ndarray  # (lanes, terms): they add up to the negative log density
    gradients: np.ndarray


class Energy:
    """Where the density is undefined, terms or gradients are not finite: nothing is raised.

    The program's operations are recorded for `width` vectors at once. The recording is
    used only if it agrees with the program, and a program that branches on a value has none.
    """

    def __init__(self, potential: Potential, example: np.ndarray, width: int) -> None:
        self.potential, self.width = potential, width
        examples = example + 1e-3 * np.random.default_rng(0).normal(size=(width, len(example)))
        self.n_terms = len(potential(torch.tensor(example)))
        self._replays: dict[tuple[int, ...], Replay] = {}
        self._recording: Recording | None
        try:
            self._recording = record(self._vectorised, torch.tensor(examples, requires_grad=True))
        except RuntimeError:
            self._recording = None
        if self._recording and not self._agrees(examples):
            self._recording = None

    @property
    def is_recorded(self) -> bool:
        return self._recording is not None

    def __call__(self, vectors: np.ndarray) -> State:
        return State(vectors, *self._evaluate(vectors, (_TERMS, _GRADIENTS)))

    def terms(self, vectors: np.ndarray) -> np.ndarray:
        return self._evaluate(vectors, (_TERMS,))[0]

    def gradients(self, vectors: np.ndarray) -> np.ndarray:
        return self._evaluate(vectors, (_GRADIENTS,))[0]

    def _vectorised(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        terms = vectorised(self.potential)(vectors)
        return terms, torch.autograd.grad(terms.sum(), vectors)[0]

    def _agrees(self, examples: np.ndarray) -> bool:
        elsewhere = examples * (1 + 1e-7 * np.linspace(-1, 1, examples.shape[1])) + 1e-7
        self(examples)  # so that anything left by a call would show
        _, *replayed = self(elsewhere)
        lane = -1 - np.isfinite(replayed[1][::-1]).all(axis=1).argmax()
        return all(
            np.allclose(found[lane], expected, 1e-6, 1e-8 * (1 + np.abs(expected).max()))
            for found, expected in zip(replayed, self._by_program(elsewhere[lane]), strict=True)
            if np.isfinite(expected).all()
        )

    def _evaluate(self, vectors: np.ndarray, wanted: tuple[int, ...]) -> list[np.ndarray]:
        if not self._recording:
            rows = [self._by_program(vector, _GRADIENTS in wanted) for vector in vectors]
            return [np.stack([row[index] for row in rows]) for index in wanted]
        if len(vectors) == self.width:
            return self._replayed(vectors, wanted)
        filled = vectors[np.arange(-(-len(vectors) // self.width) * self.width) % len(vectors)]
        batches = [self._replayed(batch, wanted) for batch in filled.reshape(-1, *self._shape)]
        return [np.concatenate(each)[: len(vectors)] for each in zip(*batches, strict=True)]

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return self.width, self.potential.size

    def _replayed(self, vectors: np.ndarray, wanted: tuple[int, ...]) -> list[np.ndarray]:
        assert self._recording
        if wanted not in self._replays:
            results = [self._recording.results[index] for index in wanted]
            self._replays[wanted] = Replay(self._recording, results)
        try:
            return self._replays[wanted](vectors)
        except UNDEFINED:  # some linear algebra refuses the whole batch for one wild vector
            return [np.full(self._recording.results[index].shape, math.nan) for index in wanted]

    def _by_program(self, vector: np.ndarray, with_gradient: bool = True) -> list[np.ndarray]:
        given = torch.tensor(vector, requires_grad=with_gradient)
        try:
            terms = self.potential(given)
            gradient = torch.autograd.grad(terms.sum(), given)[0] if with_gradient else given
        except UNDEFINED:
            return [np.full(self.n_terms, math.nan), np.full(len(vector), math.nan)]
        return [terms.detach().numpy(), gradient.numpy()]
