from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

BINARY: int
SHORTEST: int
MAX_DECIMALS: int

def format_rows(
    words: Sequence[bytes] | None,
    matrix: NDArray[np.float32],
    decimals: int,
    separator: bytes,
    ends_with_separator: bool,
) -> bytes: ...
def read_rows(
    data: bytes, matrix: NDArray[np.float32], binary: bool, has_newlines: bool = False
) -> tuple[list[bytes], int, int, int]:
    """Fill the leading rows of `matrix`. Return their words, the line and byte counts read, and the
    next row's w2v_row_error or 0."""
