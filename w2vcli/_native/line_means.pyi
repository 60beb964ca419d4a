import numpy as np
from numpy.typing import NDArray

class PartialMeans:
    """One mean per line that ends in `tokens`. The first is set by `complete_first_line`."""

    def __init__(
        self,
        tokens: NDArray[np.uint32],
        rows: NDArray[np.int64],
        weights: NDArray[np.float32],
        matrix: NDArray[np.float32],
        oov_matrix: NDArray[np.float32],
    ) -> None:
        """A token indexes `rows` and `weights`; a larger one ends a line. A row indexes the
        concatenation of `matrix` and `oov_matrix`, or is negative for a word with no vector."""
    @property
    def means(self) -> NDArray[np.float32]: ...
    @property
    def line_weights(self) -> NDArray[np.float64]:
        """Each line's weight, which is 0 if none of its words has a vector."""
    def complete_first_line(self, open_sum: NDArray[np.float64]) -> NDArray[np.float64]:
        """Add `open_sum`, from earlier chunks, to the first line, and return the sum of the line
        that is still open. A sum is a vector followed by its weight."""
