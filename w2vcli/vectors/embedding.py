"""A vector for each line of text: the mean of its words' unit vectors."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain, islice
from string import punctuation
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.line_means import PartialMeans
from w2vcli._native.words import NO_WORD
from w2vcli.corpus.counting import scan_chunks
from w2vcli.data.vector_set import Matrix, VectorSet
from w2vcli.data.zipf import estimate_counts
from w2vcli.errors import SettingError, format_word, warn
from w2vcli.files.inputs import Source
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import SIF_SMOOTHING, Weighting
from w2vcli.system.threads import map_in_order
from w2vcli.vectors.lookup import compute_oov_vectors
lazy from w2vcli.vectors.classifiers import compute_hidden_layers

LINE_END = NO_WORD

# Bounds the matrix elements that a job allocates: one row per line and one per OOV word.
_MAX_JOB_VALUES = 2**19
# Case and punctuation make about 20% of raw English tokens OOV, and almost none after tokenizing.
_MAX_UNTOKENIZED_FRACTION = 0.05
_MIN_SAMPLE_TOKENS, _MAX_SAMPLE_TOKENS = 100, 2000
_CLASSIFIER_BATCH_LINES = 2**12


class Tokens(NamedTuple):
    """A chunk of text, which may start and end in the middle of a line."""

    words: list[bytes]  # distinct
    ids: NDArray[np.uint32]  # each an index into `words`, or LINE_END


class _Job(NamedTuple):
    tokens: Tokens
    rows: NDArray[np.int64]  # for each of `tokens.words`; -1 if OOV
    weights: NDArray[np.float32]


def read_tokens(
    sources: Sequence[Source], threads: int, progress: Progress = SILENT
) -> Iterator[Tokens]:
    """As in `paste`, only a line feed or the end of a file ends a line."""
    for chunk in scan_chunks(sources, threads, progress):
        words, ids = chunk.get_types_and_ids()
        yield Tokens(words, np.asarray(ids))


def _compute_sif_weights(vectors: VectorSet) -> NDArray[np.float32]:
    """Smooth inverse frequency (Arora, Liang and Ma, 2017). `</s>` is not a word, so it is
    excluded from the ranks and the total count."""
    is_word = np.arange(len(vectors.words)) != vectors.row_index.get(b"</s>", -1)
    if vectors.counts is None:
        ranks = np.maximum(np.cumsum(is_word), 1)
        counts = estimate_counts(int(ranks[-1]))[ranks - 1].astype(np.float64)
    else:
        counts = vectors.counts.astype(np.float64)
    frequencies = counts / max(counts[is_word].sum(), 1)
    return np.asarray(SIF_SMOOTHING / (SIF_SMOOTHING + frequencies), np.float32)


class Embedder:
    def __init__(self, vectors: VectorSet, weighting: Weighting) -> None:
        if not isinstance(weighting, str) or weighting not in get_args(Weighting):
            raise SettingError(f"--weights {weighting!r} is unknown; expected 'mean' or 'sif'")
        self._vectors, self.dim = vectors, vectors.matrix.shape[1]
        self._weights = _compute_sif_weights(vectors) if weighting == "sif" else None

    def _split_into_jobs(self, tokens: Tokens) -> Iterator[_Job]:
        rows = np.asarray(self._vectors.row_index.find_all(tokens.words))
        weights = np.ones(len(rows), np.float32)  # an OOV word is rare, so its SIF weight is 1
        if self._weights is not None:
            np.copyto(weights, self._weights[rows], where=rows >= 0)
        if self._vectors.get_oov_vector:
            allocates_row = np.append(rows < 0, True).take(tokens.ids, mode="clip")
        else:
            allocates_row = tokens.ids == LINE_END
        step = max(_MAX_JOB_VALUES // self.dim, 1)
        for ids in np.split(tokens.ids, np.flatnonzero(allocates_row)[step::step]):
            yield _Job(Tokens(tokens.words, ids), rows, weights)

    def _run_job(self, job: _Job) -> PartialMeans:
        (words, ids), rows, weights = job
        matrix, oov_vectors = self._vectors.matrix, np.empty((0, self.dim), np.float32)
        if self._vectors.get_oov_vector:
            occurs = np.zeros(len(words) + 1, np.bool_)
            occurs.put(ids, True, mode="clip")  # LINE_END is clipped to the extra element
            oov_ids = np.flatnonzero(occurs[:-1] & (rows < 0))
            oov_vectors = compute_oov_vectors(self._vectors, [words[i] for i in oov_ids.tolist()])
            rows = rows.copy()
            rows[oov_ids] = len(matrix) + np.arange(len(oov_ids))
        return PartialMeans(ids, rows, weights, matrix, oov_vectors)

    def _warn_if_untokenized(self, job: _Job, name: str) -> None:
        """Untokenized text still has known words on every line, so nothing else would report it."""
        ids = job.tokens.ids[:_MAX_SAMPLE_TOKENS]
        ids = ids[ids != LINE_END]
        if len(ids) < _MIN_SAMPLE_TOKENS:
            return
        unknown = [job.tokens.words[word] for word in ids[job.rows[ids] < 0].tolist()]
        stripped = [word.decode(errors="replace").lower().strip(punctuation) for word in unknown]
        stripped_rows = self._vectors.row_index.find_all([word.encode() for word in stripped])
        near_misses = np.flatnonzero(np.asarray(stripped_rows) >= 0)
        if len(near_misses) > _MAX_UNTOKENIZED_FRACTION * len(ids):
            warn(
                f"{name}: {len(near_misses) / len(ids):.0%} of its first words, such as "
                f"{format_word(unknown[near_misses[0]])}, are unknown only because of case or "
                "punctuation; preprocess it like the training text, such as with `w2v tokenize`"
            )

    def embed_lines(self, text: Iterable[Tokens], name: str, threads: int) -> Iterator[Matrix]:
        """Yield [line_count, dim] blocks. A line with no known word gives zeros."""
        jobs = (job for tokens in text for job in self._split_into_jobs(tokens))
        first_jobs = list(islice(jobs, 2))
        if first_jobs:
            self._warn_if_untokenized(first_jobs[0], name)
        if len(first_jobs) < 2:  # starting a thread would take longer than the job
            threads = 1
        partial_sum = np.zeros(self.dim + 1)
        line_count = zero_count = first_zero_line = 0
        for block in map_in_order(self._run_job, chain(first_jobs, jobs), threads):
            partial_sum = block.complete_first_line(partial_sum)
            if len(zero_rows := np.flatnonzero(block.line_weights == 0)):
                zero_count += len(zero_rows)
                first_zero_line = first_zero_line or line_count + int(zero_rows[0]) + 1
            if len(block.means):
                line_count += len(block.means)
                yield block.means
        if zero_count:
            warn(
                f"{name}: {zero_count:,} of {line_count:,} line(s) have no known word, "
                f"so their rows are zeros; the first is line {first_zero_line:,}"
            )


class _ClassifierEmbedder(Embedder):
    """A line's vector is the hidden layer of fastText's classifier."""

    def embed_lines(self, text: Iterable[Tokens], name: str, threads: int) -> Iterator[Matrix]:
        def iter_lines() -> Iterator[list[bytes]]:
            line: list[bytes] = []
            for words, ids in text:
                for word in ids.tolist():
                    if word == LINE_END:
                        yield line
                        line = []
                    else:
                        line.append(words[word])

        batches = batched(iter_lines(), _CLASSIFIER_BATCH_LINES, strict=False)
        return map_in_order(partial(compute_hidden_layers, self._vectors), batches, threads)


def make_embedder(vectors: VectorSet, weighting: Weighting) -> Embedder:
    is_classifier = vectors.classifier is not None and weighting == "mean"
    return (_ClassifierEmbedder if is_classifier else Embedder)(vectors, weighting)
