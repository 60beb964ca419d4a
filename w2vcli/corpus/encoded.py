"""A corpus as vocabulary rows: stored in a temporary file, or streamed if it needs no counting."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import NO_WORD, WordTable
from w2vcli.corpus.counting import choose_vocabulary, count_words, describe_sources, scan_chunks
from w2vcli.corpus.id_file import IdFile
from w2vcli.corpus.spill_merge import reload_spills, renumber_ids
from w2vcli.corpus.word_counter import WordCounter
from w2vcli.files.inputs import Source
from w2vcli.progress import Progress
from w2vcli.settings import MAX_COUNT, VocabularySettings

# Consecutive tokens as vocabulary rows. 0 is `</s>`, and NO_WORD an out-of-vocabulary word.
Rows = NDArray[np.uint32]
# Consecutive partitions of a corpus: a table of all of a partition's words, and batches of its ids.
Partitions = Iterator[tuple[WordTable, Iterator[Rows]]]
# The signature of `choose_vocabulary`.
VocabularyChooser = Callable[
    [WordCounter, VocabularySettings, str, Progress, WordTable | None], tuple[WordTable, int]
]

_BLOCKS_PER_BATCH = 32


def read_id_batches(ids: IdFile) -> Iterator[NDArray[np.uint32]]:
    for start in range(0, ids.block_count, _BLOCKS_PER_BATCH):
        yield np.asarray(ids.read_ids(start, start + _BLOCKS_PER_BATCH))


def count_rows(batches: Iterable[Rows], counts: NDArray[np.uint64]) -> Iterator[Rows]:
    """Yield `batches` unchanged, and add each row's occurrences to `counts`."""
    for rows in batches:
        np.add.at(counts, rows, np.uint64(1))
        yield rows


def _track_progress(
    batches: Iterable[Rows], progress: Progress, stage: str, token_count: int
) -> Iterator[Rows]:
    progress.start(stage, token_count, "tokens")
    done_count = 0
    for rows in batches:
        yield rows
        done_count += len(rows)
        progress.advance_to(done_count)


@dataclass(frozen=True)
class EncodedCorpus:
    ids: IdFile
    vocabulary: WordTable
    rows: Rows  # indexed by id
    counts: NDArray[np.uint64]  # indexed by id
    distinct_word_count: int

    @classmethod
    def from_rows(cls, ids: IdFile, vocabulary: WordTable, distinct_count: int) -> EncodedCorpus:
        """For `ids` that are rows, or len(vocabulary) for any other word. `counts` starts at 0."""
        rows = np.append(np.arange(len(vocabulary), dtype=np.uint32), np.uint32(NO_WORD))
        return cls(ids, vocabulary, rows, np.zeros(len(rows), np.uint64), distinct_count)

    @property
    def known_counts(self) -> NDArray[np.uint64]:
        """The counts of the in-vocabulary words that occur in the corpus, without `</s>`."""
        return self.counts[1:].compress((self.rows[1:] != NO_WORD) & (self.counts[1:] > 0))

    @property
    def row_counts(self) -> NDArray[np.uint64]:
        """Each row's count in this corpus, which a fixed vocabulary's counts need not equal."""
        counts, is_known = np.zeros(len(self.vocabulary), np.uint64), self.rows != NO_WORD
        counts[self.rows[is_known]] = self.counts[is_known]
        return counts

    @property
    def known_word_count(self) -> int:
        return int(self.known_counts.sum())

    @property
    def token_count(self) -> int:
        return int(self.counts.sum())

    def iter_batches(self, progress: Progress, stage: str) -> Iterator[Rows]:
        row_batches = map(self.rows.take, read_id_batches(self.ids))
        return _track_progress(row_batches, progress, stage, self.token_count)


def _build_corpus(
    ids: IdFile, counter: WordCounter, vocabulary: WordTable, distinct_count: int, stack: ExitStack
) -> EncodedCorpus:
    """If `counter` spilled, the ids are rewritten as rows in a new file, which `stack` closes."""
    if counter.file is None:
        rows = np.array(vocabulary.find_ids(counter.table, counter.run_on_threads))
        counts = np.asarray(counter.table.get_counts())
        return EncodedCorpus(ids, vocabulary, rows, counts, distinct_count)
    renumbered = stack.enter_context(closing(IdFile()))
    corpus = EncodedCorpus.from_rows(renumbered, vocabulary, distinct_count)
    batches = renumber_ids(read_id_batches(ids), counter.file, counter.file.spills, vocabulary)
    for rows in count_rows(batches, corpus.counts):
        renumbered.append_ids(rows.data)
    renumbered.finish()
    return corpus


@contextmanager
def encode_corpus(
    sources: Sequence[Source],
    settings: VocabularySettings,
    threads: int,
    progress: Progress,
    vocabulary: WordTable | None = None,
    memory: int | None = None,
    *,
    allow_empty: bool = False,
    choose: VocabularyChooser = choose_vocabulary,
) -> Iterator[EncodedCorpus]:
    """Count and encode `sources` in one pass. If `vocabulary` is None, build it from the counts."""
    with ExitStack() as stack:
        ids = stack.enter_context(closing(IdFile()))
        # The counter stores every rare word, so free it before the caller allocates.
        with closing(WordCounter(memory, threads)) as counter:
            count_words(sources, counter, progress, ids.append, settings.drops_last_word)
            ids.finish()
            counter.finish()
            if allow_empty and counter.file is None and len(counter.table) == 1:
                vocabulary = counter.table
            location = describe_sources(sources)
            vocabulary, distinct_count = choose(counter, settings, location, progress, vocabulary)
            corpus = _build_corpus(ids, counter, vocabulary, distinct_count, stack)
        if corpus.ids is not ids:
            ids.close()
        yield corpus


@contextmanager
def encode_with_rare_words(
    sources: Sequence[Source], min_count: int, threads: int, progress: Progress, memory: int | None
) -> Iterator[tuple[EncodedCorpus, Partitions]]:
    """For a caller that rewrites the text, rare words included. The vocabulary may be empty."""
    with ExitStack() as stack:
        ids = stack.enter_context(closing(IdFile()))
        counter = stack.enter_context(closing(WordCounter(memory, threads)))
        count_words(sources, counter, progress, ids.append)
        ids.finish()
        counter.finish()
        summary = counter.summarize_counts(max(min_count, 1), MAX_COUNT, progress)
        corpus = _build_corpus(ids, counter, summary.vocabulary, summary.distinct_count, stack)
        batches = _track_progress(read_id_batches(ids), progress, "writing", corpus.token_count)
        file = counter.file
        yield corpus, reload_spills(batches, file) if file else iter([(counter.table, batches)])


def stream_corpus(
    sources: Sequence[Source], vocabulary: WordTable, threads: int, progress: Progress
) -> Iterator[Rows]:
    for chunk in scan_chunks(sources, threads, progress):
        yield np.asarray(chunk.find_rows(vocabulary))
