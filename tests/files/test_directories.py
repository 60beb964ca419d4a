"""An input directory yields each file once, and may not contain an output."""

import os
from pathlib import Path

import pytest

from w2vcli.errors import SettingError
from w2vcli.files.inputs import find_sources, reject_output_in_input_directory


@pytest.fixture(autouse=True)
def directory_tree(working_directory):
    for directory in ("in/2026", "in/empty", "in/.hidden", "in2", "linked"):
        os.makedirs(directory)
    Path("in/2026/text").write_text("a b\n")
    os.symlink("../linked", "in/more")
    os.symlink("in", "alias")
    os.symlink("in/new.txt", "pointer")


def list_source_paths(*paths):
    return [source.path for source in find_sources(paths)]


def test_linked_file_in_directory_is_read_once():
    os.symlink("2026", "in/latest")
    os.symlink("2026/text", "in/soft")
    os.link("in/2026/text", "linked/hard")
    Path("in/copy").write_text("a b\n")
    assert list_source_paths("in") == ["in/2026/text", "in/copy"]


def test_repeated_argument_is_read_again():
    assert list_source_paths("in", "in/2026/text", "in/2026/text", "in") == ["in/2026/text"] * 4


@pytest.mark.parametrize("directory", ["in", "alias", "./in/"])
@pytest.mark.parametrize(
    "output", ["in/v", "in/2026/v", "in/empty/v", "alias/v", "linked/v", "pointer", "in2/../in/v"]
)
def test_output_in_input_directory_is_rejected(directory, output):
    with pytest.raises(SettingError, match=f"^{output}: is inside an input directory"):
        reject_output_in_input_directory(output, find_sources([directory]))


@pytest.mark.parametrize("output", ["v", "in2/v", "in/../v", "in/.v", "in/.hidden/v", "gone/v"])
def test_hidden_or_external_output_is_allowed(output):
    reject_output_in_input_directory(output, find_sources(["in"]))
    if os.path.isdir(os.path.dirname(output) or "."):
        Path(output).write_text("vectors")
    assert list_source_paths("in") == ["in/2026/text"]


def test_stdout_and_sibling_of_input_file_are_allowed():
    os.chdir("in/2026")
    assert reject_output_in_input_directory("-", find_sources(["."])) is None
    assert reject_output_in_input_directory("v", find_sources(["text"])) is None
