"""Warm starts with --init-from."""

import hashlib
import json
import shutil
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from event_log import EventLogGenerator, compute_hit_rate
from support import ROOT, generate_cluster_lines, get_error_message, open_engine, run_cli

import w2vcli
from w2vcli.data import rare_counts
from w2vcli.files.inputs import find_sources
from w2vcli.formats.checkpoint import parse_checkpoint
from w2vcli.progress import SILENT
from w2vcli.training.starts import ResumedStart, Start

FLAGS = ["-sample", "0", "-size", "16"]


@pytest.fixture(params=["-hs 0", "-hs 1 -negative 0 -cbow 0"])
def objective(request):
    """Pretrain on clusters 0 to 9, write new.txt with x instead of 0, and return the flags."""
    text = generate_cluster_lines(10, 10, 15, 40_000)
    Path("old.txt").write_text(text)
    Path("new.txt").write_text(text.replace("0_", "x_"))
    flags = request.param.split()
    run_cli("train", "old.txt", "-o", "old.bin", "--checkpoint", "old.ck", *FLAGS, *flags)
    return flags


def compute_cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("init_from", ["old.bin", "old.ck"])
def test_rows_are_matched_added_and_kept(objective, init_from):
    flags = ["-sample", "0", "--seed", "1", "--report", "r.json", "--checkpoint", "new.ck"]
    run_cli("train", "new.txt", "-o", "new.bin", "--init-from", init_from, *flags, *objective)
    old, new = w2vcli.load("old.bin"), w2vcli.load("new.bin")
    assert set(new.words) == {*old.words, *(f"x_{i}" for i in range(10))}
    assert len(json.loads(Path("r.json").read_text())["loss"]) == 5
    for word in old.words[1:]:
        if word.startswith("0_"):
            np.testing.assert_array_equal(new[word], old[word])
        else:
            assert 0.9 < compute_cosine(new[word], old[word]) <= 1
    assert {word[0] for word, _ in new.similar("x_1", k=9)} <= {"x", "0"}  # x replaced cluster 0

    run_cli("train", "new.txt", "-o", "later.bin", "--init-from", "new.ck", *objective)
    np.testing.assert_array_equal(w2vcli.load("later.bin")["0_1"], old["0_1"])


def test_warm_start_resumes_to_the_same_bytes(objective):
    class InterruptingProgress(w2vcli.Progress):
        def note(self, message):
            if message.startswith("epoch 1 "):
                raise KeyboardInterrupt

    settings = w2vcli.TrainSettings(size=16, sample=0)
    options = {"init_from": "old.bin", "checkpoint": "run.ck", "resume": True}
    with pytest.raises(KeyboardInterrupt):
        w2vcli.train("new.txt", settings, progress=InterruptingProgress(), **options)
    with pytest.raises(w2vcli.W2VError, match="middle of an update"):
        w2vcli.train("new.txt", init_from="run.ck")
    resumed = w2vcli.train("new.txt", settings, **options)
    uninterrupted = w2vcli.train("new.txt", settings, init_from="old.bin")
    np.testing.assert_array_equal(resumed.matrix, uninterrupted.matrix)


def test_init_from_accepts_a_glove_file_and_infers_the_size(corpus):
    Path("glove.txt").write_text("w0 1 2 3\nnew york 4 5 6\n")
    flags = ["train", corpus, "--init-from", "glove.txt", "-alpha", "1e-9", "-o"]
    run_cli(*flags, "v.txt", "-classes", "2")
    assert Path("v.txt").read_text().splitlines()[-1].startswith("new york ")
    run_cli(*flags, "v.txt")
    vectors = w2vcli.load("v.txt")
    np.testing.assert_allclose([vectors["w0"], vectors["new york"]], [[1, 2, 3], [4, 5, 6]], 1e-5)
    assert "'new york' has a space" in get_error_message(*flags, "v.bin")
    assert "size 3, but --size is 100" in get_error_message(
        *flags, "v.txt", "-size", "100", status=2
    )
    assert "also an input" in get_error_message(*flags, "glove.txt", status=2)


