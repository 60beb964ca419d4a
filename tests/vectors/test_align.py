"""`w2v align`, against SciPy."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from oracles import FASTTEXT_MODEL
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from support import get_error_message, list_files, run_cli

import w2vcli

WORDS = [f"w{row}" for row in range(600)]


def write_vectors(path, words, matrix):
    rows = (
        f"{word} ".encode() + row.astype("<f4").tobytes()
        for word, row in zip(words, matrix, strict=True)
    )
    Path(path).write_bytes(b"%d %d\n" % matrix.shape + b"\n".join(rows))


def run_align(*flags, output="out.bin"):
    return json.loads(run_cli("align", "new.bin", "old.bin", "-o", output, "--json", *flags).stdout)


def normalize(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


@pytest.mark.parametrize(("size", "output"), [(2, "out.bin"), (50, "out.txt"), (300, "out.bin")])
def test_align_recovers_a_known_rotation(size, output):
    rng = np.random.default_rng(size)
    truth, order = rng.normal(size=(600, size)), rng.permutation(np.arange(20, 600))
    write_vectors("old.bin", WORDS[:590], truth[:590])
    rotation = ortho_group.rvs(size, random_state=0)
    write_vectors("new.bin", [WORDS[row] for row in order], truth[order] @ rotation)
    drift = run_align(output=output)
    aligned = w2vcli.load(output)
    assert aligned.words == [WORDS[row] for row in order]
    np.testing.assert_allclose(aligned.matrix, truth[order], atol=1e-5, rtol=0)
    assert (drift["shared"], drift["added"], drift["removed"]) == (570, 10, 20)
    assert (set(drift["added_words"]), drift["removed_words"]) == (set(WORDS[590:]), WORDS[:20])
    assert drift["mean_cosine"] == pytest.approx(1)
    assert drift["neighbour_overlap"] > 0.99


def test_noisy_vectors_match_scipy_and_keep_their_cosines():
    rng = np.random.default_rng(0)
    old = rng.normal(size=(600, 20))
    new = old + 0.3 * rng.normal(size=old.shape)
    new[7] *= -1
    new = new @ ortho_group.rvs(20, random_state=0)
    write_vectors("old.bin", WORDS, old)
    write_vectors("new.bin", WORDS, new)
    drift, aligned = run_align("--anchors", "200"), w2vcli.load("out.bin").matrix
    expected = new @ orthogonal_procrustes(normalize(new[:200]), normalize(old[:200]))[0]
    np.testing.assert_allclose(aligned, expected, atol=1e-5)
    np.testing.assert_allclose(
        normalize(aligned) @ normalize(aligned).T, normalize(new) @ normalize(new).T, atol=1e-6
    )
    for key, matrix in (("mean_cosine_before", new), ("mean_cosine", expected)):
        assert drift[key] == pytest.approx(
            (normalize(matrix) * normalize(old)).sum(axis=1).mean(), abs=1e-6
        )
    neighbors = [cdist(m[:200], m[:200], "cosine").argsort()[:, 1:11] for m in (new, old)]
    overlap = np.mean([len({*a} & {*b}) / 10 for a, b in zip(*neighbors, strict=True)])
    assert drift["neighbour_overlap"] == pytest.approx(overlap)
    assert drift["moved_most"][0]["word"] == "w7"
    assert (
        b"\nmoved_most\tw7\t-0.9" in run_cli("align", "new.bin", "old.bin", "-o", "out.bin").stdout
    )

    loaded = w2vcli.load("new.bin")
    rotated, api_drift = loaded.aligned_to(w2vcli.load("old.bin"), anchors=200)
    np.testing.assert_allclose(rotated.matrix, aligned, atol=1e-6)
    np.testing.assert_array_equal(loaded.matrix, new.astype("f"))
    assert api_drift.mean_cosine == pytest.approx(drift["mean_cosine"])


def test_align_rejects_incompatible_vectors():
    command = ["align", "new.bin", "old.bin", "-o"]
    write_vectors("old.bin", ["</s>", "a"], np.eye(2, 5))
    write_vectors("new.bin", ["</s>", "a"], np.eye(2, 4))
    assert "size 4 and the old 5" in get_error_message(*command, "out")
    write_vectors("new.bin", ["</s>", "b"], np.eye(2, 5))
    assert "share no word" in get_error_message(*command, "out")
    assert "also an input" in get_error_message(*command, "old.bin", status=2)
    assert "--report" in get_error_message(*command, "-", status=2)
    write_vectors("new.bin", ["a", "b"], np.eye(2, 5))
    assert b"span only 1 of the 5" in run_cli(*command, "out").stderr


def test_drift_lists_every_shared_word_with_its_neighbors():
    rng = np.random.default_rng(0)
    old = rng.normal(size=(300, 10))
    new = old + 0.1 * rng.normal(size=old.shape)
    new[7] = new[299] + 0.01
    old_words, new_words = ["</s>", "=sum", *WORDS[2:300]], ["</s>", "=sum", *WORDS[2:299], "fresh"]
    write_vectors("old.bin", old_words, old)
    write_vectors("new.bin", new_words, new @ ortho_group.rvs(10, random_state=0))
    table = run_cli("align", "new.bin", "old.bin", "--drift", "-").stdout.decode()
    assert list_files() == ["new.bin", "old.bin"]
    header, *rows = (line.split("\t") for line in table.splitlines())
    assert header == ["word", "cosine", "old_neighbours", "new_neighbours"]
    assert [row[0] for row in rows] == old_words[1:299]
    rotated = new @ orthogonal_procrustes(normalize(new[1:299]), normalize(old[1:299]))[0]
    cosines = (normalize(rotated) * normalize(old)).sum(axis=1)[1:299]
    np.testing.assert_allclose([float(row[1]) for row in rows], cosines, atol=1e-5)
    for column, words, matrix in ((2, old_words, old), (3, new_words, new)):
        neighbors = cdist(matrix[1:299], matrix[1:], "cosine").argsort()[:, 1:11] + 1
        assert [row[column].split() for row in rows] == np.array(words)[neighbors].tolist()
    assert rows[6][3].startswith("fresh ")

    assert b"shared\t299\n" in run_cli("align", "new.bin", "old.bin", "--drift", "d.csv").stdout
    assert list(csv.reader(Path("d.csv").read_text("utf-8-sig").splitlines()))[1][0] == "'=sum"


def test_failed_overlap_gate_writes_no_output():
    rng = np.random.default_rng(0)
    old = rng.normal(size=(600, 10))
    write_vectors("old.bin", WORDS, old)
    command = ["align", "new.bin", "old.bin", "-o", "out.bin", "--drift", "d", "--min-overlap", 0.5]

    write_vectors("new.bin", WORDS, rng.normal(size=old.shape))
    failed = run_cli(*command, "--json", status=3)
    overlap = json.loads(failed.stdout)["neighbour_overlap"]
    assert f"misses --min-overlap 0.5 by {0.5 - overlap:.4g}" in failed.stderr.decode()

    write_vectors("new.bin", WORDS[:30], old[:30])  # full overlap, but low coverage
    message = get_error_message(*command, "--report", "r", status=3)
    assert "coverage is 0.0500 (30 of 600), which misses --min-coverage 0.1 by 0.05" in message
    assert list_files() == ["new.bin", "old.bin"]
    run_cli(*command, "--min-coverage", 0.05)
    assert len(w2vcli.load("out.bin")) == 30


def test_a_fasttext_model_is_rotated_without_its_subwords():
    model = FASTTEXT_MODEL
    flags = ["align", model, model, "--anchors", 5, "--min-overlap", 1]
    assert b"n-gram" not in run_cli(*flags).stderr
    assert b"n-gram rows are left out" in run_cli(*flags, "-o", "out.bin").stderr
    assert w2vcli.load("out.bin").words == w2vcli.load(model).words
