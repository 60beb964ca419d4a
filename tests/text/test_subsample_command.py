import math
import signal
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import (
    W2V_COMMAND,
    compute_expected_vocabulary,
    generate_zipf_lines,
    get_error_message,
    iterate_lcg,
    run_cli,
    write_source,
)

from w2vcli.settings import SubsampleSettings
from w2vcli.text.subsampling import subsample_corpus

LARGE = generate_zipf_lines(400_000, type_count=3000).encode()


def compute_expected_output(text, counts, sample=1e-3, seed=0):
    threshold = np.float32(sample) * np.float32(sum(counts.values()))
    keep = {
        word: np.float32((math.sqrt(np.float32(count) / threshold) + 1) * float(threshold) / count)
        for word, count in counts.items()
        if count
    }
    draws = iterate_lcg(seed)
    return b"".join(
        b" ".join(
            word
            for word in line.split()
            if word in keep and not keep[word] < (next(draws) & 0xFFFF) / 65536
        )
        + b"\n"
        for line in text.splitlines()
    )


@pytest.mark.parametrize("text", [LARGE, LARGE.replace(b"\n", b" ")], ids=["lines", "one line"])
def test_output_matches_the_reference_at_any_thread_count(text):
    expected = compute_expected_output(
        text, dict(compute_expected_vocabulary(text, 20)), 1e-4, 2**63 + 5
    )
    run_cli("vocab", "-", "-o", "words", input=text)
    flags = ["--sample", "1e-4", "--seed", 2**63 + 5, "--min-count", "20"]
    for extra_flags in (["--threads=1"], ["--threads=5"], ["--threads=3", "--read-vocab=words"]):
        assert run_cli("subsample", "-", *flags, *extra_flags, input=text).stdout == expected


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from([b"a", b"b", b"c" * 17, b" ", b" ", b"\t", b"\n", b"\r\n"])),
    st.sampled_from([0.2, 0.01]),
    st.integers(0, 2**64 - 1),
)
def test_small_texts_match_the_reference(parts, sample, seed):
    text = b"".join(parts)
    result = b"".join(
        subsample_corpus(write_source(text), SubsampleSettings(sample=sample, seed=seed), threads=1)
    )
    assert result == compute_expected_output(
        text, dict(compute_expected_vocabulary(text)), sample, seed
    )


@pytest.mark.parametrize(
    ("formula", "compute_probability"),
    [("word2vec", lambda ratio: ratio**0.5 + ratio), ("paper", lambda ratio: ratio**0.5)],
)
def test_keep_rates_match_the_formula_and_the_table(formula, compute_probability):
    flags = ["-", "--formula", formula, "--min-count", "1"]
    kept = Counter(run_cli("subsample", *flags, input=LARGE).stdout.split())
    rows = [
        line.split()
        for line in run_cli("vocab", *flags, "--table", input=LARGE).stdout.splitlines()
    ]
    total = len(LARGE.split()) + (formula == "word2vec") * LARGE.count(b"\n")
    for word, count, _, table_probability, _ in rows[2:]:
        keep = min(compute_probability(1e-3 * total / int(count)), 1)
        assert float(table_probability) == pytest.approx(keep, rel=1e-5)
        assert abs(kept[word] - int(count) * keep) <= 4.5 * math.sqrt(
            int(count) * keep * (1 - keep)
        )


def test_a_vocabulary_file_gives_the_counts_and_the_words():
    Path("words").write_text("common 1000000000000\nrare 1\n")
    text = b"common rare other rare\nother\n\nrare"
    result = run_cli(
        "subsample", "-", "--read-vocab", "words", "--sample", "1e-9", "-v", input=text
    )
    assert result.stdout == b"rare rare\n\n\nrare\n"
    assert b"read 6 tokens and kept 3 (50.0%)" in result.stderr
    assert b"'common' is kept 0.0% of the time" in result.stderr


def test_sample_0_only_normalizes_whitespace():
    assert (
        run_cli("subsample", "-", "--sample", "0", input=b" a\t a \r\n\nb").stdout == b"a a\n\nb\n"
    )


def test_sigpipe_ends_an_infinite_stream_without_a_message():
    Path("words").write_text("a 5\nb 5\n")
    script = 'yes a b | "$@" | head -n 2; exit "${PIPESTATUS[1]}"'
    command = [*W2V_COMMAND, "subsample", "-", "--read-vocab", "words", "--sample", "0"]
    result = subprocess.run(
        ["bash", "-c", script, "bash", *command], capture_output=True, timeout=60
    )
    assert (result.stdout, result.stderr) == (b"a b\na b\n", b"")
    assert result.returncode == 128 + signal.SIGPIPE


def test_invalid_arguments_are_rejected(corpus):
    assert "no word reaches" in get_error_message("subsample", corpus, "--min-count", "99999")
    assert "--sample -1" in get_error_message("subsample", corpus, "--sample", "-1", status=2)
    assert "also an input" in get_error_message("subsample", corpus, "-o", corpus, status=2)
