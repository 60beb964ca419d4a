"""Score vectors on analogy questions, word-similarity ratings, held-out lines and next items."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, batched, pairwise

import numpy as np
from numpy.typing import NDArray

from w2vcli.data.vector_set import Matrix, VectorSet, decode_word, normalize_rows
from w2vcli.errors import W2VError
from w2vcli.formats.ratings import Rating
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import ANALOGY_ROWS, DEFAULT_TOP_K
from w2vcli.vectors.gates import Score
from w2vcli.vectors.held_out import AdjacentPairs, HeldOutScore, score_held_out
from w2vcli.vectors.lexicon import Lexicon
from w2vcli.vectors.next_item import NextItemScore, NextItemTest
from w2vcli.vectors.sampling_error import (
    Estimate,
    Interval,
    Values,
    compute_mean_interval,
    compute_spearman_interval,
    estimate_mean,
    estimate_spearman,
)
from w2vcli.vectors.search import NO_ROW, Analogies, Rows, find_nearest, require_predictor

_QUESTION_BATCH_SIZE = 2**15
_POS_TAGGED_WORD = re.compile(r".+-[nvjar]")  # as in MEN: sun-n

Mask = NDArray[np.bool_]
Sections = Mapping[str, Sequence[Sequence[str]]]


@dataclass(frozen=True, eq=False)
class AnalogyScore(Score):
    is_correct: Mask
    is_covered: Mask
    clusters: Rows  # questions with the same expected word tend to succeed or fail together
    chance: float = 0
    sections: Sequence[AnalogyScore] = ()

    @property
    def correct(self) -> int:
        return _count_true(self.is_correct)

    def _count_by_cluster(self, mask: Mask) -> Values:
        return np.bincount(self.clusters, mask).astype(np.float64)

    @property
    def metrics(self) -> dict[str, float | None]:
        return {"accuracy": self.correct / self.covered if self.covered else 0}

    @property
    def intervals(self) -> dict[str, Interval | None]:
        sums, weights = map(self._count_by_cluster, (self.is_correct, self.is_covered))
        return {"accuracy": compute_mean_interval(sums, weights)}

    def estimate_comparable_metrics(self, other: AnalogyScore) -> dict[str, Estimate]:
        """A question that only `other` covers counts as incorrect."""
        sums, weights = map(
            self._count_by_cluster, (self.is_correct, self.is_covered | other.is_covered)
        )
        return {"accuracy": estimate_mean(sums, weights, self.chance)}


@dataclass(frozen=True, eq=False)
class SimilarityScore(Score):
    ratings: NDArray[np.float64]
    cosines: Matrix
    is_covered: Mask

    @property
    def metrics(self) -> dict[str, float | None]:
        estimate = estimate_spearman(self.ratings, self.cosines, self.is_covered)
        return {"spearman": None if estimate is None else estimate.value}

    @property
    def intervals(self) -> dict[str, Interval | None]:
        value = self.metrics["spearman"]
        return {
            "spearman": None if value is None else compute_spearman_interval(value, self.covered)
        }

    def estimate_comparable_metrics(self, other: SimilarityScore) -> dict[str, Estimate]:
        """Pairs that both models cover are ranked separately, so that omitting hard pairs does
        not raise the score. A pair that only `other` covers counts as 0."""
        in_both, in_either = self.is_covered & other.is_covered, self.is_covered | other.is_covered
        shared = estimate_spearman(self.ratings, self.cosines, in_both)
        own = estimate_spearman(self.ratings, self.cosines, self.is_covered)
        own = own if own and own.value > 0 else None
        values, influence = np.zeros((2, self.total))
        for mask, estimate in ((in_both, shared), (self.is_covered & ~in_both, own)):
            if estimate:
                values[mask] = estimate.value
                influence += estimate.influence * _count_true(mask) / _count_true(in_either)
        mean = estimate_mean(values, in_either.astype(np.float64))
        return {"spearman": mean._replace(influence=mean.influence + influence)}


def _count_true(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


def _solve_analogies(
    lexicon: Lexicon, questions: Sequence[Sequence[str]], restrict: int, threads: int
) -> tuple[Mask, Mask]:
    """Return two masks over `questions`: covered by the vocabulary, and solved correctly."""
    ids = lexicon.get_ids(word for question in questions for word in question).reshape(-1, 4)
    unique_ids, indices = np.unique(ids, return_inverse=True)
    indices = indices.reshape(-1, 4)
    matrix, is_usable = lexicon.get_vectors(unique_ids)
    # OOV ids follow the last row, so any effective `restrict` excludes OOV words too.
    within = np.arange(restrict) if 0 < restrict < lexicon.row_count else None
    if within is not None:
        is_usable &= unique_ids < restrict
    is_covered = is_usable[indices].all(axis=1) & (ids[:, 3] < lexicon.row_count)
    query_ids = ids[is_covered, :3]
    best = find_nearest(
        lexicon.vectors,
        Analogies(normalize_rows(matrix), indices[is_covered, :3]),
        1,
        exclude=np.where(query_ids < lexicon.row_count, query_ids, NO_ROW),
        within=within,
        allow_eos=True,
        threads=threads,
    )
    best_ids = lexicon.get_ids(decode_word(lexicon.vectors.words[row]) for row in best.rows[:, 0])
    is_correct = np.zeros_like(is_covered)
    is_correct[is_covered] = (best.scores[:, 0] > 0) & (best_ids == ids[is_covered, 3])
    return is_covered, is_correct


def score_analogies(
    lexicon: Lexicon, name: str, sections: Sections, restrict: int, threads: int = 1
) -> AnalogyScore:
    """Score as compute-accuracy.c does, over the first `restrict` rows (0 for all rows)."""
    questions = [question for section in sections.values() for question in section]
    batches = batched(questions, _QUESTION_BATCH_SIZE, strict=False)
    masks = [_solve_analogies(lexicon, batch, restrict, threads) for batch in batches]
    is_covered, is_correct = np.concatenate(masks, axis=1)
    indices: dict[str, int] = {}
    clusters = np.array([indices.setdefault(words[3], len(indices)) for words in questions])
    chance = 1 / min(restrict or lexicon.row_count, lexicon.row_count)

    def score_span(name: str, span: slice, parts: Sequence[AnalogyScore] = ()) -> AnalogyScore:
        mask = is_covered[span]
        return AnalogyScore(
            name,
            _count_true(mask),
            len(mask),
            is_correct[span],
            mask,
            clusters[span],
            chance,
            parts,
        )

    spans = pairwise(accumulate(map(len, sections.values()), initial=0))
    parts = [score_span(title, slice(*span)) for title, span in zip(sections, spans, strict=True)]
    return score_span(name, slice(None), parts)


def score_similarity(lexicon: Lexicon, name: str, ratings: Sequence[Rating]) -> SimilarityScore:
    words = [word for rating in ratings for word in rating[:2]]
    forms = [words]
    if all(map(_POS_TAGGED_WORD.fullmatch, words)):  # the vocabulary may lack the tags
        forms.append([word[:-2] for word in words])
    ids = max(map(lexicon.get_ids, forms), key=lambda form: _count_true(form < lexicon.row_count))
    matrix, has_vector = lexicon.get_vectors(ids)
    units, is_covered = normalize_rows(matrix), has_vector[::2] & has_vector[1::2]
    cosines = np.einsum("ij,ij->i", units[::2], units[1::2])
    scores = np.array([rating.score for rating in ratings])
    return SimilarityScore(name, _count_true(is_covered), len(ratings), scores, cosines, is_covered)


@dataclass(frozen=True)
class Evaluation:
    """Parsed test sets as (name, items) pairs, and the options for scoring them."""

    analogies: Sequence[tuple[str, Sections]] = ()
    ratings: Sequence[tuple[str, Sequence[Rating]]] = ()
    held_out: AdjacentPairs | None = None
    next_item: NextItemTest | None = None
    restrict: int = ANALOGY_ROWS
    k: int = DEFAULT_TOP_K
    predict: bool = False
    keep_case: bool = False

    def score_vectors(
        self, vectors: VectorSet, source_name: str, threads: int = 1, progress: Progress = SILENT
    ) -> list[Score]:
        if self.predict:
            require_predictor(vectors, source_name)
        lexicon = Lexicon(vectors, keep_case=self.keep_case)
        scores: list[Score] = [
            *(score_analogies(lexicon, *test, self.restrict, threads) for test in self.analogies),
            *(score_similarity(lexicon, *test) for test in self.ratings),
        ]
        if pairs := self.held_out:
            scores.append(
                score_held_out(
                    lexicon, pairs, self.k, predict=self.predict, threads=threads, progress=progress
                )
            )
        if self.next_item:
            scores.append(self.next_item.score_vectors(vectors, self.k, threads))
        return scores


def check_coverage(scores: Sequence[Score]) -> None:
    """Zero coverage usually means a wrong or misparsed file, so it is an error."""
    for score in scores:
        item_kind, hint = "pairs", "columns, language and case"
        if isinstance(score, AnalogyScore):
            item_kind, hint = "questions", f"{hint}, and --restrict"
        elif isinstance(score, HeldOutScore | NextItemScore):
            item_kind = "lines" if isinstance(score, NextItemScore) else item_kind
            hint = "words against those of the training text"
        if not score.covered:
            raise W2VError(
                f"{score.test}: none of its {score.total:,} {item_kind} has all its words "
                f"among the vectors; check its {hint}"
            )
