"""The manual's commands run, its links resolve, and its reference is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, generate_cluster_lines, run_cli

import w2vcli

DOCS = ROOT / "docs"
ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def run_page(name):
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / name).read_text(), re.DOTALL)
    return subprocess.check_output(["sh", "-ec", "".join(blocks)], env=ENVIRONMENT, text=True)


def test_tutorial_finds_neighbors():
    assert "stdout\tstderr\t" in run_page("tutorial.md")


def test_data_preparation_examples_run(corpus):
    Path("books").mkdir()
    corpus.copy_into("books")
    Path("books/rare.txt").write_text("singleton\n")
    Path("reviews.jsonl").write_text('{"review": {"body": "A good mug!"}}\n')
    Path("ratings.dat").write_text("1::20::5::978300761\n1::10::3::978300760\n")
    Path("plays.csv").write_text("user,song,at\nann,a,2024-05-31\nann,b,2024-06-01\n")
    run_page("preparing-data.md")
    outputs = [Path(f"{n}.txt").read_text() for n in ("reviews", "movies", "train", "held-out")]
    assert outputs == ["a good mug\n", "10 20\n", "a\n", "b\n"]
    assert "w0" in w2vcli.load("vectors.bin")


@pytest.mark.parametrize("page", ["preparing-data.md", "training.md"])
def test_console_examples_print_the_documented_output(page):
    examples = re.findall(r"```console\n\$ (.*?)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples
    for command, expected in examples:
        assert subprocess.check_output(command, shell=True, env=ENVIRONMENT).decode() == expected


@pytest.mark.parametrize(("page", "output"), [("training", "new.bin"), ("migrating", "model.vec")])
def test_training_examples_write_vectors(corpus, page, output):
    Path("today.txt").write_bytes(corpus.read_bytes()[:20_000].rpartition(b"\n")[0])
    run_page(f"{page}.md")
    assert "w0" in w2vcli.load(output)


def test_evaluation_examples_score_and_align():
    Path("corpus.txt").write_text(generate_cluster_lines(8, 10, 6, 30_000))
    Path("baseline.txt").write_text(generate_cluster_lines(8, 10, 6, 24_000, seed=1))
    run_cli("train", "baseline.txt", "-o", "vectors.bin", "-cbow", 0)
    output_lines = run_page("querying.md").splitlines()
    assert any(line.startswith("baseline: held-out.txt\thit_rate\t") for line in output_lines)
    assert set(output_lines[-20:]) < set(Path("drift.tsv").read_text().splitlines())
    assert "3_0" in w2vcli.load("aligned.bin")


def test_reference_is_current():
    expected = subprocess.check_output([sys.executable, ROOT / "scripts/reference.py"], text=True)
    assert (DOCS / "reference.md").read_text() == expected


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")]), ids=lambda p: p.name
)
def test_links_and_anchors_resolve(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        text = (page.parent / (name or page.name)).read_text()
        titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles),
        ]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("ali", "plain,align"),
        ("train --determ", "plain,--deterministic"),
        ("train -o v", "file,v"),
        ("similar v", "file,v"),
    ],
)
def test_shell_completion(words, expected):
    request = {"_W2V_COMPLETE": "bash_complete", "COMP_WORDS": f"w2v {words}"}
    result = run_cli(env=os.environ | request | {"COMP_CWORD": str(len(words.split()))})
    assert result.stdout.decode().split() == [expected]
