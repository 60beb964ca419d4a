"""Subsample a corpus's frequent words."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from w2vcli._native import text as filters
from w2vcli._native.words import NO_WORD, WordTable
from w2vcli.corpus.distributions import (
    compute_keep_probabilities,
    compute_keep_thresholds,
    compute_negative_probabilities,
)
from w2vcli.corpus.encoded import Rows, encode_corpus, stream_corpus
from w2vcli.errors import format_word
from w2vcli.files.inputs import Source
from w2vcli.files.line_ends import SentenceEnds
from w2vcli.files.text_chunks import join_token_chunks
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import SubsampleSettings
from w2vcli.system.resources import choose_thread_count
from w2vcli.system.threads import map_in_order

_REPORTED_WORD_COUNT = 5


def subsample_corpus(
    corpus: Sequence[Source],
    settings: SubsampleSettings,
    *,
    vocabulary: WordTable | None = None,
    threads: int | None = None,
    progress: Progress = SILENT,
    memory: int | None = None,
) -> Iterator[bytes]:
    """Yield the subsampled text in chunks. Without a `vocabulary`, `corpus` is counted first."""
    threads, ends = choose_thread_count(threads), SentenceEnds()
    corpus = ends.watch_sources(corpus)
    with ExitStack() as stack:
        if vocabulary is None:
            encoded = stack.enter_context(
                encode_corpus(corpus, settings, threads, progress, None, memory, allow_empty=True)
            )
            vocabulary, batches = encoded.vocabulary, encoded.iter_batches(progress, "writing")
        else:
            batches = stream_corpus(corpus, vocabulary, threads, progress)
        chunks = _subsample_batches(batches, vocabulary, settings, threads, progress)
        yield from ends.restore_lines(chunks)


def _subsample_batches(
    batches: Iterable[Rows],
    vocabulary: WordTable,
    settings: SubsampleSettings,
    threads: int,
    progress: Progress,
) -> Iterator[bytes]:
    keep = compute_keep_probabilities(vocabulary, settings.sample, settings.formula)
    max_draws = compute_keep_thresholds(keep)
    token_count = eos_count = kept_count = 0

    def iter_jobs() -> Iterator[tuple[Rows, int]]:
        """Yield each batch with its offset in the RNG sequence. Each word consumes one draw."""
        nonlocal token_count, eos_count
        draw_count = 0
        for rows in batches:
            known_rows = rows[rows != NO_WORD]
            yield known_rows, draw_count
            word_count = int(np.count_nonzero(known_rows))
            draw_count, token_count = draw_count + word_count, token_count + len(rows)
            eos_count += len(known_rows) - word_count

    def iter_chunks() -> Iterator[bytes]:
        nonlocal kept_count
        for text, count in map_in_order(
            lambda job: filters.subsample_rows(
                vocabulary, job[0], max_draws, settings.seed, job[1]
            ),
            iter_jobs(),
            threads,
        ):
            kept_count += count
            yield text

    yield from join_token_chunks(iter_chunks())
    read_count, kept_count = token_count - eos_count, kept_count - eos_count
    kept_fraction = kept_count / max(read_count, 1)
    progress.note(f"read {read_count:,} tokens and kept {kept_count:,} ({kept_fraction:.1%})")
    # The most frequent words have the lowest keep probabilities.
    words = vocabulary.get_text().split(b"\n", _REPORTED_WORD_COUNT + 1)[: _REPORTED_WORD_COUNT + 1]
    for word, probability in zip(words, keep, strict=False):
        if probability < 1:
            progress.note(f"{format_word(word)} is kept {probability:.1%} of the time")


def format_table(vocabulary: WordTable, settings: SubsampleSettings) -> Iterator[bytes]:
    """Yield TSV of each word's count and its subsampling and negative sampling probabilities."""
    counts = vocabulary.get_counts()
    total = sum(counts)
    rows = zip(
        vocabulary.get_text().split(b"\n"),
        counts,
        (count / total for count in counts),
        compute_keep_probabilities(vocabulary, settings.sample, settings.formula).tolist(),
        compute_negative_probabilities(vocabulary, settings.ns_exponent).tolist(),
        strict=True,
    )
    yield b"word\tcount\tfrequency\tkeep_probability\tnegative_probability\n"
    yield from (b"%s\t%d\t%.7g\t%.7g\t%.7g\n" % row for row in rows)
