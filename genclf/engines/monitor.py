"""The draws so far, and whether the chains agree on everything that the model identifies."""

from typing import NamedTuple

import numpy as np

from genclf.engines.diagnostics import r_hat_and_ess
from genclf.engines.laplace import Laplace
from genclf.likelihoods.tracing import Points

_SUSPECTS = 24  # quantities, by R-hat and by ESS


class Mixing(NamedTuple):
    r_hat: float  # the worst of any quantity, as is the ESS
    r_hat_at: str
    ess: float
    ess_at: str


class Monitor:
    def __init__(self, start: Laplace) -> None:
        self.potential, self.unidentified = start.energy.potential, start.unidentified
        self._rounds: list[Points] = []  # each array is (draws, chains, ...)
        self._watched: list[np.ndarray] = []  # each is (quantities, chains, draws)
        self._suspects: np.ndarray | slice = slice(None)

    def add(self, vectors: np.ndarray) -> None:
        """(draws, chains, coordinates)."""
        target, flat, shape = self.potential.target, np.concatenate(vectors), vectors.shape[:2]
        points = self.potential.points(flat)
        self._rounds.append(
            {name: each.reshape(*shape, *each.shape[1:]) for name, each in points.items()}
        )
        watched = {
            f"site {name!r}": values
            for name, values in points.items()
            if name not in self.unidentified and not target.has_switching_labels(name)
        }
        if not target.is_conjugate:
            for name, values in self.potential.fitted(flat).items():
                watched[f"the fitted density of {target.describe(name)}"] = values
        self._names = np.repeat(list(watched), [each[0].size for each in watched.values()])
        columns = [each.reshape(*shape, -1).T for each in watched.values()]
        self._watched.append(np.concatenate(columns))

    def points(self) -> Points:
        """Chain after chain."""
        return {
            name: np.concatenate(
                np.concatenate([each[name] for each in self._rounds]).swapaxes(0, 1)
            )
            for name in self._rounds[0]
        }

    def of_suspects(self) -> Mixing:
        """Quick: of the quantities that were the worst when all were last looked at."""
        return self._of(self._suspects)

    def of_all(self) -> Mixing:
        return self._of(slice(None))

    @property
    def has_suspects(self) -> bool:
        return not isinstance(self._suspects, slice)

    def _of(self, which: np.ndarray | slice) -> Mixing:
        r_hat, ess = r_hat_and_ess(np.concatenate([each[which] for each in self._watched], axis=2))
        r_hat, ess = (
            np.nan_to_num(r_hat, nan=np.inf, posinf=np.inf),
            np.where(np.isnan(ess), 0, ess),
        )
        if isinstance(which, slice) and len(r_hat) > 4 * _SUSPECTS:
            self._suspects = np.union1d(r_hat.argsort()[-_SUSPECTS:], ess.argsort()[:_SUSPECTS])
        names = self._names[which]
        return Mixing(
            float(r_hat.max()), names[r_hat.argmax()], float(ess.min()), names[ess.argmin()]
        )
