"""Messages and progress on standard error. Progress is a bar, log lines or nothing."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

lazy from tqdm import tqdm

from w2vcli.errors import W2VWarning, escape_unprintable
from w2vcli.progress import Progress

_BAR_DELAY_SECONDS = 0.3  # a shorter stage shows no bar and does not import tqdm
_LINE_INTERVAL_SECONDS = 30


def print_message(message: str) -> None:
    if sys.stderr is None:
        return
    erase_bar = "\r\x1b[K" if "tqdm" in sys.modules and sys.stderr.isatty() else ""
    with suppress(OSError):  # an unwritable log must not fail the command
        sys.stderr.write(f"{erase_bar}w2v: {escape_unprintable(message)}\n")
        sys.stderr.flush()


class _StderrProgress(Progress):
    def __init__(self, *, verbose: bool, show_bar: bool) -> None:
        self._verbose, self._show_bar = verbose, show_bar
        self._bar: tqdm[NoReturn] | None = None

    def start(self, stage: str, total: int | None, unit: str) -> None:
        self.finish()
        self._stage, self._total, self._unit = stage, total, unit
        self._status = ""
        self._start_time = self._last_line_time = time.monotonic()

    def advance_to(self, done: int) -> None:
        now = time.monotonic()
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif self._show_bar and now - self._start_time > _BAR_DELAY_SECONDS:
            self._open_bar(done)
        elif self._verbose and now - self._last_line_time > _LINE_INTERVAL_SECONDS:
            self._last_line_time = now
            percent = f" ({done / self._total:.0%})" if self._total else ""
            rate = done / (now - self._start_time)
            line = f"{self._stage}: {done:,} {self._unit}{percent}, {rate:,.0f} per second"
            self.note(f"{line}, {self._status}" if self._status else line)

    def status(self, text: str) -> None:
        self._status = text
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)

    def _open_bar(self, done: int) -> None:
        self._bar = tqdm(
            desc=self._stage,
            total=self._total,
            initial=done,
            unit=f" {self._unit}",
            unit_scale=True,
            postfix=self._status,
            leave=False,
            dynamic_ncols=True,
        )

    def note(self, message: str) -> None:
        if self._verbose:
            print_message(message)

    def finish(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


@contextmanager
def open_progress(*, verbose: bool, quiet: bool, allow_bar: bool) -> Iterator[Progress]:
    if quiet:
        warnings.simplefilter("ignore", W2VWarning)
    is_tty = sys.stderr is not None and sys.stderr.isatty()
    progress = _StderrProgress(verbose=verbose, show_bar=is_tty and allow_bar and not quiet)
    try:
        yield progress
    finally:
        progress.finish()
