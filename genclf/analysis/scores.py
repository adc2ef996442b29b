"""What is kept of each held-out prediction, and the scores made from that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)
CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Predictions:
    """One entry for each test of a row. The last three are NaN without probabilities."""

    truth: np.ndarray
    predicted: np.ndarray
    likeliest: np.ndarray  # differs from `predicted` where a model has its own threshold
    of_truth: np.ndarray  # NaN also where the training rows lacked the true class
    confidence: np.ndarray
    brier: np.ndarray

    @classmethod
    def of_labels(cls, truth: np.ndarray, predicted: np.ndarray) -> "Predictions":
        unknown = np.full(len(truth), np.nan)
        return cls(truth, predicted, predicted, unknown, unknown, unknown)

    @classmethod
    def of_probabilities(
        cls, truth: np.ndarray, proba: np.ndarray, columns: np.ndarray
    ) -> "Predictions":
        """`columns` holds the class code of each column of `proba`."""
        is_truth = truth[:, None] == columns
        of_truth = proba.sum(axis=1, where=is_truth)
        brier = np.maximum(np.square(proba).sum(axis=1) - 2 * of_truth + 1, 0)
        likeliest = columns[proba.argmax(axis=1)]
        return cls(truth, likeliest, likeliest, of_truth, proba.max(axis=1), brier)

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def has_probabilities(self) -> bool:
        return not np.isnan(self.confidence).any()

    @property
    def log_losses(self) -> np.ndarray:
        return -np.log(self.of_truth.clip(SMALLEST_PROBABILITY, 1)) + 0.0

    @property
    def mistakes(self) -> np.ndarray:
        return (self.predicted != self.truth).astype(np.float64)

    def calibration_bins(
        self, n_bins: int = CALIBRATION_BINS
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each occupied bin of confidence: its rows, mean confidence, and share correct."""
        bins = np.minimum((self.confidence * n_bins).astype(np.intp), n_bins - 1)
        rows, confidence, correct = (
            np.bincount(bins, values)[np.unique(bins)]
            for values in (None, self.confidence, self.likeliest == self.truth)
        )
        return rows, confidence / rows, correct / rows

    @property
    def calibration_error(self) -> float:
        if not self.has_probabilities:
            return np.nan
        rows, confidence, correct = self.calibration_bins()
        return float(np.average(abs(confidence - correct), weights=rows))


def known_mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def standard_error(values: np.ndarray, units: np.ndarray) -> float:
    """Of `known_mean(values)`, when only the units (rows, or groups) are independent."""
    known = ~np.isnan(values)
    n_units = len(np.unique(units[known]))
    if n_units < 2:
        return np.nan
    totals = np.bincount(units[known], values[known] - known_mean(values))
    return float(np.sqrt(np.square(totals).sum() * n_units / (n_units - 1)) / known.sum())
