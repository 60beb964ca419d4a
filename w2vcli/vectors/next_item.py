"""Next-item evaluation: how often `recommend` ranks a line's last item in the top k."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, get_args

import numpy as np

from w2vcli.corpus.counting import describe_sources
from w2vcli.data.vector_set import VectorSet
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import HISTORY_DECAY
from w2vcli.vectors.embedding import Tokens, read_tokens
from w2vcli.vectors.gates import RankingScore
from w2vcli.vectors.histories import UNKNOWN_ITEM, join_tokens, split_last_items
from w2vcli.vectors.recommender import ItemRanker, Method
from w2vcli.vectors.sampling_error import Values

# NDCG lies between the first two, so gating it too would mostly add false failures.
_GATED_METRICS = ("hit_rate", "mrr", "vectors_hit_rate")


@dataclass(frozen=True, eq=False)
class NextItemScore(RankingScore):
    # The counts alone beat chance, so the other metrics would not reveal useless vectors.
    power_metric: ClassVar[str | None] = "vectors_hit_rate"


@dataclass(frozen=True, eq=False)
class NextItemTest:
    """The text of a test, so that one pass over it can score several models."""

    name: str
    histories: Tokens
    targets: Tokens  # one for each line of `histories`
    counted_text: Tokens
    decay: float
    allow_seen: bool

    def score_vectors(self, vectors: VectorSet, k: int, threads: int = 1) -> NextItemScore:
        ranker = ItemRanker(
            vectors,
            self.counted_text,
            decay=self.decay,
            allow_seen=self.allow_seen,
            threads=threads,
        )
        targets = ranker.catalog.find_ids(self.targets.words)[self.targets.ids]
        is_known, line_count = targets != UNKNOWN_ITEM, len(targets)
        # The extra element, which is 0, is for the entries that have no item.
        target_counts = np.bincount(targets[is_known], minlength=len(ranker.catalog.items) + 1)
        sums: dict[str, Values] = {}
        chance, covered_count = {}, 0
        for method in get_args(Method):
            ranks, start = np.full(line_count, np.inf), 0
            chance_by_rank = np.zeros(1)  # the hits, if each list went to a random line
            for ranking in ranker.rank_histories([self.histories], k, method):
                lines = slice(start, start := start + len(ranking))
                hit_lines, hit_columns = np.nonzero(ranking["item"] == targets[lines, None])
                ranks[lines][hit_lines] = hit_columns + 1
                hit_counts = target_counts.take(ranking["item"], mode="clip").sum(axis=0)
                chance_by_rank = chance_by_rank + hit_counts / line_count
                if method == "combined":
                    covered_count += int(np.sum(is_known[lines] & (ranking["score"][:, 0] > 0)))
            sums |= _compute_metrics(ranks, method)
            all_ranks = np.arange(1.0, len(chance_by_rank) + 1)
            for name, values in _compute_metrics(all_ranks, method).items():
                chance[name] = float((values * chance_by_rank).sum()) / max(covered_count, 1)
        chance = {name: chance[name] for name in _GATED_METRICS}
        return NextItemScore(
            self.name, covered_count, line_count, np.ones(line_count), sums, chance
        )


def _compute_metrics(ranks: Values, method: Method) -> dict[str, Values]:
    """`ranks` start at 1, and are infinite for a miss."""
    hits = np.isfinite(ranks).astype(np.float64)
    if method != "combined":
        return {f"{method}_hit_rate": hits}
    return {"hit_rate": hits, "ndcg": 1 / np.log2(ranks + 1), "mrr": 1 / ranks}


def read_next_item_test(
    sources: Sequence[Source],
    count_sources: Sequence[Source] = (),
    *,
    decay: float = HISTORY_DECAY,
    allow_seen: bool = False,
    threads: int = 1,
    progress: Progress = SILENT,
) -> NextItemTest:
    """Without `count_sources`, transitions are counted in the lines without their last items."""
    name = describe_sources(sources)
    histories, targets = split_last_items(join_tokens(read_tokens(sources, threads, progress)))
    if not len(targets.ids):
        raise W2VError(
            f"{name}: no line has two items; give one user's items on each line, oldest first"
        )
    counted_text = histories
    if count_sources:
        counted_text = join_tokens(read_tokens(count_sources, threads, progress))
    return NextItemTest(name, histories, targets, counted_text, decay, allow_seen)
