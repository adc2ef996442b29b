"""Turn a chunk's (rows, classes) log scores into probabilities, in place."""

import numpy as np


def shift_to_best(scores: np.ndarray) -> np.ndarray:
    scores -= scores.max(axis=1, keepdims=True)
    return scores


def softmax(scores: np.ndarray) -> np.ndarray:
    np.exp(shift_to_best(scores), out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def log_softmax(scores: np.ndarray) -> np.ndarray:
    scores -= np.log(np.exp(shift_to_best(scores)).sum(axis=1, keepdims=True))
    return scores