def test_disjoint_vocabularies_cause_a_warning(corpus):
    Path("glove.txt").write_text("other 0.1 0.2\n")
    assert (
        b"shares no word" in run_cli("train", corpus, "--init-from", "glove.txt", "-o", "v").stderr
    )


def read_checkpoint(path):
    return parse_checkpoint(path, iter([Path(path).read_bytes()]))


def train_update(text, init_from, name="new", **options):
    """Train from the file `start`, or from scratch if it is None, and save `name`.ck."""
    Path("day.txt").write_text(text)
    return w2vcli.train(
        "day.txt", init_from=init_from, checkpoint=f"{name}.ck", threads=1, **options
    )


@pytest.fixture(scope="module", params=[False, True], ids=["skip-gram", "cbow"])
def pretraining(request, tmp_path_factory):
    text, options = generate_cluster_lines(20, 20, 8, 200_000), {"size": 16, "sample": 0}
    with chdir(directory := tmp_path_factory.mktemp("pretrained")):
        return directory, train_update(
            text, None, "old", **options, cbow=request.param, output="old.bin"
        )


@pytest.fixture
def old(pretraining):
    """Return the pretrained vectors, and copy old.ck and old.bin to the test's directory."""
    directory, vectors = pretraining
    shutil.copytree(directory, ".", dirs_exist_ok=True)
    return vectors


def compute_neighbor_purity(vectors, word, cluster):
    """Return the fraction of the nearest neighbors of `word` that are in `cluster`."""
    return np.mean([neighbor.startswith(f"{cluster}_") for neighbor, _ in vectors.similar(word)])


def test_checkpoint_settings_are_inherited_unless_overridden(corpus):
    flags = "-cbow 0 -window 2 -alpha 0.04 -size 8 -iter 2 -negative 3 --fixed-window"
    run_cli("train", corpus, "-o", "v", "--checkpoint", "old.ck", *flags.split())
    run_cli("train", corpus, "-o", "v", "--init-from", "old.ck", "-window", "5", "--report", "r")
    before = read_checkpoint("old.ck").settings.describe()
    assert json.loads(Path("r").read_text())["settings"] == before | {"window": 5}
    for settings, changed in [
        (w2vcli.TrainSettings(epochs=1, freeze=True), {"epochs": 1, "freeze": True}),
        (w2vcli.TrainSettings(cbow=True), {"cbow": True, "alpha": 0.05}),
    ]:
        new = w2vcli.train(corpus, settings, init_from="old.ck", checkpoint="new.ck")
        assert new.report["settings"] == before | changed
    assert not w2vcli.train(corpus, init_from="new.ck").report["settings"]["freeze"]


def test_init_weight_shrinks_updates_of_pretrained_rows(old):
    """The new text has no line breaks, so windows span two clusters."""
    text = generate_cluster_lines(2, 20, 8, 2000, seed=1).replace("\n", " ")
    words = [f"0_{i}" for i in range(20)]

    def compute_mean_shift(**options):
        new = train_update(text, "old.ck", **options)
        return np.mean([np.linalg.norm(new[word] - old[word]) for word in words])

    unweighted, default, weighted = (
        compute_mean_shift(init_weight=0),
        compute_mean_shift(),
        compute_mean_shift(init_weight=100),
    )
    assert unweighted > 2 * default > 20 * weighted > 0


@pytest.mark.parametrize("init_from", ["old.ck", "old.bin"])
@pytest.mark.parametrize("hs", [False, True])
def test_freeze_keeps_the_bytes_and_new_words_learn(old, init_from, hs):
    text = generate_cluster_lines(20, 20, 8, 20_000, seed=1).replace("3_4 ", "new ")
    cbow = old.report["settings"]["cbow"]
    new = train_update(text, init_from, freeze=True, cbow=cbow, hs=hs, sample=0)
    assert all(new[word].tobytes() == old[word].tobytes() for word in old.words)
    assert compute_neighbor_purity(new, "new", 3) == 1


