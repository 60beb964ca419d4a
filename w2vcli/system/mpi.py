"""The collective operations of an MPI job, and the propagation of errors among its ranks."""

import os
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from math import inf
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
lazy import mpi4py
lazy from mpi4py import MPI
lazy from mpi4py.MPI import Request
lazy from mpi4py.util import pkl5

from w2vcli.errors import SettingError, W2VError, W2VWarning, warn
from w2vcli.system import mpi_launcher

_SPIN_SECONDS = 0.05  # after this long, a waiting rank sleeps between polls
_POLL_INTERVAL_SECONDS = 0.0001  # while a background task needs the cores
_FAILURE_TIMEOUT_SECONDS = 2  # for a failed rank to notify the others


class RankError(W2VError):
    """Raised on every rank once all have been notified that one failed."""

    def __init__(self, message: str, exit_status: int) -> None:
        super().__init__(message)
        self.exit_status = exit_status


def _poll_request(request: Request, timeout: float = inf, task: Future[Any] | None = None) -> bool:
    """Return False after `timeout` seconds. MPI_Wait would occupy a core and delay signals. A
    transfer progresses only when polled, so polling is throttled only while `task` is running."""
    start_time = time.monotonic()
    while not request.Test():
        elapsed = time.monotonic() - start_time
        if elapsed > timeout:
            return False
        if task and not task.done():
            time.sleep(_POLL_INTERVAL_SECONDS)
            start_time = time.monotonic()
        elif elapsed < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(0.002)
    return True


class MpiJob:
    """All ranks must make the same calls in the same order. A failed rank joins the next
    `barrier` to report its error, so each sequence of other collectives starts with one."""

    def __init__(self) -> None:
        try:
            mpi4py.rc.thread_level = "funneled"
            self._mpi = MPI  # resolves the lazy import, which initializes MPI
        except (ImportError, RuntimeError) as error:
            raise W2VError(
                f"--mpi needs mpi4py and an MPI library ({str(error).splitlines()[0]}); in w2v's "
                'source directory run pip install ".[mpi]", and pip install mpich if MPI is missing'
            ) from error
        self._world = pkl5.Intracomm(MPI.COMM_WORLD)
        self._barrier_comm = MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._world.rank, self._world.size
        self.stop_event = mpi_launcher.create_stop_event()
        self._background_task: Future[Any] | None = None
        launched, variable = mpi_launcher.get_launched_process_count()
        if self.size == 1 < launched:
            raise SettingError(
                f"a launcher started {launched} copies ({variable}), but {MPI.get_vendor()[0]} "
                "sees only one; use the launcher of the MPI library that mpi4py loads"
            )

    def _run_barrier(self, flag: bool, failure: tuple[str, int] | None, timeout: float) -> bool:
        self._flags = np.array([flag, failure is not None], np.int32)  # must outlive a timeout
        request = self._barrier_comm.Iallreduce(self._mpi.IN_PLACE, self._flags, self._mpi.MAX)
        if not _poll_request(request, timeout):
            return False
        if self._flags[1]:
            failures = self._barrier_comm.allgather(failure)
            rank, (message, status) = next(pair for pair in enumerate(failures) if pair[1])
            raise RankError(f"rank {rank}: " * bool(rank) + message, status)
        return bool(self._flags[0])

    def barrier(self, flag: bool = False) -> bool:
        """Wait for all ranks, and return whether any set `flag`."""
        return self._run_barrier(flag, None, inf)

    def report_failure(self, message: str, status: int) -> None:
        """Raise RankError on all ranks, or return if they do not reach a barrier in time."""
        self._run_barrier(False, (message, status), _FAILURE_TIMEOUT_SECONDS)

    def abort(self, status: int) -> NoReturn:
        self._world.Abort(status)

    def finalize(self) -> None:
        self._mpi.Finalize()

    def gather[Value](self, value: Value) -> list[Value]:
        self.barrier()
        return self._world.allgather(value)

    def broadcast[Value](self, value: Value | None) -> Value:
        """Return rank 0's `value`."""
        self.barrier()
        result: Value = self._world.bcast(value)
        return result

    def all_to_all[Value](self, values: Sequence[Value]) -> list[Value]:
        """Send one value to each rank, and return the one from each."""
        self.barrier()
        return self._world.alltoall(values)

    def all_reduce_sum(self, counts: NDArray[np.uint64]) -> None:
        self.barrier()
        _poll_request(self._world.Iallreduce(self._mpi.IN_PLACE, counts))

    def require_same_value(self, value: object, description: str) -> None:
        if any(other != value for other in self.gather(value)):
            raise W2VError(f"the ranks do not all have the same {description}; use a shared disk")

    def undo_default_binding(self) -> None:
        mpi_launcher.undo_default_binding(self.rank, self.gather)

    def divide_cpus(self, cpu_count: int) -> int:
        """Divide `cpu_count` among the ranks that have this rank's host and CPU affinity."""
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        cpu_group = (self._mpi.Get_processor_name(), affinity)
        return max(cpu_count // self.gather(cpu_group).count(cpu_group), 1)

    @contextmanager
    def gather_warnings(self) -> Iterator[None]:
        """Reissue the warnings of all ranks on each, since only rank 0 prints them."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", W2VWarning)
            yield
        gathered = self.gather([str(warning.message) for warning in caught])
        for message in dict.fromkeys(message for messages in gathered for message in messages):
            warn(message)

    @contextmanager
    def overlap_transfers(self, task: Future[Any]) -> Iterator[None]:
        """Make the transfers in this block yield the cores to `task` while they wait."""
        self._background_task = task
        try:
            yield
        finally:
            self._background_task = None

    def _await_transfer(self, request: Request) -> None:
        _poll_request(request, task=self._background_task)

    def gather_bytes(self, local: NDArray[np.uint8]) -> NDArray[np.uint8]:
        gathered = np.empty((self.size, *local.shape), np.uint8)
        self._await_transfer(self._world.Iallgather(local, gathered))
        return gathered

    def all_to_all_rows(
        self,
        send_rows: NDArray[np.uint8],
        send_counts: NDArray[np.int64],
        receive_rows: NDArray[np.uint8],
        receive_counts: NDArray[np.int64],
    ) -> None:
        """Both matrices are (rows, bytes per row). The counts are rows for each rank."""
        row_bytes = send_rows.shape[1]
        send_spec = send_rows, (send_counts * row_bytes).tolist()
        receive_spec = receive_rows, (receive_counts * row_bytes).tolist()
        self._await_transfer(self._world.Ialltoallv(send_spec, receive_spec))

    def gather_rows(self, rows: NDArray[np.uint8], receive_counts: NDArray[np.int64]) -> None:
        """Gather in place: this rank's rows must already be at their offset in `rows`."""
        receive_spec = rows, (receive_counts * rows.shape[1]).tolist()
        self._await_transfer(self._world.Iallgatherv(self._mpi.IN_PLACE, receive_spec))
