import numpy as np
from numpy.typing import NDArray

TILE_ROWS: int
JOB_QUERIES: int

class Index:
    def __init__(
        self,
        matrix: NDArray[np.float32],
        rows: NDArray[np.int64] | None,
        bias: NDArray[np.float64] | None,
        axis: NDArray[np.float32] | None,
        instruction_set: str,
    ) -> None:
        """With an `axis`, allocate an int8 copy, which `quantize_int8` must fill."""
    def __len__(self) -> int: ...
    def quantize_int8(self, start: int, stop: int) -> None: ...

class Search:
    def __init__(
        self,
        index: Index,
        queries: NDArray[np.float32],
        k: int,
        excluded: NDArray[np.int64] | None,
        excluded_row: int,
        is_symmetric: bool = False,
    ) -> None: ...
    def set_analogies(self, words: NDArray[np.float32], analogies: NDArray[np.int64]) -> None:
        """Declare that query i is b - a + c for the unit `words` that analogies[i] indexes."""
    @property
    def non_finite_row(self) -> int: ...
    def scan(self, query_start: int, query_stop: int, start: int, stop: int) -> None: ...
    def pop_results(self, start: int, stop: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return the rows and scores of queries [start, stop). Each can be read only once."""
