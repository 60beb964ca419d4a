"""Merge one matrix among the ranks of a job.

Every rank keeps a snapshot of the rows as last merged, and sends its quantized deltas. Each rank
merges one slice of the deltas, as threads do, and sends the result to all."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

from w2vcli._native.deltas import DeltaChunk
from w2vcli.data.model import allocate_aligned_zeros
from w2vcli.data.vector_set import Matrix
from w2vcli.system.mpi import MpiJob
from w2vcli.system.threads import ThreadPool

# For each value. A rare row tolerates coarse quantization, since its next delta corrects the error.
FINE_BITS, COARSE_BITS = 8, 4
SLICE_ROWS = 4096  # of a chunk, for each rank: enough to be worth a message
_MIN_ROWS_PER_TASK = 1024

Futures = list[Future[None]]


def _wait_for_all(futures: Futures) -> None:
    for future in futures:
        future.result()


class Exchange:
    def __init__(
        self,
        mpi_job: MpiJob,
        matrix: Matrix,
        merge_scales: NDArray[np.float32],
        pool: ThreadPool,
        thread_count: int,
    ) -> None:
        self._mpi_job, self._matrix, self._merge_scales = mpi_job, matrix, merge_scales
        self._pool, self._thread_count = pool, thread_count
        self._snapshot = allocate_aligned_zeros(*matrix.shape)
        self.update_snapshot()
        self.bytes_sent = 0

    def update_snapshot(self) -> None:
        """The matrix must be the same on every rank."""
        self._copy_rows(self._matrix, self._snapshot)

    def _copy_rows(self, source: Matrix, target: Matrix) -> None:
        def copy_range(start: int, stop: int) -> None:
            target[start:stop] = source[start:stop]

        _wait_for_all(self._submit_ranges(copy_range, len(source)))

    def _submit_ranges(
        self, work: Callable[[int, int], None], row_count: int, work_factor: int = 1
    ) -> Futures:
        """Split the rows among the threads, or process them here if they are few."""
        step = (
            -(-max(row_count // self._thread_count, _MIN_ROWS_PER_TASK // work_factor, 1) // 8) * 8
        )
        if step >= row_count:
            work(0, row_count)
            return []
        return [self._pool.submit(work, start, start + step) for start in range(0, row_count, step)]

    def _iter_quantized_chunks(
        self, changed: NDArray[np.uint8], start_row: int, bits: int, is_final: bool
    ) -> Iterator[DeltaChunk]:
        """Yield each chunk while the threads quantize the next one."""
        mpi_job, step = self._mpi_job, SLICE_ROWS * self._mpi_job.size
        flags = mpi_job.gather_bytes(np.packbits(changed, bitorder="little"))
        self.bytes_sent += flags[1:].nbytes
        ready: list[DeltaChunk] = []
        for start in range(0, len(changed), step):
            rows = slice(start_row + start, start_row + min(start + step, len(changed)))
            chunk = DeltaChunk(
                self._matrix[rows],
                self._snapshot[rows],
                self._merge_scales[rows],
                flags[:, start // 8 : (start + step) // 8],
                mpi_job.rank,
                bits,
                updates_weights=not is_final,
            )
            packing = self._submit_ranges(chunk.pack, chunk.row_count)
            yield from ready
            _wait_for_all(packing)
            ready = [chunk]
        yield from ready

    def merge_rows(
        self, changed: NDArray[np.uint8], start_row: int, bits: int, *, is_final: bool
    ) -> None:
        """`changed` has a flag for each row from `start_row` on. Threads may train meanwhile,
        unless `is_final`: then all rows are merged, and end the same on every rank."""
        mpi_job, rank = self._mpi_job, self._mpi_job.rank
        applying: Futures = []
        for chunk in self._iter_quantized_chunks(changed, start_row, bits, is_final):
            mpi_job.all_to_all_rows(
                chunk.sent, chunk.send_counts, chunk.received, chunk.receive_counts
            )
            _wait_for_all(
                applying + self._submit_ranges(chunk.merge, chunk.slice_row_count, mpi_job.size)
            )
            mpi_job.gather_rows(chunk.merged, chunk.merged_counts)
            applying = self._submit_ranges(chunk.apply, chunk.row_count)
            sent = len(chunk.sent) - chunk.send_counts[rank]
            sent += chunk.merged_counts[rank] * (mpi_job.size - 1)
            self.bytes_sent += int(sent) * chunk.sent.shape[1]
        _wait_for_all(applying)
        if is_final:
            self._copy_rows(self._snapshot, self._matrix)
