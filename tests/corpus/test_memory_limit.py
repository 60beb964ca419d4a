import pytest

from w2vcli.corpus import memory_limit
from w2vcli.corpus.memory_limit import MemoryLimit
from w2vcli.errors import W2VError

MB = 2**20


@pytest.fixture(autouse=True)
def mock_system_memory(monkeypatch):
    monkeypatch.setattr(memory_limit, "get_memory_usage", lambda: 50 * MB)
    monkeypatch.setattr(memory_limit, "get_available_memory", lambda: 1000 * MB)


@pytest.mark.parametrize(("memory", "expected"), [(None, 490 * MB), (100 * MB, 40 * MB), (MB, 0)])
def test_free_bytes_exclude_usage_and_overhead(memory, expected):
    assert MemoryLimit(memory, 10 * MB).free_bytes == expected


def test_only_an_explicit_cap_rejects_a_size():
    MemoryLimit(None).require_bytes(2**60, "sorting")
    MemoryLimit(100 * MB, 10 * MB).require_bytes(40 * MB, "sorting")
    with pytest.raises(W2VError, match="too small for sorting; give at least 107M"):
        MemoryLimit(100 * MB, 10 * MB).require_bytes(41 * MB, "sorting")


@pytest.mark.parametrize(("threads", "job_mb", "expected"), [(2, 10, 2), (8, 10, 3), (8, 99, 1)])
def test_thread_count_is_limited_to_the_jobs_that_fit(threads, job_mb, expected):
    assert MemoryLimit(100 * MB).limit_thread_count(threads, job_mb * MB, queued_jobs=2) == expected
