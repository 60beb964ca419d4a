"""The CPUs and memory that are available to this process."""

import math
import os
import resource
from contextlib import suppress
lazy import ctypes

lazy import psutil

from w2vcli.errors import W2VError
from w2vcli.settings import MAX_THREADS, check_range
from w2vcli.system import cgroups

_M_ARENA_MAX = -8


def choose_thread_count(threads: int | None) -> int:
    """Return `threads`, or if None the CPU count that affinity and the cgroup quota allow."""
    if threads is not None:
        check_range("threads", threads, 1, MAX_THREADS, integer=True)
        return threads
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, MAX_THREADS, *map(math.ceil, cgroups.iter_cpu_quotas()))


def get_memory_usage() -> int:
    return psutil.Process().memory_info().rss


def get_free_address_space() -> int | None:
    """Return the bytes that `ulimit -v` still allows, or None if there is no limit."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return None
    return max(limit - psutil.Process().memory_info().vms, 0)


def require_address_space(required_bytes: int, description: str) -> None:
    """Check `ulimit -v` before using a library that aborts when an allocation fails."""
    if (free := get_free_address_space()) is None:
        return
    if free < required_bytes:
        raise W2VError(
            f"{description} needs {required_bytes >> 20:,} MB of address space, "
            f"but {free >> 20:,} MB is left; raise `ulimit -v`, or lower --threads"
        )
    with suppress(AttributeError):  # glibc would reserve 64 MB for each thread's arena
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def get_available_memory() -> int:
    """Return the bytes that this process can allocate without swapping or being killed."""
    limits = [psutil.virtual_memory().available, *cgroups.iter_free_memory(get_memory_usage())]
    return min(limit for limit in (*limits, get_free_address_space()) if limit is not None)


def require_memory(required_bytes: int, description: str, hint: str) -> None:
    available = get_available_memory()
    if required_bytes > available:
        raise W2VError(
            f"{description} needs {required_bytes / 1e6:,.0f} MB of memory "
            f"but {available / 1e6:,.0f} MB is available; {hint}"
        )
