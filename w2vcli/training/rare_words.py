"""A vocabulary that grows from run to run: words get their rows by their counts in all runs."""

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import NO_WORD, WordTable
from w2vcli.corpus.counting import choose_vocabulary
from w2vcli.corpus.word_counter import WordCounter
from w2vcli.data.rare_counts import MAX_RARE_WORDS, RareCounts, derive_salt
from w2vcli.progress import Progress
from w2vcli.settings import MAX_COUNT, VocabularySettings

_BYTES_PER_WORD = 512  # in all the tables that exist while the vocabulary is chosen


def look_up_counts(table: WordTable, words: WordTable) -> NDArray[np.uint64]:
    """Return the count in `table` of each of `words`, or 0."""
    counts = np.append(table.get_counts(), np.uint64(0))
    return np.asarray(counts.take(table.find_ids(words), mode="clip"), np.uint64)


def _contains_each(table: WordTable, words: WordTable) -> NDArray[np.bool_]:
    return np.asarray(np.asarray(table.find_ids(words)) != NO_WORD)


def _keep_most_frequent(
    words: WordTable,
    ids: NDArray[np.int64],
    totals: NDArray[np.uint64],
    pretrained: WordTable,
    limit: int,
) -> NDArray[np.int64]:
    """Return `</s>` and those `ids` of `words` that are among the `limit` most frequent in all.

    `totals` lacks the counts of `pretrained`, whose words compete even if the new text lacks them.
    """
    ids = ids[1:]
    absent_counts = np.asarray(pretrained.get_counts())[~_contains_each(words, pretrained)]
    counts = np.concatenate([absent_counts, (totals + look_up_counts(pretrained, words))[ids]])
    top = np.argsort(-counts.astype(np.float64), kind="stable")[:limit] - len(absent_counts)
    return np.concatenate([[0], ids[np.sort(top[top >= 0])]])


class GrowingVocabulary:
    """`pretrained` has the words with rows, and `rare_counts` the counts of those without."""

    def __init__(self, pretrained: WordTable, rare_counts: RareCounts) -> None:
        self._pretrained, self.rare_counts = pretrained, rare_counts

    def _hash_words(self, words: WordTable) -> NDArray[np.uint64]:
        if not self.rare_counts.salt:
            self.rare_counts = RareCounts(derive_salt(words))
        return self.rare_counts.hash_words(words)

    def add_rare_words(self, words: WordTable) -> None:
        """Keep the counts of words that lost their rows, so that they can regain them."""
        hashes = self._hash_words(words)
        counts = np.asarray(words.get_counts()) + self.rare_counts.get_counts(hashes)
        self.rare_counts = self.rare_counts.replace_counts(hashes, counts)

    def choose_vocabulary(
        self,
        counter: WordCounter,
        settings: VocabularySettings,
        location: str,
        progress: Progress,
        fixed_vocabulary: WordTable | None,
    ) -> tuple[WordTable, int]:
        """Like the function of this name, and update `rare_counts`."""
        if fixed_vocabulary is not None:
            self.rare_counts = RareCounts()  # each word now has a row, or is excluded
            return choose_vocabulary(counter, settings, location, progress, fixed_vocabulary)
        limit, pretrained = settings.max_vocab or MAX_COUNT, self._pretrained
        # A power of two, so that the choice does not follow each change in free memory.
        capacity = 1 << (counter.capacity_bytes // _BYTES_PER_WORD).bit_length() >> 1
        frequent = len(
            counter.summarize_counts(max(settings.min_count, 1), limit, progress).vocabulary
        )
        max_word_count = frequent - 1 + min(MAX_RARE_WORDS + len(pretrained), capacity)
        words, distinct, _ = counter.summarize_counts(1, max_word_count, progress)
        counts, hashes = np.asarray(words.get_counts()), self._hash_words(words)
        totals, has_row = (
            counts + self.rare_counts.get_counts(hashes),
            _contains_each(pretrained, words),
        )
        trained = np.flatnonzero(has_row | (totals >= settings.min_count))
        if settings.max_vocab:
            trained = _keep_most_frequent(words, trained, totals, pretrained, settings.max_vocab)
        if len(trained) == 1:
            choose_vocabulary(counter, settings, location)  # it raises if no word is frequent
        totals[trained] = 0
        self.rare_counts = self.rare_counts.replace_counts(hashes, totals)
        progress.note(f"the vocabulary keeps {len(trained) - 1:,} of {distinct:,} words")
        vocabulary = WordTable()
        vocabulary.add_all(words.select_words(trained.astype(np.uint32).data), counts[trained].data)
        return vocabulary, distinct
