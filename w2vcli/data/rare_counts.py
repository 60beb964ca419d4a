"""Counts of out-of-vocabulary words, keyed by salted hash so that checkpoints omit their text."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.words import WordTable

MAX_RARE_WORDS = 1_000_000

Hashes = NDArray[np.uint64]
Counts = NDArray[np.uint64]


def derive_salt(words: WordTable) -> bytes:
    """Return a salt that differs between corpora but is reproducible, for deterministic runs."""
    return hashlib.sha256(words.get_text() + words.get_counts()).digest()[:16]


@dataclass(frozen=True, eq=False)
class RareCounts:
    """Parallel arrays of hashes and counts, ordered from most to least recently seen."""

    salt: bytes = b""  # empty until it is derived from a corpus
    hashes: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    counts: Counts = field(default_factory=lambda: np.empty(0, np.uint64))
    # Version 2 checkpoints store words instead of hashes, and their warm-start digest covers them.
    plaintext_words: bytes | None = None

    @property
    def digest_input(self) -> bytes:
        return self.plaintext_words or b"</s>" + self.hashes.tobytes()

    def hash_words(self, words: WordTable) -> Hashes:
        digests = (
            hashlib.blake2b(word, digest_size=8, salt=self.salt).digest()
            for word in words.get_text().split(b"\n")
        )
        return np.frombuffer(b"".join(digests), np.uint64)

    def get_counts(self, hashes: Hashes) -> Counts:
        """Return 0 for a hash that is absent."""
        counts = np.zeros(len(hashes), np.uint64)
        _, query_indices, stored_indices = np.intersect1d(hashes, self.hashes, return_indices=True)
        counts[query_indices] = self.counts[stored_indices]
        return counts

    def replace_counts(self, hashes: Hashes, counts: Counts) -> RareCounts:
        """Return a copy that starts with these counts. A count of 0 removes its word."""
        is_retained = ~np.isin(self.hashes, hashes, assume_unique=True)
        return RareCounts(
            self.salt,
            np.append(hashes[counts > 0], self.hashes[is_retained])[:MAX_RARE_WORDS],
            np.append(counts[counts > 0], self.counts[is_retained])[:MAX_RARE_WORDS],
        )
