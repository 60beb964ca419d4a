"""Word vectors in memory."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
lazy from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from w2vcli.data.row_index import RowIndex
from w2vcli.errors import UnknownWordError, format_word

Matrix = NDArray[np.float32]

_MAX_SUGGESTION_CANDIDATES = 100_000  # the most frequent words; searching more would be slow
_NUMERIC_ID = re.compile(rb"-?\d+(\.\d+)?")  # similar digits do not imply a related item


def decode_word(word: bytes) -> str:
    return word.decode(errors="surrogateescape")


def normalize_rows(matrix: Matrix) -> Matrix:
    """Return a copy whose rows have unit L2 norm. Zero rows stay zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    normalized: Matrix = matrix * scales[:, None]
    return normalized


@dataclass(frozen=True, eq=False)
class Predictor:
    """The negative-sampling output layer, which scores the context words of a word."""

    output_weights: Matrix  # shape (word count, dim)
    ns_exponent: float


@dataclass(frozen=True, eq=False)
class Classifier:
    """The parameters of a supervised fastText model that its sentence vectors depend on."""

    bucket_rows: Matrix
    word_ngrams: int  # the maximum word n-gram length (fastText's -wordNgrams)


@dataclass(frozen=True, eq=False)
class VectorSet:
    """Words, their vectors, and any other model data that was stored with them. Queries,
    evaluation and warm starts depend on this type and not on a file format."""

    words: list[bytes]  # unique
    matrix: Matrix  # shape (len(words), dim)
    counts: NDArray[np.uint64] | None = None  # each word's corpus frequency
    predictor: Predictor | None = None
    # Computes an out-of-vocabulary word's vector from its character n-grams.
    get_oov_vector: Callable[[bytes], Matrix] | None = None
    settings: Mapping[str, Any] = frozendict()  # the TrainSettings that the file records
    classifier: Classifier | None = None

    @cached_property
    def row_index(self) -> RowIndex:
        return RowIndex(self.words)

    def get_row(self, word: bytes, *, suggest: bool = True) -> int:
        if word in self.row_index:
            return self.row_index[word]
        hint = "check its spelling and case"
        if _NUMERIC_ID.fullmatch(word):
            hint = "check that this ID occurs at least -min-count times in the training data"
        elif suggest and (matches := self._find_close_matches(word)):
            hint = f"did you mean {', '.join(map(format_word, matches))}?"
        raise UnknownWordError(f"{format_word(word)} is not among the vectors; {hint}")

    def _find_close_matches(self, word: bytes) -> list[bytes]:
        frequent = reversed(self.words[:_MAX_SUGGESTION_CANDIDATES])
        candidates = (w for w in frequent if abs(len(w) - len(word)) <= 3)
        lowercase = {decode_word(w).lower(): w for w in candidates if not _NUMERIC_ID.fullmatch(w)}
        matches = get_close_matches(decode_word(word).lower(), lowercase, 3, 0.7)
        return [lowercase[match] for match in matches]
