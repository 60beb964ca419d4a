"""Run native code, which releases the GIL, on several threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event
from typing import Any, override

from w2vcli.errors import W2VError

# The single thread that reads or writes a stream cannot keep more workers than this busy.
MAX_STREAM_THREADS = 6


class ThreadPool(ThreadPoolExecutor):
    """Runs jobs with the submitter's context variables. Raises W2VError if no thread can start."""

    @override
    def submit[**P, R](
        self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[R]:
        try:
            return super().submit(copy_context().run, lambda: function(*args, **kwargs))
        except RuntimeError as error:
            raise W2VError(f"{error}; lower --threads or raise the process's limits") from error


@contextmanager
def _open_pool(threads: int) -> Iterator[ThreadPool]:
    """On exit, cancel the queued jobs and wait only for the running ones."""
    pool = ThreadPool(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_order[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    max_threads: int = MAX_STREAM_THREADS,
) -> Iterator[R]:
    """Like `map`, on a pool. At most `threads + 1` items are in flight, which bounds memory."""
    if threads == 1:
        yield from map(function, items)
        return
    threads = min(threads, max_threads)
    with _open_pool(threads) as pool:
        yield from pool.map(function, items, buffersize=threads + (threads > 1))


class OrderedSections:
    """A job's critical sections. Section i runs after section i of all earlier jobs."""

    def __init__(
        self, count: int, previous: OrderedSections | None, earlier: Iterable[Future[Any]]
    ) -> None:
        self._done = [Event() for _ in range(count)]
        self._awaited = deque(previous._done if previous else ())
        self._remaining, self._earlier = deque(self._done), list(earlier)

    @contextmanager
    def enter_next_section(self) -> Iterator[None]:
        if self._awaited:
            self._awaited.popleft().wait()
        try:
            yield
        finally:
            self._remaining.popleft().set()

    def wait_for_earlier_jobs(self) -> None:
        wait(self._earlier)

    def run_job[T, R](self, function: Callable[[T, OrderedSections], R], item: T) -> R:
        try:
            return function(item, self)
        finally:
            while self._remaining:  # release skipped sections, or later jobs would deadlock
                with self.enter_next_section():
                    pass


def map_with_ordered_sections[T, R](
    function: Callable[[T, OrderedSections], R],
    items: Iterable[T],
    threads: int,
    section_count: int,
) -> Generator[R]:
    """Like `map_in_order`, for jobs with up to `section_count` ordered sections each. Concurrency
    ramps up slowly, since the first jobs tend to spend the longest in their sections."""
    if threads == 1:
        yield from (function(item, OrderedSections(section_count, None, ())) for item in items)
        return
    pending: deque[Future[R]] = deque()
    sections = None
    with ThreadPool(threads) as pool:  # no job is canceled, as the next may wait for it
        for index, item in enumerate(items):
            sections = OrderedSections(section_count, sections, pending)
            pending.append(pool.submit(sections.run_job, function, item))
            if len(pending) > min(threads + 1, 2 + index // 4):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def split_row_ranges(row_count: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """Yield half-open (start, stop) row ranges of about 512 KiB."""
    step = max(1, 2**19 // row_bytes)
    return ((start, min(start + step, row_count)) for start in range(0, row_count, step))


def for_each_range(
    function: Callable[[int, int], None], row_count: int, row_bytes: int, threads: int
) -> None:
    """Call `function(start, stop)` for each row range on a pool, and wait for all calls."""
    ranges = deque(split_row_ranges(row_count, row_bytes))

    def process_ranges() -> None:
        while True:
            try:
                row_range = ranges.popleft()
            except IndexError:
                return
            function(*row_range)

    if (threads := min(threads, len(ranges))) < 2:
        return process_ranges()
    with _open_pool(threads) as pool:
        try:
            for future in as_completed([pool.submit(process_ranges) for _ in range(threads)]):
                future.result()
        finally:
            ranges.clear()
