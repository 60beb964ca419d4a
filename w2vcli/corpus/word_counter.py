"""Word counts within a memory cap. A table that would exceed it is spilled to disk and cleared.

Most corpora never spill, so NumPy and psutil are imported only when they are needed."""

from collections.abc import Callable
from functools import cached_property

from w2vcli._native.words import Chunk, SharedWords, WordTable
from w2vcli.corpus.count_summary import CountSummary, estimate_table_bytes
from w2vcli.corpus.memory_limit import MemoryLimit
from w2vcli.errors import W2VError
from w2vcli.progress import Progress
from w2vcli.system.threads import OrderedSections, for_each_range
lazy from w2vcli.corpus.spill_file import SpillFile
lazy from w2vcli.corpus.spill_merge import summarize_spills

_MAX_THREADS = 32  # the single reader thread cannot keep more busy
_ROW_BYTES = 32  # per word of a table, including its hash slot and text
_CHUNK_BYTES = 20 * 2**20  # of a Chunk in flight, if none of its words repeats
_QUEUED_CHUNKS = 3  # between stages, with more than one thread
_OVERHEAD_BYTES = 32 * 2**20  # NumPy, and freed memory that the allocator retains
_MIN_DEFAULT_CAPACITY = 2**26  # bytes allowed without querying the available memory


class WordCounter:
    def __init__(self, memory: int | None, threads: int) -> None:
        self._limit = MemoryLimit(memory, _OVERHEAD_BYTES + 2 * _CHUNK_BYTES)
        self._limit.require_bytes(0, "counting words")
        if memory is not None:  # threads get up to a third of the free memory
            threads = self._limit.limit_thread_count(threads, 3 * _CHUNK_BYTES, _QUEUED_CHUNKS)
        self.thread_count, self.is_capped = min(threads, _MAX_THREADS), memory is not None
        self.file: SpillFile | None = None
        self._spill_count = 0
        self._reset_table()

    def _reset_table(self) -> None:
        self.table = WordTable()
        self._shared = SharedWords(self.table)

    @cached_property
    def capacity_bytes(self) -> int:
        """The bytes that word tables may use."""
        if not self.is_capped:
            return max(self._limit.free_bytes, _MIN_DEFAULT_CAPACITY)
        chunk_count = self.thread_count + _QUEUED_CHUNKS if self.thread_count > 1 else 0
        return self._limit.free_bytes - (chunk_count - 1) * _CHUNK_BYTES

    def make_limit_error(self, size: int, purpose: str) -> W2VError:
        return self._limit.make_error(size * 3 // 2, purpose)  # a third of that is for threads

    def has_capacity(self, size: int) -> bool:
        return (not self.is_capped and size <= _MIN_DEFAULT_CAPACITY) or size <= self.capacity_bytes

    def is_full(self, new_word_count: int) -> bool:
        size = estimate_table_bytes(len(self.table) + new_word_count, self.table.text_bytes)
        return not self.has_capacity(size) and len(self.table) > 1

    def add_text(self, chunk: Chunk, text: bytes, sections: OrderedSections) -> None:
        """Count `text`, and store its ids in `chunk`. Thread-safe; uses one ordered section."""
        spill_count = self._spill_count
        self._shared.look_up(chunk, text)
        with sections.enter_next_section():
            if spill_count != self._spill_count:  # the ids are those of a spilled table
                self._shared.look_up(chunk, text)
            if self.is_full(chunk.type_count):
                sections.wait_for_earlier_jobs()
                self._spill_table()
                self._shared.look_up(chunk, text)
            self._shared.insert(chunk)
        self._shared.count(chunk)

    def add_words(self, text: bytes, counts: memoryview) -> None:
        if self.is_full(len(counts)):
            self._spill_table()
        self.table.add_all(text, counts)

    def _spill_table(self) -> None:
        self.file = self.file or SpillFile()
        self.file.append_table(self.table)
        self._shared.clear()
        self._spill_count += 1

    def finish(self, *, on_disk: bool = False) -> None:
        """Afterwards all counts are in `file` or, if that is None, in `table`."""
        # The vocabulary is built while the table is still allocated, and may be as large.
        peak_bytes = 2 * estimate_table_bytes(len(self.table), self.table.text_bytes)
        if self.file or on_disk or not self.has_capacity(peak_bytes):
            self._spill_table()
            self._reset_table()

    def run_on_threads(self, process_range: Callable[[int, int], None], row_count: int) -> None:
        """The callback with which WordTable's methods parallelize their loops."""
        for_each_range(process_range, row_count, _ROW_BYTES, self.thread_count)

    def summarize_counts(self, min_count: int, limit: int, progress: Progress) -> CountSummary:
        """Keep at most `limit` of the words that occur at least `min_count` times."""
        if self.file:
            capacity, make_error = self.capacity_bytes, self.make_limit_error
            return summarize_spills(self.file, min_count, limit, capacity, make_error, progress)
        vocabulary = self.table.build_vocabulary(min_count, limit, self.run_on_threads)
        counts = vocabulary.get_counts()[1:2] or self.table.get_counts()[1:]
        return CountSummary(vocabulary, len(self.table) - 1, max(counts, default=0) if limit else 0)

    def close(self) -> None:
        self._reset_table()
        if self.file:
            self.file.close()
