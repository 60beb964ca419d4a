"""List a corpus's (center, context) training samples."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from w2vcli._native.text import PairWriter, list_pairs
from w2vcli._native.words import NO_WORD
from w2vcli.corpus.counting import describe_sources
from w2vcli.corpus.encoded import Rows, encode_corpus
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.ngrams.memory_budget import MemoryBudget, plan_budget
from w2vcli.ngrams.sorted_runs import Records, SortedRuns, get_values, split_uint64
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import PairSettings
from w2vcli.system.resources import choose_thread_count

_PAIRS_PER_BLOCK = 2**16


def generate_pairs(
    corpus: Sequence[Source],
    settings: PairSettings,
    *,
    threads: int | None = None,
    progress: Progress = SILENT,
) -> Iterator[bytes]:
    """Yield TSV of `center context label` in chunks."""
    threads, window = choose_thread_count(threads), settings.window
    with encode_corpus(corpus, settings, threads, progress, memory=settings.memory) as encoded:
        if settings.negative and len(encoded.vocabulary) < 3:
            raise W2VError(
                f"{describe_sources(corpus)}: has only one word, so none can be a negative; "
                "use more text, or omit --negative"
            )
        writer = PairWriter(
            encoded.vocabulary,
            negative=settings.negative,
            exponent=settings.ns_exponent,
            seed=settings.seed,
        )
        batches = encoded.iter_batches(progress, "pairing")
        if settings.unique:
            max_pairs = encoded.token_count * min(window, encoded.token_count)
            budget = plan_budget(settings.memory, threads, encoded, max_pairs, order=2)
            # A pair with a left context already occurred with that context word as its center.
            blocks = _deduplicate_pairs(_iter_pairs(batches, 0, window, budget.block_size), budget)
        else:
            blocks = _iter_pairs(batches, window, window, _PAIRS_PER_BLOCK)
        for block in blocks:
            yield from writer.write(block)


def _iter_pairs(batches: Iterable[Rows], left: int, right: int, size: int) -> Iterator[Records]:
    """Yield blocks of up to about `size` pairs. `left` and `right` are the window's extents."""
    step = max(size // (left + right), 1)

    def pair_centers(rows: Rows, start: int, stop: int) -> Iterator[Records]:
        for i in range(start, stop, step):
            yield np.asarray(list_pairs(rows, i, min(i + step, stop), left, right)).reshape(-1, 2)

    # The last `right` centers of a batch are deferred to the next, along with their left context.
    buffer, start = np.empty(0, np.uint32), 0
    for rows in batches:
        buffer = np.concatenate([buffer, rows[rows != NO_WORD]])
        stop = max(start, len(buffer) - right)
        yield from pair_centers(buffer, start, stop)
        buffer, start = buffer[max(stop - left, 0) :], min(stop, left)
    yield from pair_centers(buffer, start, len(buffer))


def _deduplicate_pairs(blocks: Iterable[Records], budget: MemoryBudget) -> Iterator[Records]:
    """Sort by unordered pair to find each one's first position, and then sort by that position."""

    def iter_jobs() -> Iterator[tuple[int, Records]]:
        pending: list[Records] = []
        start = pending_count = 0
        for block in blocks:  # a wide window on short lines gives many small blocks
            if pending_count + len(block) > budget.block_size and pending:
                yield start, np.concatenate(pending)
                pending, start, pending_count = [], start + pending_count, 0
            pending.append(block)
            pending_count += len(block)
        if pending:
            yield start, np.concatenate(pending)

    def key_by_pair(job: tuple[int, Records]) -> Records:
        start, (centers, contexts) = job[0], job[1].T
        positions = 2 * np.arange(start, start + len(centers), dtype=np.uint64)
        positions += centers > contexts  # the low bit records that the words were swapped
        words = np.minimum(centers, contexts), np.maximum(centers, contexts)
        return np.column_stack([*words, *reversed(split_uint64(positions))])

    def key_by_position(records: Records) -> Records:
        words = np.where(records[:, 2:3] & 1, records[:, 1::-1], records[:, :2])
        return ordered.sort_records(np.column_stack([*split_uint64(get_values(records, 2)), words]))

    with closing(SortedRuns(budget, 2, 4)) as ordered:
        with closing(SortedRuns(budget, 2, 4, "min").extend(key_by_pair, iter_jobs())) as unique:
            for records in unique.map_blocks(key_by_position):
                ordered.add_run(records)
        yield from ordered.map_blocks(lambda records: records[:, 2:].copy())
