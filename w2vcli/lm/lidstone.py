"""Lidstone's law, p = (c + λ) / (N + Bλ), for the n-grams of a corpus."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from w2vcli._native.ngrams import format_table
from w2vcli._native.words import WordTable
from w2vcli.corpus.counting import describe_sources
from w2vcli.corpus.encoded import encode_corpus
from w2vcli.errors import SettingError, W2VError, format_word
from w2vcli.files.inputs import Source
from w2vcli.lm.sentence_markers import strip_sentence_markers
from w2vcli.ngrams.counting import count_ngrams
from w2vcli.ngrams.memory_budget import plan_budget
from w2vcli.ngrams.sorted_runs import Records, SortedRuns, get_values, increment_key, split_uint64
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import SmoothSettings
from w2vcli.system.resources import choose_thread_count

_HEADER = b"ngram\tcount\tmle\tprobability\n"


def smooth_ngrams(
    corpus: Sequence[Source],
    settings: SmoothSettings,
    queries: Sequence[bytes] = (),
    *,
    threads: int | None = None,
    progress: Progress = SILENT,
) -> Iterator[bytes | memoryview]:
    """Yield TSV for `queries` or, if there are none, for every n-gram by descending count."""
    order, threads = settings.order, choose_thread_count(threads)
    for query in queries:
        if len(query.split()) != order:
            raise SettingError(
                f"--query {format_word(query)} has {len(query.split())} word(s), but the order is "
                f"{order}; change the query or -n"
            )
    corpus = strip_sentence_markers(corpus, for_model=False)
    with encode_corpus(corpus, settings, threads, progress, memory=settings.memory) as encoded:
        words = encoded.vocabulary
        budget = plan_budget(settings.memory, threads, encoded, encoded.token_count, order)
        counts = count_ngrams(encoded.iter_batches(progress, "counting"), order, budget)
    with closing(counts), closing(SortedRuns(budget, order + 2, order + 2)) as by_count:

        def rank_block(records: Records) -> tuple[int, int, Records]:
            values = get_values(records, order)
            run = np.column_stack([*split_uint64(~values), records[:, :order]])
            run = run[:0] if queries else by_count.sort_records(run)
            return int(values.sum()), len(records), run

        token_count = type_count = 0
        for block_tokens, block_types, run in counts.map_blocks(rank_block):
            token_count, type_count = token_count + block_tokens, type_count + block_types
            by_count.add_run(run)
        if not token_count:
            raise W2VError(f"{describe_sources(corpus)}: no line has {order} words; lower -n")
        bin_count = _count_bins(settings, type_count, len(words) - 1)
        denominator = token_count + bin_count * settings.lambda_
        unseen_mass = (bin_count - type_count) * settings.lambda_ / denominator
        progress.note(f"N = {token_count:,} n-grams, of {type_count:,} types; B = {bin_count:,}")
        progress.note(f"the mass left for unseen n-grams is {float(unseen_mass):.7g}")

        yield _HEADER
        for ngram in map(bytes.split, queries):
            count = _get_count(ngram, words, counts)
            smoothed = float(settings.compute_probability(count, token_count, bin_count))
            yield b"%s\t%d\t%.7g\t%.7g\n" % (b" ".join(ngram), count, count / token_count, smoothed)
        counts.close()
        parameters = (token_count, float(settings.lambda_), float(denominator))
        yield from by_count.map_blocks(lambda records: format_table(words, records, *parameters))


def _count_bins(settings: SmoothSettings, type_count: int, word_count: int) -> int:
    if settings.bins == "observed":
        return type_count
    if settings.bins == "possible":
        return int(word_count**settings.order)
    if settings.bins < type_count:
        raise W2VError(
            f"--bins {settings.bins} is fewer than the {type_count:,} n-gram types seen; raise it"
        )
    return settings.bins


def _get_count(ngram: list[bytes], words: WordTable, counts: SortedRuns) -> int:
    rows = [words.find(word) for word in ngram]
    if None in rows:
        return 0
    key = np.array(rows, np.uint32)
    return int(get_values(counts.read_range(key, increment_key(key)), len(rows)).sum())
