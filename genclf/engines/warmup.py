"""Tune each part's metric, step size and trajectory length."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genclf.engines.chains import QUARTER_ORBIT, Chains
from genclf.engines.flow import Transition, Tuning
from genclf.engines.metric import refined

_WINDOWS: tuple[int, ...] = (15, 25, 40, 70, 130)
_LAST_WINDOW = 25
_SETTLED = 0.35  # the log factor by which a window may still change a scale
_RETRIED_SHARE, _MOST_CAUTION, _MOST_CAUTION_IN_TREES = 0.1, 2.0, 3.0
_SLOW, _LARGEST_TO_LEAP = 0.5, 6  # an autocorrelation, and the size of a part
_SCOUTS, _FAR = 3, 10.0  # leaps in each step of warm-up, and a white coordinate
_LONGEST = 3.0  # times the length that the draws' spread calls for


class _Window(NamedTuple):
    vectors: np.ndarray  # (draws, chains, coordinates), as are the next two
    white: np.ndarray
    slopes: np.ndarray
    which: np.ndarray


class Tuner:
    def __init__(self, chains: Chains, target_accept: float, is_identified: np.ndarray) -> None:
        self.chains, self.target_accept, self.is_identified = chains, target_accept, is_identified
        self.n_leaps_needed = 0

    @property
    def is_hopeless(self) -> bool:
        """Whether a trajectory would need thousands of steps."""
        return any((each.length > 3000 * each.step_size).any() for each in self.chains.tunings)

    def warm_up(self, n_steps: int | None, advance: Callable[[], None]) -> None:
        chains, windows, last = self.chains, _WINDOWS, _LAST_WINDOW
        chains.n_leaps = _SCOUTS * bool((chains.parts.local.sizes <= _LARGEST_TO_LEAP).any())
        if n_steps is not None:
            windows = tuple(n_steps * share // 100 for share in (15, 25, 40))
            last = n_steps - sum(windows)
        for index, length in enumerate(windows):
            if length < 10:
                last += length
                continue
            drawn = self._window(length, advance)
            self._note_far_draws(drawn.white)
            vectors, *rest = (np.concatenate(each[length // 3 * (index == 0) :]) for each in drawn)
            chains.modes, change = refined(chains.modes, *rest)
            chains.place(chains.state.vectors)
            for tuning, reach in zip(chains.tunings, self._reach(self.white(vectors)), strict=True):
                tuning.length = QUARTER_ORBIT * reach
            if n_steps is None and index > 0 and (change < _SETTLED or self.is_hopeless):
                break
        if last:
            self._window(last, advance)
        chains.n_leaps = self.n_leaps_needed

    def _note_far_draws(self, white: np.ndarray) -> None:
        """A broad shoulder, such as a slab beside a spike, has no mode. Only a leap finds it."""
        local = self.chains.parts.local
        is_far = (np.abs(white) > _FAR).any(axis=0).sum(axis=0) * self.is_identified
        sizes = local.sizes[(local.max(is_far) > 1) & (local.sizes <= _LARGEST_TO_LEAP)]
        self.n_leaps_needed = max(self.n_leaps_needed, int(sizes.max(initial=0)))

    def _window(self, length: int, advance: Callable[[], None]) -> _Window:
        chains, drawn = self.chains, []
        # Failures that finer steps did not mend, less those that they did.
        uncured = [0.0] * len(chains.tunings)
        for index in range(length):
            for at, (tuning, transition) in enumerate(
                zip(chains.tunings, chains.step(), strict=True)
            ):
                self._adapt(tuning, transition, 1 / (1 + index) ** 0.6)
                # Where the density ends at a wall, no step is fine enough.
                uncured[at] += transition.is_walled.sum() - transition.was_too_coarse.sum() / 2
                tuning.retries = uncured[at] < 4
            drawn.append((chains.state.vectors, *chains.white(), chains.which))
            advance()
        chains.check_parts()
        return _Window(*map(np.array, zip(*drawn, strict=True)))

    def _adapt(self, tuning: Tuning, transition: Transition, gain: float) -> None:
        is_walled = transition.is_walled
        # The error of a step falls with its square, so one below the limit says less about it.
        expected = (1 - self.target_accept) * np.square(transition.step_size / tuning.step_size)
        misses = (
            expected - (1 - transition.acceptance) - 2 * tuning.retries * transition.was_too_coarse
        )
        tuning.step_size = tuning.step_size * np.exp(
            1.5 * gain * (misses * ~is_walled).mean(0).clip(-0.7)
        )
        if transition.tree_depth is None:
            tuning.length = tuning.length * np.exp(-(is_walled.mean(0) - 0.4).clip(0))
            change = 0.08 * (transition.was_too_coarse.any() - _RETRIED_SHARE)
            most = _MOST_CAUTION
        else:  # a tree has no second attempt, so one part's trouble is a warning to all
            change = 0.3 * (transition.was_too_coarse.any() * tuning.retries - _RETRIED_SHARE / 5)
            most = _MOST_CAUTION_IN_TREES
        tuning.step_size = np.minimum(tuning.step_size, tuning.length)
        tuning.caution = float(np.clip(tuning.caution * np.exp(change), 1.0, most))

    def white(self, vectors: np.ndarray) -> np.ndarray:
        modes, flat = self.chains.modes, vectors.reshape(-1, vectors.shape[-1])
        return modes.each(type(modes.whitenings[0]).white, flat, modes.nearest(flat)).reshape(
            vectors.shape
        )

    def _worst(self, values: np.ndarray, least: float) -> list[np.ndarray]:
        """The greatest of each part's identified coordinates, for each tuning."""
        parts, values = self.chains.parts, np.where(self.is_identified, values, least)
        shared = [values[parts.shared].max(keepdims=True)] if len(parts.shared) else []
        return [np.fmax(each, least) for each in (parts.local.max(values), *shared)]

    def _reach(self, white: np.ndarray) -> list[np.ndarray]:
        """The widest standard deviation that a trajectory must cross, less its noise."""
        white = white.reshape(-1, white.shape[-1])
        return self._worst(white.std(0) / (1 + 2 / len(white) ** 0.5), 1.0)

    def adjust(self, vectors: np.ndarray, transitions: list[list[Transition]]) -> None:
        """Between rounds of draws (draws, chains, coordinates), from how the last round went."""
        white = self.white(vectors)
        white -= white.mean((0, 1))
        lagged = (white[1:] * white[:-1]).mean((0, 1)) / white.var((0, 1))
        memories = self._worst(lagged - 2 / white[..., 0].size ** 0.5, 0.0)
        sizes = self.chains.parts.local.sizes
        if (is_slow := (memories[0] > _SLOW) & (sizes <= _LARGEST_TO_LEAP)).any():
            size = int(sizes[is_slow].max())
            self.chains.n_leaps = max(
                self.chains.n_leaps, min(self.chains.n_leaps + size, 4 * size)
            )
        rounds = zip(self.chains.tunings, zip(*transitions, strict=True), strict=True)
        for (tuning, own), memory, reach in zip(rounds, memories, self._reach(white), strict=True):
            rejected = 1 - np.mean([each.acceptance for each in own], axis=(0, 1))
            memory = ((memory - rejected) / (1 - rejected)).clip(0, 1)
            longer = tuning.length * np.nan_to_num(1.35 / np.arccos(memory), nan=1.0).clip(1, 2)
            tuning.length = np.minimum(longer, _LONGEST * QUARTER_ORBIT * reach)
            too_coarse = np.array([each.was_too_coarse for each in own])
            is_costly = too_coarse.any((1, 2)).mean() > 0.15
            needs_finer = too_coarse & (is_costly | np.array([each.diverging for each in own]))
            needs_finer = needs_finer.any((0, 1)) & tuning.retries
            tuning.step_size = tuning.step_size * np.where(needs_finer, 0.75, 1.0)
