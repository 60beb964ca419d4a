"""The seeded corpora behind data/word2vec-r42.tsv.

`lines` has short, empty and very long lines, tabs and non-ASCII words. `flat` is shaped like text8:
one line, a leading space, nothing after the last word. Only integer arithmetic is used, so the
bytes are the same everywhere.
"""

import bisect
import itertools
from collections.abc import Iterator

TYPE_COUNT = 4000
SYLLABLES = ["ka", "lo", "mi", "ne", "su", "tü", "ra", "語"]


def iterate_random_integers(seed: int) -> Iterator[int]:
    while True:
        seed = (seed * 6364136223846793005 + 1442695040888963407) % 2**64
        yield seed >> 33


def generate_corpus(seed: int, word_count: int, is_flat: bool) -> str:
    rng = iterate_random_integers(seed)
    names = ["".join(SYLLABLES[int(digit)] for digit in f"{rank:o}") for rank in range(TYPE_COUNT)]
    cumulative_weights = list(
        itertools.accumulate(100_000 // (rank + 1) for rank in range(TYPE_COUNT))
    )
    words = [
        names[bisect.bisect(cumulative_weights, next(rng) % cumulative_weights[-1])]
        for _ in range(word_count)
    ]
    if is_flat:
        return " " + " ".join(words)
    lines, start = [], 0
    while start < word_count:
        line_length = 2500 if next(rng) % 400 == 0 else next(rng) % 30
        lines.append(
            ("\t" if line_length == 7 else " ").join(words[start : start + line_length]) + "\n"
        )
        start += line_length
    return "".join(lines)
