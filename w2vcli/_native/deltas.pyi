import numpy as np
from numpy.typing import NDArray

def get_packet_bytes(stride: int, bits: int) -> int: ...

class DeltaChunk:
    """The buffers to exchange a range of rows. Each rank merges one slice of the range. Threads may
    call a method concurrently on disjoint ranges whose `start` is a multiple of 8."""

    row_count: int
    slice_row_count: int
    # Three (packet_count, packet_bytes) arrays, each followed by its packet count per rank.
    sent: NDArray[np.uint8]
    send_counts: NDArray[np.int64]
    received: NDArray[np.uint8]
    receive_counts: NDArray[np.int64]
    merged: NDArray[np.uint8]
    merged_counts: NDArray[np.int64]

    def __init__(
        self,
        matrix: NDArray[np.float32],
        snapshots: NDArray[np.float32],
        merge_scales: NDArray[np.float32],
        flags: NDArray[np.uint8],
        rank: int,
        bits: int,
        updates_weights: bool,
    ) -> None:
        """`flags[rank]` has a bit for each row, least significant first, set if it changed."""
    def pack(self, start: int, stop: int) -> None:
        """Fill `sent`."""
    def merge(self, start: int, stop: int) -> None:
        """Fill this rank's part of `merged` from `received`. The range is within its slice."""
    def apply(self, start: int, stop: int) -> None:
        """Add the deltas in `merged` to `matrix` and `snapshots`."""
