"""A word's vector: its row, or for an out-of-vocabulary (OOV) word the mean of its n-gram rows."""

import numpy as np

from w2vcli.data.subwords import get_subwords
from w2vcli.data.vector_set import Matrix, VectorSet


def compute_oov_vectors(vectors: VectorSet, words: list[bytes]) -> Matrix:
    """Return [len(words), dim], with zeros for a word that has no n-gram. Requires subwords."""
    assert vectors.get_oov_vector is not None
    if subwords := get_subwords(vectors.get_oov_vector):  # one native call, which releases the GIL
        return subwords.compute_oov_vectors(words)
    dim = vectors.matrix.shape[1]
    return np.array(list(map(vectors.get_oov_vector, words)), np.float32).reshape(-1, dim)


def look_up_word(vectors: VectorSet, word: bytes, suggest: bool) -> tuple[int | None, Matrix]:
    """Return the row index (None if OOV) and the vector, which may be a view of the matrix.

    Raises `UnknownWordError` if there is no vector, with similar spellings if `suggest`."""
    is_composable = vectors.get_oov_vector and word not in vectors.row_index and word.strip()
    if is_composable and (vector := compute_oov_vectors(vectors, [word])[0]).any():
        return None, vector
    row = vectors.get_row(word, suggest=suggest)
    return row, vectors.matrix[row]
