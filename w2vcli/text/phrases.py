"""Find collocations of two words, as word2phrase does, and join them with `_`."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.text import join_phrases
from w2vcli._native.words import NO_WORD, WordTable
from w2vcli.corpus.count_summary import estimate_table_bytes
from w2vcli.corpus.counting import describe_sources, scan_chunks
from w2vcli.corpus.encoded import EncodedCorpus, Partitions, Rows, encode_with_rare_words
from w2vcli.corpus.memory_limit import MemoryLimit
from w2vcli.corpus.word_counter import WordCounter
from w2vcli.files.inputs import NO_STAT, Source, StreamSource
from w2vcli.files.line_ends import SentenceEnds
from w2vcli.files.text_chunks import join_token_chunks
from w2vcli.formats.phrases import Phrase
from w2vcli.ngrams.counting import count_ngrams
from w2vcli.ngrams.memory_budget import plan_budget
from w2vcli.ngrams.sorted_runs import Records, get_values
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import PhraseSettings

_PHRASE_BYTES = 400  # per phrase, at the peak of sorting and indexing the list


@contextmanager
def learn_phrases(
    corpus: Sequence[Source], settings: PhraseSettings, threads: int, progress: Progress = SILENT
) -> Iterator[tuple[list[Phrase], Iterator[bytes]]]:
    """Yield the phrases by descending score, and the chunks of `corpus` with them joined."""
    ends = SentenceEnds()
    corpus = ends.watch_sources(corpus)
    min_count, memory = settings.min_count, settings.memory
    with encode_with_rare_words(corpus, min_count, threads, progress, memory) as (encoded, text):
        phrases = _score_bigrams(encoded, settings, threads, progress)
        progress.note(f"found {len(phrases):,} phrases")
        yield (
            phrases,
            ends.restore_lines(join_token_chunks(_join_words(text, *_index_phrases(phrases)))),
        )


def apply_phrases(
    corpus: Sequence[Source],
    phrases: Sequence[Phrase],
    threads: int,
    progress: Progress = SILENT,
    memory: int | None = None,
) -> Iterator[bytes]:
    """Stream `corpus` with the previously learned `phrases` joined."""
    phrase_words, pairs = _index_phrases(phrases)
    counter = WordCounter(memory, threads)
    words = counter.table
    table_size = estimate_table_bytes(2 * len(phrase_words), 2 * phrase_words.text_bytes)
    if memory is not None and not counter.has_capacity(size := table_size + 4 * pairs.nbytes):
        raise counter.make_limit_error(size, f"{len(phrases):,} phrases")
    ends = SentenceEnds()
    chunks = scan_chunks(ends.watch_sources(corpus), counter.thread_count, progress)
    chunk = next(chunks, None)

    def read_until_full() -> Iterator[Rows]:
        nonlocal chunk
        while chunk is not None:
            chunk.merge_into(words)
            yield np.asarray(chunk.find_rows(words))
            chunk = next(chunks, None)
            if chunk is not None and counter.is_full(chunk.type_count):
                return

    def iter_partitions() -> Partitions:
        while chunk is not None:
            words.clear()
            words.add_all(phrase_words.get_text() + b"\n", phrase_words.get_counts())
            yield words, read_until_full()

    yield from ends.restore_lines(
        join_token_chunks(_join_words(iter_partitions(), phrase_words, pairs))
    )


def apply_phrase_lists(
    corpus: Sequence[Source],
    phrase_lists: Sequence[Sequence[Phrase]],
    threads: int,
    progress: Progress = SILENT,
    memory: int | None = None,
) -> Iterator[bytes]:
    """Apply each list to the result of the previous one."""
    text = apply_phrases(corpus, phrase_lists[0], threads, progress, memory)
    for phrases in phrase_lists[1:]:
        joined = StreamSource(describe_sources(corpus), NO_STAT, text=text)
        text = apply_phrases([joined], phrases, threads, SILENT, memory)
    return text


def _score_bigrams(
    corpus: EncodedCorpus, settings: PhraseSettings, threads: int, progress: Progress
) -> list[Phrase]:
    counts = np.asarray(corpus.vocabulary.get_counts())
    total, word_counts = np.float32(corpus.counts[1:].sum()), counts.astype(np.float32)

    def score_block(records: Records) -> tuple[Records, NDArray[np.float32]]:
        """Uses float32 at each step, to match word2phrase's rounding."""
        records = records[get_values(records, 2) >= settings.min_count]
        excess = (get_values(records, 2) - np.uint64(settings.min_count)).astype(np.float32)
        scores = excess / word_counts[records[:, 0]] / word_counts[records[:, 1]] * total
        is_phrase = scores > np.float32(settings.threshold)
        return records[is_phrase], scores[is_phrase]

    budget = plan_budget(settings.memory, threads, corpus, corpus.token_count, order=2)
    # A rare word is in no phrase, so it is mapped to row 0, which ends an n-gram.
    batches = (rows * (rows != NO_WORD) for rows in corpus.iter_batches(progress, "counting"))
    with closing(count_ngrams(batches, 2, budget)) as bigrams:
        results = list(bigrams.map_blocks(score_block))
    phrase_count = sum(len(scores) for _, scores in results)
    size = (phrase_count + min(len(counts), 2 * phrase_count)) * _PHRASE_BYTES
    MemoryLimit(settings.memory).require_bytes(size, f"{phrase_count:,} phrases")
    get_word = cache(partial(_get_word, corpus.vocabulary))
    phrases = [
        Phrase(get_word(first), get_word(second), score, count)
        for records, scores in results
        for (first, second), score, count in zip(
            records[:, :2].tolist(), scores.tolist(), get_values(records, 2).tolist(), strict=True
        )
    ]
    return sorted(phrases, key=lambda phrase: -phrase.score)


def _get_word(words: WordTable, row: int) -> bytes:
    return words.select_words(np.array([row], np.uint32).data)[:-1]


def _index_phrases(phrases: Sequence[Phrase]) -> tuple[WordTable, Records]:
    """Return a table of the phrases' words, and each phrase as two ids in it."""
    phrase_words = WordTable()
    ids = (
        phrase_words.insert(word) for phrase in phrases for word in (phrase.first, phrase.second)
    )
    pairs = np.fromiter(ids, np.uint32).reshape(-1, 2)
    return phrase_words, pairs[pairs.all(axis=1)]


def _join_words(
    partitions: Partitions, phrase_words: WordTable, phrase_ids: Records
) -> Iterator[bytes]:
    last_word = None  # of the previous partition, if it may still start a phrase
    for words, batches in partitions:
        previous = 0 if last_word is None else words.insert(last_word)
        pairs = np.asarray(words.find_ids(phrase_words))[phrase_ids]
        pairs = pairs[(pairs != NO_WORD).all(axis=1)]
        pairs = pairs[np.lexsort(pairs.T[::-1])]
        firsts = np.arange(int(pairs[:, 0].max(initial=0)) + 2, dtype=np.uint32)
        starts = np.searchsorted(pairs[:, 0], firsts).astype(np.uint32)
        seconds = np.append(pairs[:, 1], np.uint32(0))
        for rows in filter(len, batches):
            text, previous = join_phrases(words, rows, starts, seconds, previous)
            yield text
        last_word = _get_word(words, previous) if 0 < previous < len(words) else None
