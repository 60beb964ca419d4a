"""Case-insensitive lookup of a test set's words, with subword vectors for OOV words."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from w2vcli.data.vector_set import Matrix, VectorSet, decode_word
from w2vcli.vectors.lookup import compute_oov_vectors
from w2vcli.vectors.search import Rows


class Lexicon:
    """Assigns each word an id: its row, or an id >= `row_count` if it is out of vocabulary.

    Unless `keep_case` is set, words that differ only in case map to the first such row."""

    def __init__(self, vectors: VectorSet, *, keep_case: bool = False) -> None:
        self.vectors, self.row_count = vectors, len(vectors.words)
        self._fold_case: Callable[[str], str] = str if keep_case else str.upper
        self._keep_case = keep_case
        self._text = decode_word(b"\n".join(vectors.words))
        folded = self._fold_case(self._text).split("\n")
        self._ids = dict(zip(reversed(folded), reversed(range(self.row_count)), strict=True))
        self._oov_words: list[str] = []

    def get_ids(self, words: Iterable[str]) -> Rows:
        return np.fromiter(map(self._get_id, words), np.int64)

    def get_exact_ids(self, words: Iterable[bytes]) -> Rows:
        """Like `get_ids`, but an exact match wins, since item names may differ only in case."""
        rows = self.vectors.row_index
        ids = (rows[word] if word in rows else self._get_id(decode_word(word)) for word in words)
        return np.fromiter(ids, np.int64)

    def _get_id(self, word: str) -> int:
        next_id = self.row_count + len(self._oov_words)
        word_id = self._ids.setdefault(self._fold_case(word), next_id)
        if word_id == next_id:
            self._oov_words.append(word)
        return word_id

    @cached_property
    def _is_lowercase_model(self) -> bool:
        """A model trained on lowercase text has no n-gram with an uppercase letter."""
        return not self._keep_case and self._text == self._text.lower()

    def get_vectors(self, ids: Rows) -> tuple[Matrix, NDArray[np.bool_]]:
        """Return a [len(ids), dim] matrix and a mask of the ids with a vector (else zeros)."""
        has_vector = ids < self.row_count
        matrix = np.zeros((len(ids), self.vectors.matrix.shape[1]), np.float32)
        matrix[has_vector] = self.vectors.matrix[ids[has_vector]]
        if self.vectors.get_oov_vector and len(oov := np.flatnonzero(~has_vector)):
            words = [self._oov_words[word_id - self.row_count] for word_id in ids[oov].tolist()]
            if self._is_lowercase_model:
                words = [word.lower() for word in words]
            encoded = [word.encode(errors="surrogateescape") for word in words]
            matrix[oov] = compute_oov_vectors(self.vectors, encoded)
            has_vector[oov] = matrix[oov].any(axis=1)
        return matrix, has_vector
