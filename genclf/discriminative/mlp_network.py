"""A ReLU network in float32 with its own backward pass and Adam step.

Autograd and `torch.optim` would cost more than the arithmetic of a small batch, and the second
takes seconds to load. Activations are (units, rows), the quicker layout for few classes.
"""

import math
from itertools import pairwise

import numpy as np
import torch

from genclf.data.table import Matrix
from genclf.discriminative.fit import Layer
from genclf.runtime.internals import fused_adam

Layers = list[tuple[torch.Tensor, torch.Tensor]]  # weights (outputs, inputs), bias (outputs, 1)


class Network:
    """All parameters are views of one vector, so that one call updates them."""

    def __init__(
        self, sizes: list[int], class_shares: np.ndarray, is_sparse: bool, seed: int
    ) -> None:
        self.sizes, self.is_sparse = sizes, is_sparse
        length = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
        self._state = torch.from_numpy(np.zeros((5, length), np.float32))
        self.parameters, self.gradient, self.average, self._first, self._second = self._state
        self._steps = torch.from_numpy(np.zeros((), np.float32))
        self._n_steps = 0
        self._layers, self._slopes = self._views(self.parameters), self._views(self.gradient)
        # A fixed offset, so that the penalty pulls towards the class frequencies.
        self._log_shares = torch.from_numpy(np.log(class_shares)[:, None].astype(np.float32))
        generator = torch.Generator().manual_seed(seed)
        for weights, bias in self._layers[:-1]:
            bound = math.sqrt(6 / sum(weights.shape))
            weights.uniform_(-bound, bound, generator=generator)
            bias.uniform_(-bound, bound, generator=generator)

    def _views(self, vector: torch.Tensor) -> Layers:
        layers: Layers = []
        for inputs, outputs in pairwise(self.sizes):
            weights, bias, vector = vector.tensor_split([inputs * outputs, (inputs + 1) * outputs])
            by_input = self.is_sparse and not layers  # as a sparse product wants them
            weights = weights.view(inputs, outputs).T if by_input else weights.view(outputs, inputs)
            layers.append((weights, bias[:, None]))
        return layers

    def _forward(self, layers: Layers, terms: Matrix) -> list[torch.Tensor]:
        """The hidden activations, and last the class scores."""
        weights, bias = layers[0]
        if self.is_sparse:
            values = [torch.from_numpy((terms @ weights.numpy().T).T.copy()).add_(bias)]
        else:
            values = [_affine(weights, torch.from_numpy(terms.T), bias)]
        for weights, bias in layers[1:]:
            values.append(_affine(weights, values[-1].relu_(), bias))
        values[-1].add_(self._log_shares)
        return values

    def backward(self, terms: Matrix, codes: np.ndarray, weights: np.ndarray | None) -> None:
        """Set `gradient` to that of the batch's summed log loss."""
        *hidden, scores = self._forward(self._layers, terms)
        errors = scores.softmax(dim=0)
        errors.numpy()[codes, np.arange(len(codes))] -= 1
        if weights is not None:
            errors.mul_(torch.from_numpy(weights))
        for index in range(len(hidden), 0, -1):
            (slopes, bias_slopes), below = self._slopes[index], hidden[index - 1]
            torch.mm(errors, below.T, out=slopes)
            torch.sum(errors, dim=1, keepdim=True, out=bias_slopes)
            is_active = below.sign()
            errors = torch.mm(self._layers[index][0].T, errors, out=below).mul_(is_active)
        slopes, bias_slopes = self._slopes[0]
        torch.sum(errors, dim=1, keepdim=True, out=bias_slopes)
        if self.is_sparse:
            slopes.numpy().T[:] = terms.T @ errors.numpy().T
        else:
            torch.mm(errors, torch.from_numpy(terms), out=slopes)

    def step(self, learning_rate: float, decay: float, memory: int) -> None:
        """One step of Adam, and of the running average over about `memory` steps."""
        self._n_steps += 1
        self._steps.fill_(self._n_steps)
        fused_adam(
            [self.parameters],
            [self.gradient],
            [self._first],
            [self._second],
            [],
            [self._steps],
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        self.average.lerp_(self.parameters, 1 / min(memory, 1 + self._n_steps / 10))
        if self._n_steps % 100 == 0:  # idle weights decay to subnormal numbers, which are slow
            torch.hardshrink(self._state, 1e-18, out=self._state)

    def log_losses(self, terms: Matrix, codes: np.ndarray) -> np.ndarray:
        """Each row's loss under the averaged parameters."""
        scores = self._forward(self._views(self.average), terms)[-1]
        return -scores.log_softmax(dim=0).numpy()[codes, np.arange(len(codes))]

    def as_layers(self, vector: torch.Tensor) -> list[Layer]:
        layers = [
            (weights.numpy().T.astype(np.float64, order="C"), bias.double().numpy()[:, 0])
            for weights, bias in self._views(vector)
        ]
        layers[-1][1][:] += self._log_shares.numpy()[:, 0]
        return layers


def _affine(weights: torch.Tensor, inputs: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    # With `out`, a caller's autocast does not apply.
    return torch.addmm(bias, weights, inputs, out=bias.new_empty((len(bias), inputs.shape[1])))
