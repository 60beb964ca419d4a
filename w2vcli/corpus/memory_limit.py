"""The --memory policy of every stage that can spill to disk."""

import math
from functools import cached_property

from w2vcli.errors import W2VError
from w2vcli.system.resources import get_available_memory, get_memory_usage


class MemoryLimit:
    """`memory` caps the whole process, in bytes. If it is None, the stage may allocate half of the
    available memory. `overhead_bytes` is what the stage needs besides its buffers."""

    def __init__(self, memory: int | None, overhead_bytes: int = 0) -> None:
        self._memory = memory
        # The available memory already excludes what the process uses.
        self._reserved_bytes = overhead_bytes + (0 if memory is None else get_memory_usage())

    @cached_property
    def free_bytes(self) -> int:
        cap = get_available_memory() // 2 if self._memory is None else self._memory
        return max(cap - self._reserved_bytes, 0)

    def require_bytes(self, size: int, purpose: str) -> None:
        """Raise `W2VError` if an explicit cap leaves fewer than `size` bytes free."""
        if self._memory is not None and self._reserved_bytes + size > self._memory:
            raise self.make_error(size, purpose)

    def make_error(self, size: int, purpose: str) -> W2VError:
        # A 5% margin, because the next run's own usage will differ slightly.
        megabytes = math.ceil((self._reserved_bytes + size) / 2**20 * 1.05)
        return W2VError(f"--memory is too small for {purpose}; give at least {megabytes}M")

    def limit_thread_count(self, threads: int, job_bytes: int, queued_jobs: int = 0) -> int:
        """Return 1 to `threads`, such that a job for each thread and `queued_jobs` more fit."""
        return max(min(threads, self.free_bytes // job_bytes - queued_jobs), 1)
