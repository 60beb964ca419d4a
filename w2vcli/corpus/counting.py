"""Count a corpus's words, and choose a vocabulary from the counts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from w2vcli._native.words import Chunk, WordTable
from w2vcli.corpus.word_counter import WordCounter
from w2vcli.corpus.word_warnings import SourceText, WordWarnings
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.files.text_chunks import CHUNK_BYTES, align_chunks_to_words, read_sources
from w2vcli.formats.vocabulary import FileStatistics, read_counts
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import MAX_COUNT, VocabularySettings
from w2vcli.system.resources import choose_thread_count
from w2vcli.system.threads import OrderedSections, map_in_order, map_with_ordered_sections

_SECTION_COUNT = 3  # ordered sections per job: one for WordCounter.add, two for `on_chunk`
_Batch = list[SourceText]


def describe_sources(sources: Sequence[Source]) -> str:
    """Return the location for a message that applies to all of `sources`."""
    return sources[0].name + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")


def _batch_texts(texts: Iterable[tuple[Source, Iterator[bytes]]]) -> Iterator[_Batch]:
    """Yield the texts of each Chunk. Small files are batched to amortize the cost per Chunk."""
    batch: _Batch = []
    batch_bytes = 0
    for source, chunks in texts:
        for index, text in enumerate(filter(None, align_chunks_to_words(chunks))):
            if batch and (index > 0 or batch_bytes + len(text) > CHUNK_BYTES):
                yield batch
                batch, batch_bytes = [], 0
            batch.append((source, text))
            batch_bytes += len(text)
    yield batch


def scan_chunks(sources: Sequence[Source], threads: int, progress: Progress) -> Iterator[Chunk]:
    """Yield the tokenized corpus in order. A Chunk is reused once the next one is requested."""
    free_chunks: list[Chunk] = []

    def scan_batch(job: tuple[Chunk, _Batch]) -> tuple[Chunk, _Batch]:
        chunk, batch = job
        chunk.scan(b"".join(text for _, text in batch))
        return job

    word_warnings, batches = WordWarnings(), _batch_texts(read_sources(sources, progress))
    jobs = ((free_chunks.pop() if free_chunks else Chunk(), batch) for batch in batches)
    for chunk, batch in map_in_order(scan_batch, jobs, threads):
        word_warnings.check_batch(batch, chunk.get_text(), chunk.skipped_count)
        yield chunk
        free_chunks.append(chunk)
    word_warnings.finish()


def count_words(
    sources: Sequence[Source],
    counter: WordCounter,
    progress: Progress = SILENT,
    on_chunk: Callable[[Chunk, OrderedSections], None] | None = None,
    drops_last_word: bool = False,
) -> None:
    """`on_chunk` is called on any thread, with tokens that have their ids in `counter.table`."""
    free_chunks = deque(Chunk() for _ in range(counter.thread_count))

    def count_batch(batch: _Batch, sections: OrderedSections) -> tuple[_Batch, bytes, int]:
        chunk = free_chunks.pop()
        try:
            counter.add_text(chunk, b"".join(text for _, text in batch), sections)
            if on_chunk:
                on_chunk(chunk, sections)
            return batch, chunk.get_text(), chunk.skipped_count
        finally:
            free_chunks.append(chunk)

    word_warnings, thread_count = WordWarnings(), counter.thread_count
    reader_count = 1 if counter.is_capped else thread_count  # decompression memory is unbounded
    batches = _batch_texts(read_sources(sources, progress, not drops_last_word, reader_count))
    with closing(
        map_with_ordered_sections(count_batch, batches, thread_count, _SECTION_COUNT)
    ) as results:
        for batch, new_words, skipped_count in results:
            word_warnings.check_batch(batch, new_words, skipped_count)
    word_warnings.finish()


def make_empty_corpus_error(location: str) -> W2VError:
    return W2VError(f"{location}: is empty: it has no words; check the input")


def choose_vocabulary(
    counter: WordCounter,
    settings: VocabularySettings,
    location: str,
    progress: Progress = SILENT,
    fixed_vocabulary: WordTable | None = None,
) -> tuple[WordTable, int]:
    """Return `fixed_vocabulary` or one built from `counter`, and the number of distinct words."""
    if fixed_vocabulary is not None:
        return fixed_vocabulary, counter.summarize_counts(MAX_COUNT, 0, progress).distinct_count
    min_count, max_words = max(settings.min_count, 1), settings.max_vocab or MAX_COUNT
    vocabulary, distinct_count, max_count = counter.summarize_counts(min_count, max_words, progress)
    if not distinct_count:
        raise make_empty_corpus_error(location)
    if len(vocabulary) == 1:
        raise W2VError(
            f"{location}: no word reaches --min-count {settings.min_count} (the highest count is "
            f"{max_count}); lower it or use more text"
        )
    progress.note(f"the vocabulary keeps {len(vocabulary) - 1:,} of {distinct_count:,} words")
    return vocabulary, distinct_count


def count_vocabulary(
    sources: Sequence[Source],
    settings: VocabularySettings,
    threads: int | None = None,
    progress: Progress = SILENT,
    memory: int | None = None,
) -> WordTable:
    with closing(WordCounter(memory, choose_thread_count(threads))) as counter:
        count_words(sources, counter, progress, None, settings.drops_last_word)
        counter.finish()
        return choose_vocabulary(counter, settings, describe_sources(sources), progress)[0]


def read_vocabulary(
    files: Sequence[Source],
    settings: VocabularySettings,
    memory: int | None = None,
    allow_truncated: bool = True,
) -> WordTable:
    """Sum the counts in the vocabulary `files`, and choose a vocabulary from the sums."""
    statistics: list[FileStatistics] = []
    with closing(WordCounter(memory, threads=1)) as counter:
        for words, counts in read_counts(files, statistics=None if allow_truncated else statistics):
            counter.add_words(words, counts)
        counter.finish()
        vocabulary, distinct_count = choose_vocabulary(counter, settings, describe_sources(files))
    for name, word_count, min_count in statistics if len(files) > 1 else ():
        # A complete file of a closed set of ids may have no word that occurs once.
        threshold = 1 if word_count < distinct_count else VocabularySettings.min_count - 1
        if word_count and min_count > threshold:
            raise W2VError(
                f"{name}: has no count under {min_count}, so it seems to lack its rare words, "
                "which the sum would undercount; make it with --min-count 1, or give "
                "--allow-truncated"
            )
    return vocabulary
