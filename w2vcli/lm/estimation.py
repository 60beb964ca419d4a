"""Estimate a language model and write it as ARPA. csrc/lm/estimate.h defines the records."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np

from w2vcli._native.ngrams import Level
from w2vcli._native.words import NO_WORD, WordTable
from w2vcli.corpus.counting import describe_sources, make_empty_corpus_error
from w2vcli.corpus.encoded import encode_corpus
from w2vcli.errors import W2VError, warn
from w2vcli.files.inputs import Source
from w2vcli.formats import arpa
from w2vcli.lm.sentence_markers import strip_sentence_markers
from w2vcli.ngrams.counting import count_ngrams
from w2vcli.ngrams.memory_budget import plan_budget
from w2vcli.ngrams.sorted_runs import MAX_FIELD, Records, SortedRuns, increment_key
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import SmoothSettings
from w2vcli.system.resources import choose_thread_count

_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class _Order:
    n: int
    level: Level
    counts: SortedRuns  # in blocks of complete contexts
    seen_count: int
    kept_count: int  # after pruning
    counts_of_counts: list[int]  # the numbers of n-grams with adjusted counts of 1 to 4


def estimate_model(
    corpus: Sequence[Source],
    settings: SmoothSettings,
    *,
    vocabulary: WordTable | None = None,
    threads: int | None = None,
    progress: Progress = SILENT,
) -> Iterator[bytes | memoryview]:
    """Yield the ARPA file in chunks. Words outside `vocabulary` count as `<unk>`."""
    threads, location = choose_thread_count(threads), describe_sources(corpus)
    corpus = strip_sentence_markers(corpus, for_model=True)
    with encode_corpus(corpus, settings, threads, progress, vocabulary, settings.memory) as encoded:
        words = encoded.vocabulary
        unknown_row, bos_row = words.insert(arpa.UNK_TOKEN), words.insert(arpa.BOS_TOKEN)
        if not encoded.distinct_word_count:
            raise make_empty_corpus_error(location)
        encoded.rows[encoded.rows == NO_WORD] = unknown_row
        budget = plan_budget(settings.memory, threads, encoded, encoded.token_count, settings.order)
        batches = encoded.iter_batches(progress, "counting")
        runs = count_ngrams(batches, settings.order, budget, for_model=True)

    with ExitStack() as stack:
        orders: list[_Order] = []
        progress.start("adjusting", settings.order, "orders")
        for n in range(settings.order, 0, -1):
            if n == 1:  # a vocabulary word with a count of 0 is still in the model
                unseen = np.zeros((len(words) - 1, runs.width), np.uint32)
                unseen[:, 0] = np.delete(np.arange(len(words)), bos_row)
                runs.add_run(unseen)
            level = Level(n, threshold=settings.get_prune_threshold(n), unk_row=unknown_row)
            with closing(runs):
                order, runs = _adjust_counts(n, level, runs)
            stack.callback(order.counts.close)
            if not order.seen_count:
                raise W2VError(f"{location}: no line is long enough for a {n}-gram; lower -n")
            orders.insert(0, order)
            progress.advance_to(len(orders))
        _set_smoothing(orders, settings, progress)
        yield from _format_arpa(orders, words, settings.method == "kneser-ney", progress)


def _adjust_counts(n: int, level: Level, runs: SortedRuns) -> tuple[_Order, SortedRuns]:
    """Combine the runs of order `n`, and derive the runs of order n - 1 from them."""
    counts = SortedRuns(runs.budget, n, runs.width)
    lower_runs = SortedRuns(runs.budget, n - 1, n + 2, "sum")

    def process_block(block: Records) -> tuple[Records, list[int], Records]:
        block = np.require(block, requirements="O")  # a view would keep its entire run allocated
        lower_block = lower_runs.sort_records(level.shorten_ngrams(block)) if n > 1 else block[:0]
        return block, level.count_types(block), lower_block

    totals = np.zeros(6, np.int64)
    for block, type_counts, lower_block in runs.map_blocks(process_block, complete_contexts=True):
        counts.add_run(block)
        lower_runs.add_run(lower_block)
        totals += type_counts
    seen_count, kept_count, *counts_of_counts = totals.tolist()
    return _Order(n, level, counts, seen_count, kept_count, counts_of_counts), lower_runs


def _estimate_discounts(counts_of_counts: list[int]) -> tuple[float, ...] | None:
    """Return Chen and Goodman's estimate, or None if it is undefined or out of range."""
    t = [0, *counts_of_counts]
    if not all(t[1:4]):
        return None
    y = t[1] / (t[1] + 2 * t[2])
    discounts = tuple(k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3))
    return discounts if all(0 <= d <= k for k, d in enumerate(discounts, 1)) else None


