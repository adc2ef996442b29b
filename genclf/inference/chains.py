"""Several chains as one state of Pyro's NUTS, so that each gradient serves them all."""

import math
from typing import Any

import torch
from pyro.infer import NUTS
from torch import Tensor

from genclf.inference.compiled import differentiable
from genclf.inference.potential import Gradients
from genclf.inference.whitening import Whitening

_SHORTEST_JUMP, _LONGEST_JUMP = 1.2, 1.65  # radians of an orbit


class StackedChains(NUTS):
    """The chains are independent under the target, but share a step size and trajectory length.

    `reach` is the widest standard deviation, in white coordinates, that a trajectory must cross.
    """

    def __init__(
        self, gradients: Gradients, whitening: Whitening, white: Tensor, max_depth: int
    ) -> None:
        super().__init__(
            potential_fn=self._summed_potential,
            step_size=1.5 * white.numel() ** -0.25,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            max_tree_depth=max_depth,
        )
        self.gradients, self.whitening, self.white = gradients, whitening, white
        self.values, self.slopes = self._evaluate(white)
        self.deepest, self.reach = max_depth, math.inf
        self.visited: list[Tensor] = []
        self.trajectory: list[tuple[Tensor, Tensor]] = []
        self._divergences: list[int] = []
        self.initial_params = {"white": white}
        self.setup(0)

    def _evaluate(self, white: Tensor) -> tuple[Tensor, Tensor]:
        values, gradients = self.gradients(self.whitening.vectors(white))
        return values, self.whitening.slopes(gradients)

    def _summed_potential(self, state: dict[str, Tensor]) -> Tensor:
        white = state["white"].detach()
        values, slopes = self._evaluate(white)
        self.visited.append(values)
        self.trajectory.append((white, slopes))
        return differentiable(state["white"], values, slopes).sum()

    def _sample_r(self, name: str) -> Any:
        momentum, unscaled = super()._sample_r(name)
        self.kinetic = momentum["white"].square().sum(-1) / 2
        return momentum, unscaled

    def rescale_step(self, factor: float) -> None:
        self._adapter.step_size *= factor

    @property
    def depth(self) -> int:
        """A U-turn comes after half an orbit, which mirrors every coordinate and so leaves the
        tails unmixed. A jump of about a quarter orbit costs half as much, and mixes both.
        """
        n_steps = min(_SHORTEST_JUMP * self.reach / self.step_size, 2.0**self.deepest)
        return min(max(1 + math.ceil(math.log2(n_steps)), 2), self.deepest)

    def trim_step(self) -> None:
        """Depths are whole numbers, so the step shrinks until the mean jump is not too long."""
        longest_step = _LONGEST_JUMP * self.reach / 2 ** (self.depth - 1)
        self.rescale_step(min(longest_step / self.step_size, 1.0))

    def rewhiten(self, whitening: Whitening) -> None:
        self.white = whitening.white(self.whitening.vectors(self.white))
        self.whitening = whitening
        self.values, self.slopes = self._evaluate(self.white)
        self.clear_cache()

    def step(self) -> dict[str, Any]:
        """One transition, and what there is to report of it for each chain."""
        self.visited, self.trajectory = [], []
        self._t, self._mean_accept_prob, self._divergences = 0, 0.0, []
        self._max_tree_depth = self.depth
        before = self.values
        self.white = self.sample({"white": self.white})["white"].detach()
        for values, (white, slopes) in zip(self.visited, self.trajectory, strict=True):
            if white.equal(self.white):
                self.values, self.slopes = values, slopes
        diverging = torch.zeros(len(before), dtype=torch.bool)
        if self._divergences:  # the trajectory ends for all chains, but one of them caused it
            diverging[(torch.stack(self.visited).amax(0) - before).argmax()] = True
        acceptance = self._mean_accept_prob
        return {
            "diverging": diverging.numpy(),
            "lp": -self.values.numpy(),
            "energy": (before + self.kinetic).numpy(),
            "acceptance_rate": 0.0 if math.isnan(acceptance) else acceptance,
            "step_size": self.step_size,
            "n_steps": len(self.visited),
            "tree_depth": len(self.visited).bit_length(),
        }