@pytest.mark.parametrize("scale", [None, 1e-3, 300])
def test_update_preserves_the_scale_of_pretrained_rows(old, scale):
    norms = np.linalg.norm(old.matrix, axis=1, keepdims=True)
    rows = (old.matrix / norms if scale is None else old.matrix * scale).astype("f")
    lines = (
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(old.words, rows, strict=True)
    )
    Path("scaled.txt").write_text("".join(lines))
    text = generate_cluster_lines(10, 20, 8, 10_000, seed=1).replace("3_4 ", "new ")
    first = train_update(text, "scaled.txt", "first", cbow=old.report["settings"]["cbow"], sample=0)
    for new in (first, train_update(text, "first.ck")):
        assert compute_neighbor_purity(new, "new", 3) == 1
        updated_rows = np.array([new[word] for word in old.words])
        assert np.linalg.norm(updated_rows - rows) < 0.2 * np.linalg.norm(rows)
        assert new["15_0"].tobytes() == rows[old.words.index("15_0")].tobytes()
        if scale is None:
            np.testing.assert_allclose(np.linalg.norm(new.matrix, axis=1), 1, rtol=1e-5)


def test_counts_accumulate_until_a_rare_word_gets_its_row():
    daily_text = "a b c\n" * 50 + "a seldom b\n" * 2
    daily_vectors = [train_update(daily_text, None, "0", size=4, sample=0)]
    daily_vectors += [
        train_update(daily_text, f"{day_index - 1}.ck", str(day_index)) for day_index in (1, 2)
    ]
    assert ["seldom" in vectors for vectors in daily_vectors] == [False, False, True]
    vector_set = read_checkpoint("2.ck").make_vector_set()
    counts = dict(zip(vector_set.words, vector_set.counts.tolist(), strict=True))
    assert counts == {b"</s>": 156, b"a": 156, b"b": 156, b"c": 150, b"seldom": 6}
    assert len(read_checkpoint("2.ck").model.rare_counts.hashes) == 0
    assert b"seldom" not in Path("0.ck").read_bytes() + Path("1.ck").read_bytes()


def test_least_recently_seen_rare_words_are_evicted(monkeypatch):
    monkeypatch.setattr(rare_counts, "MAX_RARE_WORDS", 3)
    train_update("a b\n" * 50 + "x x y y z w\n", None, "0", size=4, sample=0)
    train_update("a b\n" * 50 + "y v\n", "0.ck", "1")
    rare = read_checkpoint("1.ck").model.rare_counts
    hashes = (hashlib.blake2b(word, digest_size=8, salt=rare.salt) for word in (b"y", b"v", b"x"))
    assert rare.hashes.tobytes() == b"".join(word_hash.digest() for word_hash in hashes)
    assert rare.counts.tolist() == [3, 1, 2]
    train_update("a b\n" * 50 + "y\n", None, "other", size=4, sample=0)
    assert read_checkpoint("other.ck").model.rare_counts.salt != rare.salt


def test_word_dropped_by_max_vocab_keeps_its_count_in_a_full_rare_table(monkeypatch):
    monkeypatch.setattr(rare_counts, "MAX_RARE_WORDS", 2)
    train_update("a b\n" * 50 + "a c\n" * 9, None, "0", size=4, sample=0, max_vocab=3)
    train_update("a b d\n" * 50 + "x y\n", "0.ck", "1")
    assert read_checkpoint("1.ck").model.rare_counts.counts.tolist() == [9, 1]


def test_row_order_is_stable_under_small_count_changes():
    first = train_update("a b\n" * 100 + "a c\n" * 99 + "a d\n" * 10, None, "0", size=4, sample=0)
    assert first.words == ["</s>", "a", "b", "c", "d"]
    assert train_update("a c\n" * 3, "0.ck").words == first.words
    assert train_update("d e\n" * 400, "0.ck").words[:3] == ["</s>", "d", "e"]


