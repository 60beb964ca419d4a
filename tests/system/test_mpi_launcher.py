"""Open MPI's default CPU binding, with a fake launcher and fake ranks."""

import os
import warnings

import pytest

from w2vcli.system import mpi_launcher


@pytest.mark.parametrize(
    ("is_explicit_by_rank", "rank", "expected_cpus", "warning_count"),
    [
        ([False, False], 0, {0, 1}, 0),
        ([False, None], 1, {0, 1}, 0),
        ([False, True], 0, {0}, 0),
        ([None, None], 0, {0}, 1),
        ([None, None], 1, {0}, 0),
    ],
)
def test_only_a_known_default_binding_is_undone(
    monkeypatch, is_explicit_by_rank, rank, expected_cpus, warning_count
):
    affinity = {0}
    binding = mpi_launcher.Binding({0, 1}, is_explicit_by_rank[rank])
    monkeypatch.setattr(mpi_launcher, "get_open_mpi_binding", lambda: binding)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: affinity, raising=False)
    monkeypatch.setattr(os, "sched_setaffinity", lambda _, cpus: affinity.update(cpus), False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        mpi_launcher.undo_default_binding(rank, lambda _: is_explicit_by_rank)
    assert (affinity, len(caught)) == (expected_cpus, warning_count)
