"""A model's weights, and the state of its training."""

import math
import mmap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.training_run import get_row_stride
from w2vcli._native.words import WordTable
from w2vcli.data.rare_counts import RareCounts
from w2vcli.data.subwords import NgramRows, NgramScheme, SharedNgrams, Subwords
from w2vcli.data.vector_set import Matrix, Predictor, VectorSet
from w2vcli.settings import TrainSettings
from w2vcli.system.resources import get_memory_usage, require_memory

_HUGE_PAGE_BYTES = 2**21
_TABLE_BYTES_PER_ROW = 48  # the sampling tables
_PATH_BYTES_PER_ROW = 128  # a Huffman path of 30 steps

# A key of `Model.extras`, present if a warm start had outlier rows: the power of two that divides
# each input row while it is trained.
NORM_DIVISORS = "norm_divisors"


def allocate_aligned_zeros(row_count: int, stride: int) -> Matrix:
    """A page uses memory only once it is touched. Rows are accessed at random, so without huge
    pages most accesses would miss the TLB."""
    try:
        memory = mmap.mmap(-1, 4 * row_count * stride + _HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    floats = np.frombuffer(memory, np.float32)
    if len(memory) > 2 * _HUGE_PAGE_BYTES:
        with suppress(AttributeError, OSError):  # only Linux has them
            memory.madvise(mmap.MADV_HUGEPAGE)
    start = -floats.ctypes.data % _HUGE_PAGE_BYTES // 4
    return floats[start : start + row_count * stride].reshape(row_count, stride)


def _require_model_memory(row_count: int, settings: TrainSettings, byte_count: int) -> None:
    require_memory(
        byte_count,
        f"a model of {row_count:,} words at --size {settings.size}",
        "lower --size or --threads, raise --min-count or set --max-vocab",
    )


@dataclass(frozen=True)
class Model:
    """Each matrix is [rows, stride], zero-padded past `size`. The vocabulary's rows come first, and
    then those of the pretrained words that this run does not train."""

    vocabulary: WordTable
    pretrained_only_words: list[bytes]
    size: int
    input_weights: Matrix
    output_weights: Matrix | None  # with negative sampling
    hs_weights: Matrix | None  # with hierarchical softmax
    initial_memory_usage: int  # in bytes, before any row was touched
    # After a warm start: how often each row's word has occurred, in all runs.
    total_counts: NDArray[np.uint64] | None = None
    order: NDArray[np.uint32] | None = None  # and the rows in the order of the output
    rare_counts: RareCounts | None = None  # of the words that have no row yet
    # A power of two. The input rows are trained at this multiple of their output norm.
    scale: float = 1
    ngrams: NgramRows | None = None  # with subwords
    # Any further state of the run, which a checkpoint keeps.
    extras: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def allocate(
        cls,
        vocabulary: WordTable,
        settings: TrainSettings,
        pretrained_only_words: Sequence[bytes] = (),
    ) -> Model:
        row_count, stride = (
            len(vocabulary) + len(pretrained_only_words),
            get_row_stride(settings.size),
        )
        total_row_count, ngrams = (1 + bool(settings.negative) + settings.hs) * row_count, None
        if settings.subwords:
            scheme = NgramScheme(settings.minn, settings.maxn, settings.bucket)
            shared = SharedNgrams(
                scheme, [*vocabulary.get_text().split(b"\n"), *pretrained_only_words]
            )
            total_row_count += (shared.row_count + row_count) * 3 // 2  # with scratch rows
        _require_model_memory(row_count, settings, total_row_count * stride * 4)
        if settings.subwords:
            ngrams = NgramRows(shared, allocate_aligned_zeros(shared.row_count + row_count, stride))
        return cls(
            vocabulary,
            list(pretrained_only_words),
            settings.size,
            input_weights=allocate_aligned_zeros(row_count, stride),
            output_weights=allocate_aligned_zeros(row_count, stride) if settings.negative else None,
            hs_weights=allocate_aligned_zeros(row_count, stride) if settings.hs else None,
            initial_memory_usage=get_memory_usage(),
            ngrams=ngrams,
        )

    def require_training_memory(self, settings: TrainSettings, copied_row_count: int) -> None:
        """Check for the untouched rows, an engine's tables, and its copies of each matrix."""
        row_count = len(self.input_weights)
        filled = max(get_memory_usage() - self.initial_memory_usage, 0)  # as from a checkpoint
        untouched = max(sum(matrix.nbytes for matrix in self.matrices) - filled, 0)
        tables = row_count * (_TABLE_BYTES_PER_ROW + settings.hs * _PATH_BYTES_PER_ROW)
        copies = len(self.matrices) * copied_row_count * self.input_weights.strides[0]
        _require_model_memory(row_count, settings, untouched + tables + copies)

    @property
    def matrices(self) -> list[Matrix]:
        return [
            matrix
            for matrix in (self.input_weights, self.output_weights, self.hs_weights)
            if matrix is not None
        ]

    @property
    def words(self) -> list[bytes]:
        return self.vocabulary.get_text().split(b"\n") + self.pretrained_only_words

    def add_context(self) -> None:
        """Make each word's vector the sum of its input and output rows. Training is then over."""
        assert self.output_weights is not None
        # Users see the input rows divided by `scale`, and the output rows multiplied by it.
        output = (
            self.output_weights
            if self.scale == 1
            else self.output_weights * np.float32(self.scale**2)
        )
        np.add(self.input_weights, output, out=self.input_weights)

    def _make_subwords(self, threads: int) -> Subwords | None:
        if self.ngrams is None:
            return None
        subwords = self.ngrams.build_subwords(self.vectors, threads)
        if self.scale == 1:
            return subwords
        return replace(subwords, rows=subwords.rows / np.float32(self.scale))

    def make_vector_set(self, settings: TrainSettings, threads: int = 1) -> VectorSet:
        """Return the vectors in output order and at output scale."""
        words, matrix, output = self.words, self.vectors, self.context_vectors
        counts, order = self.total_counts, self.order
        if counts is None:
            counts = np.asarray(self.vocabulary.get_counts())
        if order is not None:
            words, counts, matrix = [words[row] for row in order], counts[order], matrix[order]
            matrix /= np.float32(self.scale)
            if output is not None:
                output = output[order]
                output *= np.float32(self.scale)
        predictor = None if output is None else Predictor(output, settings.ns_exponent)
        subwords = self._make_subwords(threads)
        return VectorSet(words, matrix, counts, predictor, subwords, settings.describe())

    @property
    def vectors(self) -> Matrix:
        return self.input_weights[:, : self.size]

    @property
    def context_vectors(self) -> Matrix | None:
        return None if self.output_weights is None else self.output_weights[:, : self.size]


class EpochStats(NamedTuple):
    """For an epoch or a part of one. The field names are keys in checkpoints, and match
    w2v_totals in csrc/model/run.h."""

    words: int = 0
    kept: int = 0
    predictions: int = 0
    weight: float = 0
    loss: float = 0

    def add(self, *others: EpochStats) -> EpochStats:
        return EpochStats._make(map(sum, zip(self, *others, strict=True)))

    @property
    def mean_loss(self) -> float | None:
        return self.loss / self.predictions if self.predictions else None

    @property
    def untrained_loss(self) -> float:
        """The loss if every score were 0."""
        return self.weight * math.log(2)


class TrainingState(NamedTuple):
    epochs: Sequence[EpochStats] = ()  # those that are finished
    block: int = 0  # the blocks of the next epoch that are trained
    partial: EpochStats = EpochStats()  # and their statistics

    @property
    def words(self) -> int:
        return self.partial.add(*self.epochs).words
