"""Measure the CPU time of each stage of training, and of the stage's busiest thread, on Linux.

On any number of cores, a stage takes at least as long as its busiest thread. Each section that the
threads must run in order counts as one more thread.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, override
from unittest.mock import patch
from weakref import WeakKeyDictionary

from w2vcli import Progress
from w2vcli.system.threads import OrderedSections


class StageClock(Progress):
    """Patches the thread classes for the rest of the process."""

    def __init__(self) -> None:
        self._stage = "starting"
        self._stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._thread_seconds: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._last_readings: defaultdict[threading.Thread, float] = defaultdict(float)
        self._lock = threading.Lock()
        run_thread, enter_section = threading.Thread.run, OrderedSections.enter_next_section
        section_counts: WeakKeyDictionary[OrderedSections, int] = WeakKeyDictionary()

        def run_and_record(thread: threading.Thread) -> None:
            run_thread(thread)
            self._record_thread(thread)

        @contextmanager
        def time_section(sections: OrderedSections) -> Iterator[None]:
            section_counts[sections] = number = section_counts.get(sections, 0) + 1
            with enter_section(sections):
                start = time.thread_time()
                yield
                self._thread_seconds[self._stage, f"section {number}"] += time.thread_time() - start

        patch.object(threading.Thread, "run", run_and_record).start()
        patch.object(OrderedSections, enter_section.__name__, time_section).start()

    def _record_thread(self, thread: threading.Thread) -> None:
        """Add the thread's CPU time since its last reading to the current stage."""
        with self._lock, suppress(OSError):  # the thread may have exited
            reading = time.clock_gettime(time.pthread_getcpuclockid(thread.ident or 0))
            self._thread_seconds[self._stage, thread.name] += reading - self._last_readings[thread]
            self._last_readings[thread] = reading

    @override
    def start(self, stage: str, total: int | None = None, unit: str = "") -> None:
        for thread in threading.enumerate():
            self._record_thread(thread)
        self._stage_seconds[self._stage] += time.process_time() - sum(self._stage_seconds.values())
        self._stage = stage

    @override
    def note(self, message: str) -> None:
        """The notes on the vocabulary and on the only epoch mark the ends of their stages."""
        self.start(
            {"reading": "initializing", "training": "checking"}.get(self._stage, self._stage)
        )

    def summarize_stages(self) -> list[dict[str, Any]]:
        self.start("")
        rows: list[dict[str, Any]] = []
        for stage, total in self._stage_seconds.items():
            seconds = {
                key[1]: time for key, time in self._thread_seconds.items() if key[0] == stage
            }
            serial = [f"{name} {seconds[name]:.2f}" for name in seconds if "Pool" not in name]
            row = {"Stage": stage, "CPU seconds": total, "Busiest thread": max(seconds.values())}
            rows.append(row | {"Serial work": ", ".join(serial)})
        total, busiest = (
            sum(row[key] for row in rows) for key in ("CPU seconds", "Busiest thread")
        )
        row = {"Stage": "total", "CPU seconds": total, "Busiest thread": busiest}
        return [*rows, row | {"Serial work": f"{busiest / total:.1%}"}]
