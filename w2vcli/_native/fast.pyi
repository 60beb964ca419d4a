import numpy as np
from numpy.typing import NDArray

from w2vcli._native.training_run import Run

def list_instruction_sets(use_float16: bool = False) -> list[str]:
    """The instruction sets that have kernels on this CPU, fastest first."""

class Plan:
    """The fast engine's state for a run. See csrc/fast/plan.h."""

    def __init__(
        self,
        run: Run,
        *,
        instruction_set: str,
        use_float16: bool,
        unigram: NDArray[np.float64],
        lr_multipliers: NDArray[np.float32],
        weight_decays: NDArray[np.float32],
        multiplier_shift: int,
        worker_count: int,
        hot_row_count: int,
        merge_scales: NDArray[np.float32] | None,
        rank: int,
        changed: NDArray[np.uint8] | None,
    ) -> None: ...
    def randomize_rows(self, start: int, stop: int) -> None:
        """Initialize input rows [start, stop)."""
    def convert_to_float16(self, f32: NDArray[np.float32], f16: NDArray[np.uint16]) -> None:
        """Round the padded rows `f32` into `f16`. Both may start at the same address."""
    def convert_to_float32(self, f32: NDArray[np.float32], f16: NDArray[np.uint16]) -> None: ...
    def shuffle_blocks(self, epoch: int) -> None: ...
    def prepare_segment(
        self,
        rounds: NDArray[np.uint64],
        alpha: float,
        epoch_count: int,
        epochs_done: int,
        input_lr_scale: float,
    ) -> None:
        """Each row of `rounds` is a w2v_round. `alpha` decays to 0 over `epoch_count`."""
    def run_worker(self, thread_index: int) -> dict[str, float]:
        """Train until the segment ends, and return this thread's w2v_totals."""

class KMeans:
    """Classes of a padded matrix's rows. Row i starts in class i mod `class_count`."""

    def __init__(
        self, matrix: NDArray[np.float32], dim: int, class_count: int, instruction_set: str
    ) -> None: ...
    def update_centroids(self) -> None: ...
    def assign_rows(self, start: int, stop: int) -> None:
        """Assign rows [start, stop) to the classes with the nearest centroids."""
    def get_classes(self) -> list[int]: ...
