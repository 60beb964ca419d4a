"""Defer termination signals until a run's state is saved."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType

# Schedulers warn with SIGUSR1, and Open MPI forwards it without a subsequent SIGKILL.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


class DeferredSignals:
    """Defers the stop signals that have a Python handler, until `deliver_pending` or exit."""

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._pending: int | None = None
        self.received_time: float | None = None  # monotonic time of the pending signal

    def _defer_signal(self, signum: int, _frame: FrameType | None) -> None:
        if self._pending is None:
            self._pending, self.received_time = signum, time.monotonic()

    def __enter__(self) -> DeferredSignals:
        for signum in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(signum)):
                self._handlers[signum] = handler
                signal.signal(signum, self._defer_signal)
        return self

    def deliver_pending(self) -> None:
        signum, self._pending, self.received_time = self._pending, None, None
        if signum is not None:
            self._handlers[signum](signum, None)

    def __exit__(self, *_: object) -> None:
        for signum, handler in self._handlers.items():
            if signal.getsignal(signum) == self._defer_signal:  # a handler may have replaced itself
                signal.signal(signum, handler)
        self.deliver_pending()
