"""Turn a chunk's (rows, classes) log scores into probabilities, in place."""

import numpy as np

from genclf.runtime.elementwise import exp_in_place


def shift_to_best(scores: np.ndarray) -> np.ndarray:
    scores -= scores.max(axis=1, keepdims=True)
    return scores


def softmax(scores: np.ndarray) -> np.ndarray:
    exp_in_place(shift_to_best(scores))
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def log_softmax(scores: np.ndarray) -> np.ndarray:
    scores -= np.log(exp_in_place(shift_to_best(scores).copy(order="K")).sum(axis=1, keepdims=True))
    return scores
