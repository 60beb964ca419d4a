import numpy as np
from numpy.typing import NDArray

from w2vcli.settings import TrainSettings

def get_row_stride(dim: int) -> int:
    """The number of floats in a padded row."""

class Run:
    """The state that all threads of one run share. See csrc/model/run.h."""

    def __init__(
        self,
        settings: TrainSettings,
        model: object,  # a Model, which is defined in a higher layer
        ids_fd: int,
        block_offsets: memoryview,
        token_infos: NDArray[np.uint32],
    ) -> None: ...
    def start_segment(self, epoch: int, start: int, stop: int) -> None:
        """Select positions [start, stop) of the epoch's block order for the workers."""
    def get_claimed_block_count(self) -> int: ...
    def get_recent_loss(self) -> float:
        """One thread's mean loss in this segment, or 0 if the engine does not report it."""
    def stop(self) -> None: ...