def _set_smoothing(orders: list[_Order], settings: SmoothSettings, progress: Progress) -> None:
    outcome_count, fallback_orders = orders[0].kept_count, []
    for order in orders:
        message = f"order {order.n}: kept {order.kept_count:,} of {order.seen_count:,}"
        if settings.method == "lidstone":
            order.level.use_lidstone(outcome_count, float(settings.lambda_))
        else:
            discounts = _estimate_discounts(order.counts_of_counts)
            if discounts is None:
                fallback_orders.append(str(order.n))
                discounts = _FALLBACK_DISCOUNTS
            order.level.use_kneser_ney(outcome_count, discounts)
            message += "; discounts " + ", ".join(f"{discount:.6g}" for discount in discounts)
        progress.note(message)
    if fallback_orders:
        warn(
            f"the text is too small or too regular to estimate discounts for order "
            f"{', '.join(fallback_orders)}; using 0.5, 1 and 1.5"
        )


def _compute_backoffs(order: _Order, higher: _Order | None) -> SortedRuns:
    backoffs = SortedRuns(order.counts.budget, order.n, order.n + 1)
    if higher is not None:
        for records in higher.counts.map_blocks(
            lambda block: backoffs.sort_records(higher.level.list_backoffs(block))
        ):
            backoffs.add_run(records)
    backoffs.compact_runs()
    return backoffs


def _format_order(
    order: _Order, words: WordTable, lower: SortedRuns, backoffs: SortedRuns
) -> Iterator[tuple[memoryview, Records]]:
    """Yield each block's ARPA lines and probabilities. `lower` has those of order n - 1."""

    def format_block(block: Records) -> tuple[memoryview, Records]:
        min_key, max_key = block[0, : order.n], block[-1, : order.n]
        lower_block = np.empty((0, order.n), np.uint32)
        if order.n > 1:  # the (n - 1)-grams whose context is a suffix of one in the block
            low, high = min_key[:-1].copy(), max_key[:-1].copy()
            low[-1], high[-1] = 0, MAX_FIELD
            lower_block = lower.read_range(low, high)
        weights = backoffs.read_range(min_key, increment_key(max_key))
        return order.level.format_ngrams(words, block, lower_block, weights)

    return order.counts.map_blocks(format_block)


def _format_arpa(
    orders: list[_Order], words: WordTable, interpolates: bool, progress: Progress
) -> Iterator[bytes | memoryview]:
    budget = orders[0].counts.budget
    yield arpa.format_header([order.kept_count + (order.n == 1) for order in orders])
    progress.start("writing", sum(order.seen_count for order in orders), "n-grams")
    lower, done_count = SortedRuns(budget, 0, 1), 0
    for order, higher in zip(orders, [*orders[1:], None], strict=True):
        probabilities = SortedRuns(budget, order.n, order.n + 1)
        with (
            closing(lower),
            closing(order.counts),
            closing(_compute_backoffs(order, higher)) as backoffs,
        ):
            yield arpa.format_section_header(order.n)
            if order.n == 1:
                bos_records = backoffs.read_range(np.zeros(1, np.uint32), np.ones(1, np.uint32))
                weight = math.prod(bos_records[:, 1].view(np.float32).tolist())
                yield arpa.format_bos_entry(weight if higher else None, like_kenlm=interpolates)
            for text, records in _format_order(order, words, lower, backoffs):
                yield text
                if interpolates:
                    probabilities.add_run(records)
        lower, done_count = probabilities, done_count + order.seen_count
        progress.advance_to(done_count)
    yield arpa.FOOTER
