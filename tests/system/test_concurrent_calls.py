"""Overlapping calls of the Python API do not share a BLAS limit or a temporary directory."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from support import TIMEOUT_SECONDS, generate_zipf_lines
from threadpoolctl import threadpool_info, threadpool_limits

import w2vcli
from w2vcli.system.temp_files import get_temp_directory, use_temp_directory
from w2vcli.system.threads import map_in_order


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


class PausedTraining:
    """A `train` call that pauses in its corpus iterator, and samples its state on resuming."""

    def __init__(self, pool, tmp_dir):
        self._paused, self._resumed = Event(), Event()
        self._future = pool.submit(
            w2vcli.train, self._iter_sentences(), size=8, threads=1, tmp_dir=tmp_dir
        )
        assert self._paused.wait(TIMEOUT_SECONDS)

    def _iter_sentences(self):
        self._paused.set()
        assert self._resumed.wait(TIMEOUT_SECONDS)
        self._state = get_temp_directory(), get_blas_thread_counts()
        yield from map(str.split, generate_zipf_lines(20_000).splitlines())

    def finish(self):
        self._resumed.set()
        self._future.result()
        return self._state


def test_overlapping_train_calls_are_independent():
    os.mkdir("first")
    os.mkdir("second")
    with ThreadPoolExecutor(3) as pool:
        original = get_blas_thread_counts()
        limited = {1 for _ in original}
        calls = [PausedTraining(pool, tmp_dir) for tmp_dir in ("first", "second", None)]
        states = [call.finish() for call in calls]
        assert get_blas_thread_counts() == original
        with threadpool_limits(1, "blas"):  # ignored if another live thread still owns the limit
            assert get_blas_thread_counts() == limited
    assert states == [("first", limited), ("second", limited), (tempfile.gettempdir(), limited)]
    assert get_temp_directory() == tempfile.gettempdir()


def test_pool_threads_inherit_the_temp_directory():
    with use_temp_directory("."):
        assert list(map_in_order(lambda _: get_temp_directory(), range(4), threads=2)) == ["."] * 4
