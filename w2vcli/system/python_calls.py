"""Setup and cleanup around the long-running calls of the Python API."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from threading import Lock

from threadpoolctl import ThreadpoolController

from w2vcli.errors import SettingError, translate_flag_names
from w2vcli.progress import SILENT, Progress

_blas_lock, _active_call_count = Lock(), 0
_process_limit: AbstractContextManager[object]


class _CallbackError(BaseException):
    """Carries a callback's exception past the handlers that would report it as an I/O error."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _invoke_callback(method: Callable[..., None], *args: object, **kwargs: object) -> None:
    try:
        method(*args, **kwargs)
    except Exception as error:
        raise _CallbackError(error) from None


class _ProgressProxy(Progress):
    def __init__(self, progress: Progress) -> None:
        for name in ("start", "advance_to", "status", "finish", "note"):
            setattr(self, name, partial(_invoke_callback, getattr(progress, name)))


@contextmanager
def _limit_blas_threads() -> Iterator[None]:
    """A pthreads BLAS has one limit per process, which the last overlapping call restores."""
    global _active_call_count, _process_limit
    blas = ThreadpoolController().select(user_api="blas")
    with _blas_lock:
        if not _active_call_count:
            _process_limit = blas.select(threading_layer="pthreads").limit(limits=1)
        _active_call_count += 1
    try:
        with blas.limit(limits=1):  # MKL and OpenMP builds have one limit per thread
            yield
    finally:
        with _blas_lock:
            _active_call_count -= 1
            if not _active_call_count:
                with _process_limit:  # threadpoolctl requires enter and exit on the same thread
                    pass


@contextmanager
def wrap_api_call(progress: Progress = SILENT) -> Iterator[Progress]:
    """Translate flag names in errors, limit BLAS to one thread, and finish `progress` on exit."""
    if not isinstance(progress, Progress):
        raise SettingError(f"progress={progress!r} is not a w2vcli.Progress; subclass that")
    callback_error = None
    try:
        with translate_flag_names(), _limit_blas_threads():
            yield _ProgressProxy(progress)
    except _CallbackError as wrapper:
        callback_error = wrapper.error
    finally:
        progress.finish()
    if callback_error:
        raise callback_error
