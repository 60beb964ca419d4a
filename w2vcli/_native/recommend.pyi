import numpy as np
from numpy.typing import NDArray

ENTRY: np.dtype[np.void]  # the fields `item` (uint32) and `score` (float32)

class Occurrences:
    """An inverted index of fewer than 2**32 tokens: the positions of each item."""

    def __init__(self, tokens: NDArray[np.uint32], item_count: int) -> None: ...
    def get_counts(self) -> NDArray[np.uint32]: ...
    def count_transitions(
        self,
        items: NDArray[np.int64],
        table: NDArray[np.void],
        is_allowed: NDArray[np.bool_],
        counts_repeats: bool,
        weights: NDArray[np.float32],
        prior: float,
    ) -> None:
        """Fill the rows of `items` with their largest sums, each divided by (total + `prior`).

        `weights` is [2, window]: the value of a later and of an earlier item at each distance."""

def rank_histories(
    tokens: NDArray[np.uint32],
    tables: list[NDArray[np.void]],
    weights: NDArray[np.float32],
    popular_items: NDArray[np.int64],
    allow_seen: bool,
    k: int,
) -> NDArray[np.void]:
    """Return [line_count, k] entries. Popular items, with score 0, follow those with a score.

    `weights` are those of a line's last item, the one before it, and so on."""

def format_results(
    results: NDArray[np.void],
    names: bytes,
    name_offsets: NDArray[np.int64],
    keys: bytes | None,
    first_number: int,
) -> bytes:
    """Return the TSV rows. `keys` has a line for each history; if None, they are numbered."""
