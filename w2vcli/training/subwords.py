"""The initial and final weights of a model with subwords."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.subwords import add_indexed_rows
from w2vcli.data.model import Model
from w2vcli.data.subwords import IndexLists, Subwords
from w2vcli.data.vector_set import Matrix
from w2vcli.settings import TrainSettings
from w2vcli.system.threads import for_each_range

# A rare word's random initialization stays in its private rows as noise.
_INITIAL_SCALE = 0.3

# Each round fits the last one's residual. A few capture what words have in common; more would
# spread each word's own meaning over its rarer n-grams, which does not help unseen words.
_FITTING_ROUNDS = 4

# Chosen by the scores on the benchmark corpus. At 0.5 every direction would have the same variance.
_FLATTENING_EXPONENTS = {"skip-gram": 0.25, "cbow": 0.1}
_VARIANCE_FLOOR = 0.2  # of the mean, so that a direction that holds only noise is not amplified
_VARIANCE_SAMPLE_ROWS = 2**16


class UpdateScales(NamedTuple):
    """The fraction of its update, from 0 to 1, that each word and each shared n-gram gets."""

    words: NDArray[np.float64]
    ngrams: NDArray[np.float64]


def scale_initial_rows(model: Model) -> None:
    """Shrink the random input rows. The n-grams start at zero."""
    np.multiply(model.input_weights, np.float32(_INITIAL_SCALE), out=model.input_weights)


def _add_weighted_sums(
    lists: IndexLists, rows: Matrix, weights: NDArray[np.float64], sums: Matrix, thread_count: int
) -> None:
    """Add to each row of `sums` its weight times the sum of the rows that its list names."""

    def add_range(start: int, stop: int) -> None:
        part = np.zeros((stop - start, sums.shape[1]), np.float32)
        add_indexed_rows((lists.starts[start : stop + 1], lists.entries), rows, part)
        sums[start:stop] += part * weights[start:stop, None].astype(np.float32)

    for_each_range(add_range, len(sums), sums.strides[0], thread_count)


def _fit_ngrams(model: Model, is_old: NDArray[np.bool_], thread_count: int) -> None:
    """Find shared rows whose means come near the old words' vectors."""
    assert model.ngrams is not None
    shared, rows = model.ngrams.shared, model.ngrams.shared_rows
    ngram_words = shared.list_words_by_ngram()
    word_weights = 1 / ngram_words.sum_values(is_old).clip(1)
    ngram_weights = is_old / -shared.ngrams_by_word.lengths.clip(1)
    errors = np.empty_like(model.input_weights)
    for _ in range(_FITTING_ROUNDS):
        np.multiply(model.input_weights, is_old[:, None], out=errors)
        _add_weighted_sums(shared.ngrams_by_word, rows, ngram_weights, errors, thread_count)
        _add_weighted_sums(ngram_words, errors, word_weights, rows, thread_count)


def initialize_from_pretrained(
    model: Model, pretrained: Subwords | None, is_old: NDArray[np.bool_], thread_count: int
) -> None:
    """Initialize the n-grams from the old words, which have their vectors, and then each new word
    from its n-grams."""
    assert model.ngrams is not None
    shared, rows = model.ngrams.shared, model.ngrams.shared_rows
    if pretrained and pretrained.scheme == shared.scheme:
        buckets, scale = shared.list_buckets(), np.float32(model.scale)

        def copy_range(start: int, stop: int) -> None:
            old_rows = pretrained.get_bucket_rows(buckets[start:stop])[:, : model.size]
            rows[1 + start : 1 + stop, : model.size] = old_rows * scale

        for_each_range(copy_range, len(buckets), rows.strides[0], thread_count)
    else:
        _fit_ngrams(model, is_old, thread_count)
    _add_weighted_sums(
        shared.ngrams_by_word, rows, ~is_old / shared.bag_sizes, model.input_weights, thread_count
    )


def compute_update_scales(
    model: Model,
    old_counts: NDArray[np.float64],
    new_counts: NDArray[np.float64],
    settings: TrainSettings,
) -> UpdateScales:
    """Return each row's fraction of occurrences that are new. The counts are by word."""
    assert model.ngrams is not None
    ngram_words = model.ngrams.shared.list_words_by_ngram()

    def compute_scales(old: NDArray[np.float64], new: NDArray[np.float64]) -> NDArray[np.float64]:
        if settings.freeze:
            return np.asarray(old == 0, np.float64)
        return np.asarray(new / (new + settings.init_weight * old).clip(1e-9))

    ngram_scales = compute_scales(
        ngram_words.sum_values(old_counts), ngram_words.sum_values(new_counts)
    )
    return UpdateScales(compute_scales(old_counts, new_counts), ngram_scales)


def flatten_spectrum(model: Model, settings: TrainSettings, thread_count: int) -> None:
    """Shrink the input weights' top principal components, and stretch the output weights along
    them, so that no prediction changes.

    Training fixes only the product of the two matrices. Shared n-grams leave most of the input
    variance in a few directions, which then dominate the cosines."""
    assert model.ngrams is not None
    rows = model.vectors[1:_VARIANCE_SAMPLE_ROWS]
    if len(rows) <= model.size:  # the covariance would be singular
        return
    counts = np.asarray(model.vocabulary.get_counts())[1 : 1 + len(rows)]
    weighted = rows * np.sqrt(counts / counts[0].clip(1), dtype=np.float32)[:, None]
    moments = (weighted.T @ rows).astype(np.float64)
    if not (np.isfinite(moments).all() and moments.any()):  # the health checks report it
        return
    variances, directions = np.linalg.eigh(moments)
    power = _FLATTENING_EXPONENTS[settings.model_name]
    scales = (variances + _VARIANCE_FLOOR * variances.mean()) ** -power
    scales *= np.sqrt(variances.sum() / (variances @ scales**2))  # it preserves the mean norm

    def scale_components(matrix: Matrix, factors: NDArray[np.float64]) -> None:
        transform = (directions * factors @ directions.T).astype(np.float32)

        def transform_range(start: int, stop: int) -> None:
            matrix[start:stop, : model.size] = matrix[start:stop, : model.size] @ transform

        for_each_range(transform_range, len(matrix), matrix.strides[0], thread_count)

    for matrix in (model.input_weights, model.ngrams.shared_rows):
        scale_components(matrix, scales)
    for matrix in model.matrices[1:]:
        scale_components(matrix, 1 / scales)
