"""Rank the next items of a history. docs/recommending.md states the formula."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.recommend import ENTRY, Occurrences, rank_histories
from w2vcli.data.row_index import RowIndex
from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import warn
from w2vcli.settings import HISTORY_DECAY
from w2vcli.system.threads import map_in_order
from w2vcli.vectors.embedding import LINE_END, Tokens
from w2vcli.vectors.histories import Catalog, Ids, batch_lines
from w2vcli.vectors.search import NO_ROW, Rows, find_nearest, get_query_batch_size

NO_ITEM = LINE_END

Ranking = NDArray[np.void]  # [line_count, k] of ENTRY; NO_ITEM if there are fewer candidates
Method = Literal["combined", "popular", "counts", "vectors"]  # all but the first are baselines

# These were chosen on the second-to-last items of two public logs, Beauty and LastFM.
_HISTORY_LENGTH = 20
_CANDIDATE_COUNT = 100  # per item, in each of the two tables
# By direction (later, earlier) and distance. Integers, so that sums are exact and ties are stable.
_TRANSITION_UNIT = 240
_TRANSITION_WEIGHTS = (np.outer([1, 0.25], _TRANSITION_UNIT // np.arange(1, 6))).astype(np.float32)
_PRIOR_COUNT = 20  # added to a row's total, so that a rare item relies on the model
_PREDICTION_TEMPERATURE, _COSINE_TEMPERATURE = 2.5, 0.2
_MODEL_WEIGHT = 0.7

_MAX_BATCH_LINES = 2**12


class ItemRanker:
    """Not thread-safe. An item's table rows are computed when a history first has that item.

    `select_items` returns the ids of the items that may be recommended."""

    def __init__(
        self,
        vectors: VectorSet,
        counted_text: Tokens,
        *,
        decay: float = HISTORY_DECAY,
        allow_seen: bool = False,
        select_items: Callable[[RowIndex], Rows] | None = None,
        threads: int = 1,
    ) -> None:
        self.catalog = catalog = Catalog(vectors, counted_text)
        self._vectors, self._allow_seen, self._threads = vectors, allow_seen, threads
        self._weights = (float(decay) ** np.arange(_HISTORY_LENGTH)).astype(np.float32)
        item_count, row_count = len(catalog.items), len(vectors.words)
        self._occurrences = Occurrences(catalog.encode_text(counted_text), item_count)

        self._is_allowed, self._allowed_rows = np.full(item_count, select_items is None), None
        if select_items is not None:
            self._is_allowed[select_items(catalog.row_index)] = True
            self._allowed_rows = np.flatnonzero(self._is_allowed[:row_count])
        if b"</s>" in catalog.row_index:
            self._is_allowed[catalog.row_index[b"</s>"]] = False

        frequencies = self._occurrences.get_counts().astype(np.float64)
        if vectors.counts is not None:
            frequencies[:row_count] += vectors.counts
        order = np.argsort(-frequencies, kind="stable")
        self._popular_items = order[self._is_allowed[order]]
        # Rows that are never computed stay unmapped pages.
        self._count_table, self._model_table = np.zeros((2, item_count, _CANDIDATE_COUNT), ENTRY)
        self._has_rows = np.zeros(item_count, bool)

    def _count_transitions(self, items: Rows) -> None:
        self._occurrences.count_transitions(
            np.ascontiguousarray(items),
            self._count_table,
            self._is_allowed,
            self._allow_seen,
            _TRANSITION_WEIGHTS,
            _TRANSITION_UNIT * _PRIOR_COUNT,
        )

    def _compute_model_rows(self, rows: Rows) -> None:
        predict = self._vectors.predictor is not None and self._vectors.counts is not None
        neighbors, scores = find_nearest(
            self._vectors,
            self._vectors.matrix[rows],
            _CANDIDATE_COUNT,
            exclude=rows[:, None],
            within=self._allowed_rows,
            predict=predict,
            threads=self._threads,
        )
        is_valid = neighbors != NO_ROW
        logits = scores - np.where(is_valid[:, :1], scores[:, :1], 0)
        odds = np.exp(logits / (_PREDICTION_TEMPERATURE if predict else _COSINE_TEMPERATURE))
        columns = slice(neighbors.shape[1])
        self._model_table["item"][rows, columns] = neighbors * is_valid
        totals = odds.sum(axis=1, keepdims=True).clip(1)  # below 1 only if there is no candidate
        self._model_table["score"][rows, columns] = _MODEL_WEIGHT * odds / totals

    def _compute_missing_rows(self, lines: Ids) -> Ids:
        ids = lines[lines != LINE_END]
        items = np.unique(ids[~self._has_rows[ids]]).astype(np.int64)
        if len(items):
            shards = [items[i :: self._threads] for i in range(min(self._threads, len(items)))]
            list(map_in_order(self._count_transitions, shards, len(shards), len(shards)))
            rows = items[items < len(self._vectors.words)]
            step = get_query_batch_size(_CANDIDATE_COUNT)
            for start in range(0, len(rows), step):
                self._compute_model_rows(rows[start : start + step])
            self._has_rows[items] = True
        return lines

    def rank_histories(
        self, histories: Iterable[Tokens], k: int, method: Method = "combined"
    ) -> Iterator[Ranking]:
        """Yield the top `k` items of each line, in batches. `k` is capped at the item count."""
        k = max(min(k, len(self._popular_items)), 1)
        tables = [] if method == "vectors" else [self._count_table]
        tables += [] if method == "counts" else [self._model_table]
        weights = self._weights[: 0 if method == "popular" else None]

        def rank_batch(lines: Ids) -> Ranking:
            popular, allow_seen = self._popular_items, self._allow_seen
            return rank_histories(lines, tables, weights, popular, allow_seen, k)

        parts = map(self._compute_missing_rows, self.catalog.iter_ids(histories))
        batches = batch_lines(parts, min(get_query_batch_size(k), _MAX_BATCH_LINES))
        return map_in_order(rank_batch, batches, self._threads, self._threads)

    def recommend_items(self, histories: Iterable[Tokens], k: int, name: str) -> Iterator[Ranking]:
        """Like `rank_histories`, with one warning for the lines that have no known item."""
        line_count = unanswered_count = 0
        for ranking in self.rank_histories(histories, k):
            line_count += len(ranking)
            unanswered_count += int(np.count_nonzero(ranking["score"][:, 0] == 0))
            yield ranking
        if unanswered_count:
            warn(
                f"{name}: {unanswered_count:,} of {line_count:,} line(s) have no known item that "
                "leads to a recommendation, so they get the most popular items"
            )
