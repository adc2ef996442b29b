"""Run the chains of all uncertain blocks side by side, for as long as EM's pace suggests."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genclf.data.matrices import sum_of_squares
from genclf.data.probabilities import softmax
from genclf.inference.augmentation.chains import Chains, LabelChains, StackedChains
from genclf.inference.augmentation.correlated import CorrelatedChains
from genclf.inference.closed_form import Estimate
from genclf.inference.monte_carlo_error import LARGEST_ERROR
from genclf.inference.semi_supervised import Unlabeled
from genclf.likelihoods.base import Block
from genclf.likelihoods.label import Label
from genclf.likelihoods.normal_inverse_wishart import NormalInverseWishart
from genclf.runtime.threads import single_threaded, spans
from genclf.statistics.base import Statistics, dealt_at_random
from genclf.statistics.variants import MOST_VARIANTS

Completions = dict[str, list[Statistics]]  # by block; those at one index belong together

# A chain's memory is the steps in which it forgets where it was. It runs two memories to warm up,
# and one from each kept draw to the next.
_LONGEST_MEMORY = 50
_MOST_CHAINS, _KEPT_PER_CHAIN = 32, 4
_SPARE_WORK = 1_200_000  # cells times steps: about a fifth of a second
_BLUR = 0.03  # of the uncertain rows
_CELLS_AT_ONCE, _KEPT_CELLS = 2**20, 2**24


@dataclass(frozen=True)
class Schedule:
    n_chains: int
    warmup: int
    spacing: int  # the steps from one kept draw to the next
    n_kept: int  # of each chain

    @classmethod
    def of(cls, memory: float, step_work: float, kept_cells: int, n_earlier: int) -> "Schedule":
        """`memory` is EM's, which a chain shares. Each earlier completion needs its own chain."""
        memory = min(max(memory, 0.1), _LONGEST_MEMORY)
        warmup, spacing = math.ceil(2 * memory), max(int(memory), 1)
        missing_information = math.exp(-1 / memory)
        needed = min(max(40 * missing_information, 8), 24)
        affordable = int(_SPARE_WORK / step_work / (warmup + _KEPT_PER_CHAIN * spacing))
        useful = _MOST_CHAINS if missing_information > 0.3 else 4
        wanted = max(needed, _KEPT_PER_CHAIN * min(affordable, useful))
        wanted = min(wanted, max(_KEPT_CELLS // kept_cells, 4))
        n_chains = n_earlier or max(min(affordable, int(wanted) // _KEPT_PER_CHAIN), 1)
        return cls(n_chains, warmup, spacing, math.ceil(wanted / n_chains))


def augment(
    estimates: Sequence[Estimate],
    class_weights: np.ndarray,
    memory: float,
    earlier: Mapping[str, Sequence[Statistics]],
    unlabeled: Unlabeled | None,
) -> Completions:
    """From EM's estimates. `earlier` has the completions of rows that are gone, with later rows."""
    blocks = [estimate.block for estimate in estimates]
    n_classes = blocks[-1].statistics.n_classes
    weights = unlabeled.weights if unlabeled else np.empty(0)
    cells = [
        unlabeled.read(block) if unlabeled else (np.empty((0, len(block.features))), weights > 0)
        for block in blocks
    ]
    kept_cells = sum(block.program.n_parameters for block in blocks) + 1
    step_cells = kept_cells + sum(block.statistics.row_cells for block in blocks)
    step_work = float(step_cells)
    for values, _ in cells:
        n_cells = n_classes * (values.size + len(weights))
        step_cells += n_cells
        step_work += n_cells * (1 if math.isnan(sum_of_squares(values)) else 0.15)
    n_earlier = max(map(len, earlier.values()), default=0)  # the same for all that have any
    if not unlabeled:  # EM's pace is that of the slowest parameter, and among many, few are as slow
        memory *= min(max(7 / max(len(block.features) for block in blocks), 0.35), 1)
    schedule = Schedule.of(memory, step_work, kept_cells, n_earlier)
    # The seed is no setting, so that the same rows always give the same predictions.
    rng = np.random.default_rng(step_cells)

    blur = _blur(blocks, class_weights, weights.sum())

    def chains_of(group: slice) -> list[Chains]:
        return [
            _kind(estimate)(
                estimate.block,
                earlier.get(estimate.block.name, [estimate.block.statistics] * group.stop)[group],
                estimate.posterior,
                *read,
            )
            for estimate, read in zip(estimates, cells, strict=True)
        ]

    draws: list[_Draw] = []
    spread = _Spread()

    def run_chains() -> None:
        for group in spans(schedule.n_chains, _CELLS_AT_ONCE // step_cells):
            chains, n_before = chains_of(group), len(draws)
            _advance(chains, weights, n_classes, schedule.warmup, rng)
            for turn in range(schedule.n_kept):
                spread.add(_advance(chains, weights, n_classes, schedule.spacing, rng))
                for chain in range(group.stop - group.start):
                    completed = [each.completed(chain).blurred(blur, rng) for each in chains]
                    draws.append(_Draw(n_before + chain, turn, completed))

    with single_threaded():
        run_chains()
        # For the same time, new chains cut the error more than longer ones do.
        if spread.error > LARGEST_ERROR and 2 * len(draws) * kept_cells <= _KEPT_CELLS:
            run_chains()
    # Later batches go on from the first few, so those come from different chains. The others are
    # chain by chain, because the Monte Carlo error takes runs of draws to be independent.
    draws.sort(key=lambda draw: -draw.turn)
    draws[MOST_VARIANTS:] = sorted(draws[MOST_VARIANTS:], key=lambda draw: draw.chain)
    return {block.name: [draw.statistics[i] for draw in draws] for i, block in enumerate(blocks)}


class _Draw(NamedTuple):
    chain: int  # it differs between chains, but does not count them
    turn: int
    statistics: list[Statistics]  # of each block


class _Spread:
    """How much the unlabeled rows' class probabilities vary from draw to draw."""

    def __init__(self) -> None:
        self.count, self.total, self.squares = 0, np.zeros(()), np.zeros(())

    def add(self, probabilities: np.ndarray) -> None:
        self.count += len(probabilities)
        self.total = self.total + probabilities.sum(axis=0)
        self.squares = self.squares + np.square(probabilities).sum(axis=0)

    @property
    def error(self) -> float:
        """The largest standard error of a mean probability, if the draws were independent."""
        variances = self.squares / self.count - np.square(self.total / self.count)
        return math.sqrt(variances.max(initial=0.0) / self.count)


def _blur(blocks: Sequence[Block], class_weights: np.ndarray, unlabeled: float) -> np.ndarray:
    """The share of each class's rows whose noise is added: two rows' at least, if it has twenty."""
    gaps = [rows.labels.counts for block in blocks if (rows := block.statistics.split()[1])]
    shared_out = class_weights / class_weights.sum() * unlabeled
    uncertain, total = (
        np.max([0 * class_weights, *gaps], axis=0) + shared_out,
        class_weights + shared_out,
    )
    return np.maximum(_BLUR * uncertain / total, np.minimum(2 / total, 0.1))


def _kind(estimate: Estimate) -> type[Chains]:
    if isinstance(estimate.block.likelihood, Label):
        return LabelChains
    correlated = isinstance(estimate.posterior, NormalInverseWishart)
    return CorrelatedChains if correlated else StackedChains


def _advance(
    chains: list[Chains],
    row_weights: np.ndarray,
    n_classes: int,
    n_steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Gives the probabilities from which the last labels were drawn: (chains, classes, rows)."""
    labels = probabilities = np.zeros((chains[0].n_chains, n_classes, len(row_weights)))
    for _ in range(n_steps):
        if len(row_weights):
            log_joint = sum((each.evidence() for each in chains), np.zeros_like(labels))
            probabilities = softmax(log_joint)
            labels = dealt_at_random(row_weights, probabilities, rng)
        for each in chains:
            each.advance(labels, rng)
    return probabilities
