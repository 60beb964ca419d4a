"""The lock-free merge of a thread's local copies of the hot rows."""

import subprocess

import pytest
from support import ROOT


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("views") / "view_merge"
    sources = ["tests/view_merge.c", "csrc/fast/matrix_view.c", "csrc/fast/row_copies.c"]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-Icsrc"]
    subprocess.check_call(["cc", *flags, *sources, "-lm", "-o", path], cwd=ROOT)
    return path


def test_merge_adds_both_threads_deltas_to_global_row(program):
    assert subprocess.check_output([program, "1"]) == b"3 3\n"


def test_merge_does_not_write_unchanged_row(program):
    """A thread that is preempted between the read and the write would undo another's merge."""
    assert subprocess.check_output([program, "0"]) == b"2 2\n"
