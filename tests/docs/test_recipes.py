"""The recipes and the README's three jobs run as written and give the documented results."""

import os
import random
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

from support import ROOT, generate_cluster_lines

import w2vcli


def run_recipe(title, page="docs/recipes.md"):
    section = re.split(rf"(?m)^(?:#+ |\*\*){title}", (ROOT / page).read_text())[1]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True)


def has_cluster_neighbors(path):
    return all(word.startswith("3_") for word, _ in w2vcli.load(path).similar("3_0", k=9))


def write_events(past, recent="", name="events.csv"):
    """Each line is a user's items. The rows are sorted by time, so the users are interleaved."""
    rows = []
    for age_days, lines in ((9, past), (0, recent)):
        day = date.today() - timedelta(age_days)
        for user, line in enumerate(lines.splitlines()):
            rows += (f"{day} 10:0{n}:00,u{user},{item}\n" for n, item in enumerate(line.split()))
    Path(name).write_text("time,user,item\n" + "".join(sorted(rows)))


def test_item2vec_publishes_only_if_the_gates_pass():
    past, recent = (
        generate_cluster_lines(8, 10, 6, 6000),
        generate_cluster_lines(8, 10, 6, 30_000, seed=1),
    )
    write_events(past, recent)
    for _ in range(2):  # without and then with live vectors
        result = run_recipe("item2vec")
        assert (result.returncode, result.stderr) == (0, "")
        assert has_cluster_neighbors("items.bin")
    assert "baseline: recent.txt" in result.stdout
    assert Path("neighbors.tsv").read_text().count("\n") == 80 * 10

    published = Path("items.bin").read_bytes()
    write_events(past.replace("3_", "renamed_"), recent)
    result = run_recipe("item2vec")
    assert (result.returncode, "a significant decrease" in result.stderr) == (3, True)
    assert Path("items.bin").read_bytes() == published


def test_nightly_recommendations_are_published_only_if_the_gate_passes():
    text = generate_cluster_lines(8, 10, 6, 6000)
    write_events(text)
    for _ in range(2):  # without and then with a live model
        result = run_recipe("Nightly recommendations")
        assert (result.returncode, result.stderr) == (0, "")
    assert "baseline: histories.txt" in Path("scores.tsv").read_text()
    published = Path("recommendations.tsv").read_text()
    rows = [line.split("\t") for line in published.splitlines()[1:]]
    histories = {f"u{user}": line.split() for user, line in enumerate(text.splitlines())}
    assert len(rows) == 10 * len(histories)
    assert not any(item in histories[key] for key, _, item, _ in rows)
    assert all(item[0] == histories[key][0][0] for key, rank, item, _ in rows if rank == "1")

    # A faulty export has random items before each user's last two.
    rng, items = random.Random(0), text.split()
    faulty = (" ".join([*rng.choices(items, k=7), *line[-2:]]) for line in histories.values())
    write_events("\n".join(faulty))
    assert run_recipe("Nightly recommendations").returncode == 3
    assert Path("recommendations.tsv").read_text() == published


def test_node2vec_finds_communities():
    Path("edges.txt").write_text(generate_cluster_lines(8, 10, 2, 2000))
    assert run_recipe("node2vec").returncode == 0
    assert has_cluster_neighbors("nodes.bin")


def test_resume_command_accepts_a_new_corpus_each_day():
    for seed in (0, 1):
        Path("corpus.txt").write_text(generate_cluster_lines(8, 10, 6, 30_000, seed))
        assert run_recipe("Without make").returncode == 0
    assert "3_0" in w2vcli.load("vectors.bin")


def test_readme_text_example_finds_neighbors():
    text = generate_cluster_lines(8, 10, 6, 30_000)
    for cluster, word in enumerate(["France,", "Coffee.", "Tuesday", "Guitar!"]):
        text = text.replace(f"{cluster}_0", word)
    Path("books").mkdir()
    Path("books/one.txt").write_text(text)
    result = run_recipe("From text to neighbors", "README.md")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count("guitar\t3_") == 9
    assert ">tuesday<" in Path("map.svg").read_text()


def test_readme_event_examples_recommend_and_gate_updates():
    write_events(generate_cluster_lines(8, 10, 6, 6000))
    result = run_recipe("From an event log to recommendations", "README.md")
    assert (result.returncode, result.stderr) == (0, "")
    assert Path("related.tsv").read_text().count("3_0\t3_") == 9
    assert Path("recommendations.tsv").read_text().startswith("key\trank\titem\tscore\nu0\t1\t")

    Path("held-out.txt").write_text(generate_cluster_lines(8, 10, 6, 3000, seed=1))
    write_events(generate_cluster_lines(9, 10, 6, 1500, seed=2), name="today.csv")
    result = run_recipe("A nightly update", "README.md")
    assert (result.returncode, result.stderr) == (0, "")
    assert has_cluster_neighbors("items.bin")
    assert "8_0" in w2vcli.load("items.ck")

    published = Path("items.ck").read_bytes(), Path("items.bin").read_bytes()
    permuted_lines = re.sub(
        r"(\d)_([0-7])", r"\2_\1", generate_cluster_lines(8, 10, 6, 30_000, seed=3)
    )
    write_events(permuted_lines, name="today.csv")
    assert run_recipe("A nightly update", "README.md").returncode == 3
    assert (Path("items.ck").read_bytes(), Path("items.bin").read_bytes()) == published
