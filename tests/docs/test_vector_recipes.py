"""The recipes for new items and for changes of meaning run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from support import ROOT, generate_cluster_lines, needs_linux

import w2vcli

pytestmark = needs_linux


def run_recipe(title):
    section = (ROOT / "docs/recipes.md").read_text().split(f"\n## {title}\n")[1]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", script], env=env, check=True)


def test_new_item_is_mean_of_attribute_means():
    Path("items.bin").write_text("a 2 0 0\nb 0 3 0\nc 0 0 4\n")
    Path("old-items.txt").write_text("a 1\nb 1\nc 01\n")  # 1 and 01 are different attributes
    Path("new-items.txt").write_text("x 1 01\ny 01 unknown\nz unknown\n")
    run_recipe("Vectors for new items")
    vectors = w2vcli.load("all-items.vec")
    assert list(vectors) == [*"abcxyz"]
    expected = [[8**-0.5, 8**-0.5, 0.5], [0, 0, 1], [0, 0, 0]]
    np.testing.assert_allclose(vectors[[*"xyz"]], expected, atol=1e-6)


def test_swapped_words_are_the_largest_changes_of_meaning():
    Path("old.txt").write_text(generate_cluster_lines(8, 10, 6, 30_000))
    swaps = {"0_0": "1_0", "1_0": "0_0"}
    lines = generate_cluster_lines(8, 10, 6, 30_000, seed=1)
    Path("new.txt").write_text(re.sub(r"\b[01]_0\b", lambda match: swaps[match[0]], lines))
    run_recipe("Changes of meaning")
    words = [line.split()[0] for line in Path("changed.tsv").read_text().splitlines()]
    assert set(words[:2]) == set(swaps)
