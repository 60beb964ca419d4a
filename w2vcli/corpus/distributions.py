"""word2vec.c's two distributions over a vocabulary. Both exclude row 0, `</s>`."""

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable
from w2vcli.settings import Formula


def compute_keep_probabilities(
    vocabulary: WordTable, sample: float, formula: Formula = "word2vec"
) -> NDArray[np.float32]:
    """Return each row's probability of being kept by subsampling."""
    counts = np.asarray(vocabulary.get_counts())
    keep = np.ones(len(counts), np.float32)
    if not 0 < sample < 1:
        return keep
    if formula == "paper":
        ratio: NDArray[np.float64] = sample * float(counts[1:].sum()) / counts[1:]
        keep[1:] = np.sqrt(ratio).clip(max=1)
    else:  # rounded at each step as word2vec.c rounds it
        min_threshold = np.finfo(np.float32).tiny ** 0.5  # keeps the quotient finite
        threshold = max(np.float32(sample) * np.float32(counts.sum()), np.float32(min_threshold))
        ratio = (counts[1:].astype(np.float32) / threshold).astype(np.float64)
        # One nested expression would take mypy 20 s, as it tries NumPy's overloads at each level.
        kept_counts = (np.sqrt(ratio) + 1) * float(threshold)
        keep[1:] = (kept_counts / counts[1:]).clip(max=1)
    return keep


def compute_keep_thresholds(keep: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Return each row's largest 16-bit draw that keeps it, by word2vec.c's keep >= draw / 2**16."""
    return np.minimum(keep.astype(np.float64) * 2**16, 2**16 - 1).astype(np.uint16)


def compute_negative_probabilities(vocabulary: WordTable, exponent: float) -> NDArray[np.float64]:
    """Return each row's probability of being drawn as a negative sample."""
    weights = np.zeros(len(vocabulary))
    weights[1:] = np.asarray(vocabulary.get_counts())[1:].astype(np.float64) ** exponent
    weights /= weights.sum()
    return weights