def test_model_with_large_counts_still_tracks_drift(old):
    """Each word has the count of 1,000 daily updates, and then 0_0 moves to cluster 1."""
    counts = "".join(f"{word} 20000\n" for word in old.words[1:])
    Path("years.txt").write_text(counts)
    cbow = old.report["settings"]["cbow"]
    text = generate_cluster_lines(20, 20, 8, 200_000)
    train_update(text, None, "0", size=16, cbow=cbow, sample=0, read_vocab="years.txt")
    for day_index in range(30):
        daily_text = (
            generate_cluster_lines(20, 20, 8, 8000, seed=day_index)
            .replace("0_0 ", "")
            .replace("1_0", "0_0")
        )
        vectors = train_update(daily_text, f"{day_index}.ck", str(day_index + 1))
    assert compute_neighbor_purity(vectors, "0_0", 1) > 0.8


def test_version_1_warm_start_resumes_without_shrinkage():
    """The checkpoint was saved after the warm-up epoch and epoch 1 of 2. Version 1 had no shrinkage
    toward the pretrained vectors, so the result must equal one more epoch of the engine alone."""
    shutil.copy(ROOT / "tests/data/version-1-warm.checkpoint", "run.ck")
    Path("corpus.txt").write_text("a b c a b\nd e f d e\n" * 1000)
    Path("old.txt").write_text("a 1 0 0 0\nz 0 1 0 0\n")
    options = {"size": 4, "epochs": 2, "sample": 0, "checkpoint": "run.ck", "resume": True}
    checkpoint = read_checkpoint("run.ck")
    with open_engine(
        find_sources(["corpus.txt"]), ResumedStart(checkpoint, Start(checkpoint.settings))
    ) as engine:
        before = checkpoint.model.vectors.copy()
        assert len(list(engine.train(checkpoint.state, SILENT))) == 1
    assert not np.allclose(checkpoint.model.vectors, before)
    for _ in range(2):  # the second run resumes a finished checkpoint in the current format
        vectors = w2vcli.train("corpus.txt", init_from="old.txt", **options)
        assert vectors.words == ["</s>", *"abdecfz"]
        np.testing.assert_array_equal(vectors.matrix, checkpoint.model.vectors)
    assert w2vcli.train("corpus.txt", init_from="run.ck").report["settings"]["alpha"] == 0.05


@pytest.mark.parametrize("flags", ["--freeze", "--init-weight 2"])
def test_freeze_and_init_weight_require_init_from(corpus, flags):
    assert "needs --init-from" in get_error_message(
        "train", corpus, "-o", "v", *flags.split(), status=2
    )


def test_progress_reports_the_epoch_and_the_loss(corpus):
    statuses = []

    class RecordingProgress(w2vcli.Progress):
        def status(self, text):
            statuses.append(text)

    report = w2vcli.train(corpus, epochs=2, threads=1, progress=RecordingProgress()).report
    assert statuses[-1] == f"epoch 2/2, loss {report['loss'][1]:.3f}"
    assert statuses[0].startswith("epoch 1/2")


@pytest.mark.parametrize(("cbow", "epochs"), [(False, 5), (True, 5), (False, 40)])
def test_daily_update_learns_new_items_and_improves_the_hit_rate(cbow, epochs):
    generator = EventLogGenerator(item_count=1000, category_count=20, session_count=1000)
    history = [session for _ in range(6) for session in generator.generate_sessions()]
    new_items = generator.update_catalog()
    new_sessions, test_sessions = (
        generator.generate_sessions(),
        generator.generate_sessions() + generator.generate_sessions(),
    )
    hit_rates = defaultdict(list)
    for seed in range(4):  # the gain is about as large as the difference between two seeds
        options = {"cbow": cbow, "epochs": epochs, "size": 32, "threads": 1, "seed": seed}
        stale = w2vcli.train(history, checkpoint="old.ck", output="old.bin", **options)
        hit_rates["stale"].append(compute_hit_rate(stale, test_sessions))
        for init_from in ("old.ck", "old.bin"):
            vectors = w2vcli.train(new_sessions, init_from=init_from, **options)
            assert generator.compute_category_purity(vectors, new_items) > 0.9
            hit_rates[init_from].append(compute_hit_rate(vectors, test_sessions))
    assert min(sum(hit_rates["old.ck"]), sum(hit_rates["old.bin"])) > sum(hit_rates["stale"])
