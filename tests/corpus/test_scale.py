"""Counting within a memory cap, sharding a corpus among ranks, and sizes past 32 bits."""

import gzip
import os
import re
import subprocess
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from support import (
    W2V_COMMAND,
    compute_expected_vocabulary,
    format_vocabulary_pairs,
    generate_zipf_lines,
    get_error_message,
    list_word_counts,
    needs_linux,
    open_engine,
    run_cli,
    train_model,
    write_source,
)

from w2vcli.corpus import counting, word_counter
from w2vcli.corpus.encoded import encode_corpus
from w2vcli.data.model import Model, TrainingState
from w2vcli.errors import W2VError
from w2vcli.files import inputs, text_chunks
from w2vcli.files.inputs import find_sources
from w2vcli.files.sharding import select_shard
from w2vcli.files.text_chunks import align_chunks_to_words
from w2vcli.formats.phrases import Phrase
from w2vcli.progress import SILENT
from w2vcli.settings import PhraseSettings, TrainSettings, VocabularySettings
from w2vcli.system import resources
from w2vcli.text import phrases as phrasing
from w2vcli.training.starts import Start


@pytest.fixture
def spill_every_chunk(monkeypatch):
    def enable_spilling():
        monkeypatch.setattr(inputs, "READ_BYTES", 20_000)
        split = partial(align_chunks_to_words, chunk_bytes=20_000)
        monkeypatch.setattr(counting, "align_chunks_to_words", split)
        monkeypatch.setattr(word_counter, "estimate_table_bytes", lambda *_: 2**60)

    return enable_spilling


@pytest.mark.parametrize(("min_count", "limit"), [(1, None), (3, None), (1, 700), (2, 1)])
def test_spilled_counts_are_exact(spill_every_chunk, monkeypatch, min_count, limit):
    monkeypatch.setattr("w2vcli.corpus.spill_merge._WORDS_PER_PASS", 500)
    spill_every_chunk()
    text = generate_zipf_lines(30_000, type_count=9000).encode()
    settings = VocabularySettings(min_count=min_count, max_vocab=limit)
    with encode_corpus(write_source(text), settings, 2, SILENT) as corpus:
        assert len(corpus.rows) == len(corpus.vocabulary) + 1, "expected a spill"
        assert list_word_counts(corpus.vocabulary) == compute_expected_vocabulary(
            text, min_count, limit
        )
        assert corpus.distinct_word_count == len(set(text.split()))


@pytest.mark.parametrize("engine", ["fast", "exact"])
def test_spilling_does_not_change_the_trained_weights(spill_every_chunk, engine):
    sources = write_source(generate_zipf_lines(30_000, 3000))
    settings = TrainSettings(size=8, engine=engine)
    plain = train_model(sources, settings, threads=1)
    spill_every_chunk()
    spilled = train_model(sources, settings, threads=1)
    np.testing.assert_array_equal(spilled.model.input_weights, plain.model.input_weights)
    assert spilled.describe()["counts"] == plain.describe()["counts"]


@pytest.mark.parametrize("lines", ["short", "one"])
def test_spilling_does_not_change_the_phrases(spill_every_chunk, lines):
    text = generate_zipf_lines(60_000, 9000)
    sources = write_source(text if lines == "short" else text.replace("\n", " "))

    def learn_and_join():
        with phrasing.learn_phrases(sources, PhraseSettings(2, 0.1), 2) as (phrases, joined):
            return phrases, b"".join(joined)

    phrases, joined = learn_and_join()
    assert joined.count(b"_") > 1000
    spill_every_chunk()
    assert learn_and_join() == (phrases, joined)
    assert b"".join(phrasing.apply_phrases(sources, phrases, 2)) == joined


def test_phrases_are_joined_across_spills(spill_every_chunk):
    spill_every_chunk()
    words = [b"w%d" % index for index in range(30_000)]
    phrases = [Phrase(first, second, 1) for first, second in pairwise(words)]
    joined = b"".join(phrasing.apply_phrases(write_source(b" ".join(words)), phrases, 1))
    assert joined.split() == [b"w%d_w%d" % (i, i + 1) for i in range(0, 30_000, 2)]


def test_phrase_list_over_the_cap_is_rejected(monkeypatch):
    sources, cap = write_source(generate_zipf_lines(20_000)), resources.get_memory_usage() + 2**28
    monkeypatch.setattr(phrasing, "_PHRASE_BYTES", 2**20)
    with (
        pytest.raises(W2VError, match=r"phrases; give at least \d+M"),
        phrasing.learn_phrases(sources, PhraseSettings(1, 0, cap), 1),
    ):
        pass


def measure_peak_mb(*args, status=0):
    """A child's ru_maxrss starts at its parent's, so measure from a small intermediate process."""
    script = "from os import *; import sys; a = sys.argv[1:]; "
    script += "_, status, usage = wait4(spawnv(P_NOWAIT, a[0], a), 0); "
    script += f"print(usage.ru_maxrss); sys.exit(waitstatus_to_exitcode(status) != {status})"
    return int(subprocess.check_output([sys.executable, "-c", script, *W2V_COMMAND, *args])) / 1024


def write_rare_words(count):
    common, words_per_line = generate_zipf_lines(20_000), count // 3
    rare = (
        " ".join(map(str, range(i, i + words_per_line))) for i in range(0, count, words_per_line)
    )
    Path("corpus.txt").write_text("".join(f"{words}\n{common}" for words in rare))


