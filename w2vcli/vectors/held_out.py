"""Held-out evaluation: how often a word is among the top k results for the preceding word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2vcli._native import ngrams
from w2vcli._native.words import WordTable
from w2vcli.corpus.counting import describe_sources, scan_chunks
from w2vcli.data.vector_set import decode_word
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.ngrams.counting import chunk_with_history
from w2vcli.ngrams.sorted_runs import Records, get_values
from w2vcli.progress import SILENT, Progress
from w2vcli.vectors.gates import RankingScore
from w2vcli.vectors.lexicon import Lexicon
from w2vcli.vectors.sampling_error import Values
from w2vcli.vectors.search import NO_ROW, Rows, find_nearest

_TOKEN_BATCH_SIZE = 2**18
_MAX_BATCH_VALUES = 2**22  # query vector elements plus results


@dataclass(frozen=True, eq=False)
class AdjacentPairs:
    """The bigram counts of a text, so that one pass over it can score several models."""

    name: str
    words: list[bytes]
    records: Records  # two indices into `words`, and the bigram's count
    clusters: Rows  # for each word, an index shared by the words that differ from it only in case


@dataclass(frozen=True, eq=False)
class HeldOutScore(RankingScore):
    """Pairs are clustered by their first word, since one result list answers all of them."""


def count_pairs(
    sources: Sequence[Source], threads: int = 1, progress: Progress = SILENT
) -> AdjacentPairs:
    words = WordTable()
    buffers = [np.empty((0, 4), np.uint32)]

    def iter_id_batches() -> Iterator[NDArray[np.uint32]]:
        for chunk in scan_chunks(sources, threads, progress):
            chunk.merge_into(words)
            yield np.asarray(chunk.find_rows(words))

    def merge_buffers() -> Records:
        records = np.concatenate(buffers)
        buffers.clear()
        return _sum_duplicates(records).copy()  # a view would retain the unmerged buffer

    for ids in chunk_with_history(iter_id_batches(), 1, _TOKEN_BATCH_SIZE):
        buffers.append(ngrams.list_ngrams(ids, 2, False))
        # Merge only when the new pairs outnumber the merged ones, to amortize the sort.
        if sum(map(len, buffers[1:])) > len(buffers[0]):
            buffers.append(merge_buffers())
    text = words.get_text()
    folded = decode_word(text).upper().split("\n")
    indices = {word: index for index, word in enumerate(folded)}
    clusters = np.fromiter(map(indices.__getitem__, folded), np.int64)
    return AdjacentPairs(describe_sources(sources), text.split(b"\n"), merge_buffers(), clusters)


def _sum_duplicates(records: Records) -> Records:
    return ngrams.sort_records(records, 2, "sum") if len(records) else records


def _map_to_lexicon(lexicon: Lexicon, pairs: AdjacentPairs) -> tuple[Records, Rows, Values]:
    """Return the pairs whose second word has a row, as lexicon ids; the cluster of each lexicon
    id; and the number of pairs in each cluster, including the omitted pairs."""
    ids = lexicon.get_exact_ids(pairs.words)
    clusters = np.zeros(ids.max() + 1, np.int64)
    clusters[ids] = pairs.clusters
    records = pairs.records.copy()
    records[:, :2] = ids.astype(np.uint32)[records[:, :2]]
    is_distinct = records[:, 0] != records[:, 1]
    weights = np.zeros(len(ids))
    weights += np.bincount(clusters[records[:, 0]], get_values(records, 2) * is_distinct, len(ids))
    if not weights.any():
        raise W2VError(
            f"{pairs.name}: no line has two different words; give a session or a sentence on each "
            "line, with whitespace between its words"
        )
    records = records[is_distinct & (records[:, 1] < lexicon.row_count)]
    return _sum_duplicates(records), clusters, weights


def score_held_out(
    lexicon: Lexicon,
    pairs: AdjacentPairs,
    k: int,
    *,
    predict: bool = False,
    threads: int = 1,
    progress: Progress = SILENT,
) -> HeldOutScore:
    """A pair is a hit if its second word is in the top `k` for its first word."""
    vectors, row_count = lexicon.vectors, lexicon.row_count
    records, clusters, weights = _map_to_lexicon(lexicon, pairs)
    k = min(k, row_count)
    popular_rows = [row for row, word in enumerate(vectors.words[: k + 1]) if word != b"</s>"][:k]
    successor_counts = np.bincount(records[:, 0])
    first_ids = np.flatnonzero(successor_counts)
    offsets = np.append(0, np.cumsum(successor_counts[first_ids]))
    hits, reciprocal_sums, popular_hits = np.zeros((3, len(weights)))
    reciprocal_ranks, covered_count = 1 / np.arange(1, k + 1), 0
    # Chance is the score of lists assigned to random queries. It exceeds k / row_count if the
    # lists favor frequent words, as prediction does even with untrained vectors.
    target_counts = np.bincount(records[:, 1], get_values(records, 2), row_count)
    chance_by_rank, query_count = np.zeros(k), 0
    batch_size = max(_MAX_BATCH_VALUES // (k + vectors.matrix.shape[1]), 1)
    progress.start("searching", len(first_ids), "words")
    for start in range(0, len(first_ids), batch_size):
        batch = first_ids[start : start + batch_size]
        queries, has_vector = lexicon.get_vectors(batch)
        query_ids = batch[has_vector, None]
        batch_pairs = records[offsets[start] : offsets[start + len(batch)]]
        counts = get_values(batch_pairs, 2) * np.isin(batch_pairs[:, 0], query_ids)
        covered_count += int(counts.sum())
        popular_counts = counts * np.isin(batch_pairs[:, 1], popular_rows)
        np.add.at(popular_hits, clusters[batch_pairs[:, 0]], popular_counts.astype(np.float64))
        query_rows = np.where(query_ids < row_count, query_ids, NO_ROW)
        top_k = find_nearest(
            vectors, queries[has_vector], k, exclude=query_rows, predict=predict, threads=threads
        ).rows
        # Binary-search the sorted pairs for each result, since there are far more pairs.
        keys = batch_pairs[:, 0] * np.int64(row_count) + batch_pairs[:, 1]
        result_keys = query_ids * row_count + top_k
        indices = np.searchsorted(keys, result_keys).clip(max=len(keys) - 1)
        is_hit = (keys[indices] == result_keys) & (top_k != NO_ROW)
        hit_counts, query_clusters = counts[indices] * is_hit, clusters[query_ids[:, 0]]
        np.add.at(hits, query_clusters, hit_counts.sum(axis=1, dtype=np.float64))
        np.add.at(reciprocal_sums, query_clusters, (hit_counts * reciprocal_ranks).sum(axis=1))
        chance_by_rank += target_counts[top_k].sum(axis=0, where=top_k != NO_ROW)
        query_count += len(query_ids)
        progress.advance_to(start + len(batch))
    chance_by_rank /= max(query_count * target_counts.sum(), 1)
    return HeldOutScore(
        pairs.name,
        covered=covered_count,
        total=int(weights.sum()),
        weights=weights,
        sums={"hit_rate": hits, "mrr": reciprocal_sums, "popular_hit_rate": popular_hits},
        chance={"hit_rate": chance_by_rank.sum(), "mrr": chance_by_rank @ reciprocal_ranks},
    )
