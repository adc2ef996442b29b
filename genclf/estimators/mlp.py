"""A multilayer perceptron on a raw table."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from genclf.data.design import Design
from genclf.data.labels import Labels
from genclf.data.table import Table
from genclf.discriminative.fit import Layer
from genclf.discriminative.mlp_network import Network
from genclf.discriminative.mlp_rows import TrainingRows
from genclf.estimators.discriminative import DiscriminativeClassifier
from genclf.runtime.arguments import check_count, check_positive
from genclf.runtime.progress import progress_bar

MAX_PARAMETERS = 2**27
MIN_GAIN = 1e-4  # in mean held-out log loss
SLACK = 0.5  # in summed held-out log loss: a later epoch this near the best is as good
RARE_ROW_VOTES = 5  # or chance in the other rows' loss could stop a fit before they are learned
MIN_STEPS = 4  # in an epoch


class MLPClassifier(DiscriminativeClassifier):
    """A ReLU network with a softmax output, which scales, fills and one-hots its input.

    Adam minimises the summed log loss plus `alpha / 2` times the squared parameters. The fit is
    a running average of its recent steps.

    Args:
        hidden_layer_sizes: The number of units in each hidden layer.
        alpha: The strength of the penalty.
        batch_size: Rows in a step. "auto" is a quarter of the table, and at most 256.
        max_epochs: The most passes over the rows.
        early_stopping: Keep the epoch with the best held-out log loss. Up to 2,000 rows that is
            found by 5-fold cross-validation, and the network learns from every row. A larger
            table holds out a tenth.
        random_state: A seed, a NumPy generator, or None for a different fit each time.
        learning_rate: Adam's step size.
        text: Columns of raw text, by name, position or selector. Their words are counted.
        categorical: Columns to read as categories whatever their type.

    Examples:
        >>> model = MLPClassifier().fit([[0.0], [1.0], [3.0], [4.0]], ["a", "a", "b", "b"])
        >>> model.predict([[3.5]]).tolist()
        ['b']
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        alpha: float = 0.3,
        batch_size: int | str = "auto",
        max_epochs: int = 200,
        early_stopping: bool = True,
        random_state: Any = 0,
        *,
        learning_rate: float = 0.005,
        text: Any = None,
        categorical: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.alpha = alpha
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.early_stopping = early_stopping
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.text = text
        self.categorical = categorical

    def _hidden_sizes(self) -> list[Any]:
        sizes = self.hidden_layer_sizes
        return list(sizes) if isinstance(sizes, Iterable) else [sizes]

    def _check_settings(self) -> None:
        for size in self._hidden_sizes():
            check_count("Each of hidden_layer_sizes", size)
        check_positive("alpha", self.alpha, or_zero=True)
        check_count("max_epochs", self.max_epochs)
        check_positive("learning_rate", self.learning_rate)
        if self.batch_size != "auto":
            check_count('batch_size, if not "auto",', self.batch_size)
        if self.early_stopping not in (True, False):
            raise ValueError(f"early_stopping must be True or False, not {self.early_stopping!r}.")

    @torch.inference_mode()
    def _train(
        self, design: Design, table: Table, labels: Labels, workers: int
    ) -> tuple[list[Layer], int]:
        sizes = [design.width, *map(int, self._hidden_sizes()), labels.n_classes]
        _check_size(sizes)
        rng = _generator(self.random_state)
        rows = TrainingRows(design, table, labels)
        batch_size = int(
            min(256, math.ceil(len(rows) / MIN_STEPS))
            if self.batch_size == "auto"
            else min(len(rows), int(self.batch_size))
        )
        n_steps = math.ceil(len(rows) / batch_size)
        total = labels.counts.sum()
        patience = int(np.clip(2000 // n_steps, 3, 20))

        # One network for each held-out set. After folds comes one more that sees every row.
        held_out = rows.held_out(rng) if self.early_stopping else []
        left_out = held_out if len(held_out) == 1 else [*held_out, np.empty(0, np.intp)]
        seen = [np.delete(np.arange(len(rows)), unseen) for unseen in left_out]
        if len(held_out) > 1:  # the last is judged on the classes too rare to hold out
            rare = np.delete(np.arange(len(rows)), np.concatenate(held_out))
            held_out = [*held_out, rare.repeat(RARE_ROW_VOTES)]
        seed = int(rng.integers(2**63))
        networks = [Network(sizes, labels.counts / total, design.is_sparse, seed) for _ in seen]
        kept, best, best_loss, last_gain = networks[-1], networks[-1].average, math.inf, 0

        with progress_bar("Training the MLP", self.max_epochs) as advance:
            for epoch in range(1, self.max_epochs + 1):
                for network, own in zip(networks, seen, strict=True):
                    size = batch_size if network is kept else math.ceil(len(own) / n_steps)
                    for terms, codes, weights in rows.batches(rng.permutation(own), size):
                        network.backward(terms, codes, weights)
                        decay = self.alpha * len(codes) / total
                        network.step(self.learning_rate, decay, min(n_steps, 200))
                advance()
                if not held_out:
                    continue
                loss = _held_out_loss(networks, held_out, rows)
                if loss < best_loss - MIN_GAIN:
                    last_gain = epoch
                if loss < best_loss + SLACK / sum(map(len, held_out)):
                    best, best_loss = kept.average.clone(), min(loss, best_loss)
                if epoch - last_gain >= patience:
                    break
        if not best.isfinite().all():
            raise ValueError("The MLP's training diverged. Lower learning_rate.")
        return kept.as_layers(best), epoch


def _held_out_loss(networks: list[Network], sets: list[np.ndarray], rows: TrainingRows) -> float:
    loss, total = 0.0, 0.0
    for network, held_out in zip(networks, sets, strict=True):
        for terms, codes, weights in rows.batches(held_out, 1024):
            weights = np.ones(len(codes)) if weights is None else weights
            loss += float(weights @ network.log_losses(terms, codes))
            total += float(weights.sum())
    return loss / total


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        check_count("random_state, if not None or a generator,", random_state, least=0)
    return np.random.default_rng(random_state)


def _check_size(sizes: list[int]) -> None:
    count = sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    if count > MAX_PARAMETERS:
        raise ValueError(
            f"Layers of {sizes} units need {count:,} weights, past the limit of "
            f"{MAX_PARAMETERS:,}. Use fewer features or smaller hidden_layer_sizes."
        )