@needs_linux
@pytest.mark.parametrize(
    "command", ["pairs", "pairs --unique", "phrases", "phrases --read-phrases phrases.txt"]
)
def test_other_commands_count_rare_words_under_the_cap(command):
    write_rare_words(3 * 10**6)
    Path("phrases.txt").write_text("w1 w2\n")
    flags = ["corpus.txt", "--min-count", "5", "--memory", "140M", "-o", "out"]
    assert measure_peak_mb(*command.split(), *flags) < 140


@needs_linux
@pytest.mark.parametrize("command", ["pairs --unique --window 1", "smooth"])
def test_cap_suggested_by_the_error_is_sufficient(command):
    write_rare_words(540_000)
    flags = [*command.split(), "corpus.txt", "-o", "out", "--memory"]
    assert measure_peak_mb(*flags, "140M", status=1) < 140
    required_mb = int(re.search(r"give at least (\d+)M", get_error_message(*flags, "140M"))[1])
    assert measure_peak_mb(*flags, f"{required_mb}M") < required_mb


@needs_linux
def test_millions_of_rare_words_are_counted_under_the_cap():
    write_rare_words(3 * 10**6)
    assert measure_peak_mb("vocab", "corpus.txt", "-o", "plain") > 200
    assert measure_peak_mb("vocab", "corpus.txt", "-o", "capped", "--memory", "120M") < 120
    assert Path("capped").read_bytes() == Path("plain").read_bytes()
    assert measure_peak_mb("train", "corpus.txt", "-o", "v.bin", "--memory", "140M") < 140
    assert "give at least" in get_error_message("vocab", "corpus.txt", "--memory", "10M")


@hypothesis_settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["a", "é", "BZh", " ", "\n", "\r\n", "\r"])).map("".join),
            st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16", "gzip"]),
        ),
        min_size=1,
        max_size=4,
    ),
    st.integers(1, 9),
)
def test_concatenated_shards_equal_the_corpus(files, rank_count):
    for index, (text, form) in enumerate(files):
        data = ("a" + text).encode(form.replace("gzip", "utf-8"))
        Path(str(index)).write_bytes(gzip.compress(data) if form == "gzip" else data)
    sources = find_sources(map(str, range(len(files))))

    def read_text(parts):
        text = b"".join(text_chunks.read_corpus(parts, SILENT))
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    shards = [read_text(select_shard(sources, rank, rank_count)) for rank in range(rank_count)]
    assert b"".join(shards) == read_text(sources)
    assert sum(len(shard.split()) for shard in shards) == len(b"".join(shards).split())


def test_one_long_line_is_sharded_evenly():
    sources = write_source(generate_zipf_lines(100_000).replace("\n", " "))
    sizes = [select_shard(sources, rank, 4)[0].size for rank in range(4)]
    assert sizes == pytest.approx([sources[0].size / 4] * 4, abs=50)


def test_counts_past_32_bits():
    pairs = [(b"</s>", 2**33), (b"a", 2**62), (b"b", 2**32 + 1), (b"c", 2**32), (b"d", 7)]
    Path("synthetic").write_bytes(format_vocabulary_pairs(pairs[::-1]))
    assert run_cli("vocab", "--merge", "synthetic").stdout == format_vocabulary_pairs(pairs)
    Path("corpus.txt").write_text("a b c d\n" * 100)
    for engine in ("fast", "exact"):
        flags = ["-hs", "1", "-sample", "0", "--engine", engine, "-save-vocab", "saved"]
        run_cli("train", "corpus.txt", "-read-vocab", "synthetic", "-o", os.devnull, *flags)
        assert Path("saved").read_bytes() == format_vocabulary_pairs(pairs)
    subsampled = run_cli("subsample", "corpus.txt", "--read-vocab", "synthetic").stdout
    assert subsampled.count(b"a") < 10 < subsampled.count(b"b c d\n") == 100
    assert "2^63" in get_error_message("vocab", "--merge", "synthetic", "saved")


@needs_linux
@pytest.mark.parametrize(("cbow", "threads"), [(True, 1), (False, 2)])
def test_rows_past_2_to_the_32_floats(monkeypatch, cbow, threads):
    """Each matrix is 18 GB, of which only the trained rows become resident."""
    monkeypatch.setattr(resources, "get_available_memory", lambda: 2**60)
    monkeypatch.setattr("w2vcli.training.plan.MIN_WORDS_PER_THREAD", 1)
    row_count = 440_000
    settings = TrainSettings(
        size=10_000, sample=0, epochs=1, ns_exponent=10, cbow=cbow, deterministic=True
    )
    pairs = [(b"w%d" % row, 10**9 if row < 9 else 5) for row in range(1, row_count)]
    vocabulary = counting.read_vocabulary(
        write_source(format_vocabulary_pairs(pairs), "synthetic"), settings
    )
    sources = write_source(f"w{row_count - 2} w{row_count - 1}\n" * 20)
    start = Start(settings, vocabulary)
    start.initialize_weights = lambda *_: None  # randomizing would touch every page
    start.has_pretrained_rows = True  # and so would converting to float16
    try:
        Model.allocate(vocabulary, settings)
    except MemoryError:
        pytest.skip("this machine does not overcommit that much memory")
    with open_engine(sources, start, threads) as engine:
        model = engine.model
        engine._native.randomize_rows(row_count - 2, row_count)
        initial_weights = model.input_weights[-2:].copy()
        list(engine.train(TrainingState(), SILENT))
    assert (model.input_weights[-2:] != initial_weights).any(axis=1).all()
    assert (model.output_weights[-2:] @ model.input_weights[-2:].T)[[0, 1], [1, 0]].min() > 0
    overflow_row = (row_count - 2) * 10_000 % 2**32 // 10_000
    assert not any(matrix[overflow_row - 1 : overflow_row + 4].any() for matrix in model.matrices)
