from w2vcli._native.training_run import Run

class Plan:
    """The exact engine's state for a run. See csrc/exact/exact.h."""

    def __init__(self, run: Run, *, threads: int, subsamples: bool, exponent: float) -> None: ...
    def randomize_rows(self, start: int, stop: int) -> None:
        """Initialize input rows [start, stop)."""

class Worker:
    def __init__(self, plan: Plan, thread_index: int) -> None: ...
    def run(self) -> dict[str, float]:
        """Train this thread's shard of an epoch, and return its w2v_totals."""
