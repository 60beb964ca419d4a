"""Estimate word counts for a vector file, which is sorted by frequency but stores no counts."""

import numpy as np
from numpy.typing import NDArray

from w2vcli.settings import VocabularySettings

# In natural text, counts decay as 1 / rank up to about this rank, and faster beyond it.
_CORE_WORD_COUNT = 3000


def estimate_counts(word_count: int) -> NDArray[np.uint64]:
    """Return Zipf-distributed counts by rank, scaled so that the last is the default min_count."""
    ranks = np.arange(1, word_count + 1, dtype=np.float64)
    frequencies = 1 / (ranks * np.sqrt(np.maximum(ranks, _CORE_WORD_COUNT)))
    counts: NDArray[np.float64] = frequencies * (VocabularySettings.min_count / frequencies[-1])
    return np.rint(counts).astype(np.uint64)
