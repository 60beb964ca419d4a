from pathlib import Path

import numpy as np
import pytest
from support import (
    compute_expected_vocabulary,
    format_vocabulary_pairs,
    generate_zipf_lines,
    get_error_message,
    run_cli,
)


@pytest.mark.parametrize(
    ("flags", "min_count", "limit"),
    [
        ([], 5, None),
        (["--min-count=0"], 1, None),
        (["-min-count", "20"], 20, None),
        (["--max-vocab", "300"], 5, 300),
    ],
)
def test_counts_follow_min_count_and_max_vocab(corpus, flags, min_count, limit):
    result = run_cli("vocab", corpus, *flags)
    expected = compute_expected_vocabulary(corpus.read_bytes(), min_count, limit)
    assert (result.stdout, result.stderr) == (format_vocabulary_pairs(expected), b"")


def test_table_matches_the_sampling_formulas(corpus):
    output = run_cli("vocab", corpus, "--table", "--sample", "0.002", "--ns-exponent", "0.5").stdout
    header, *rows = (line.split(b"\t") for line in output.splitlines())
    assert header == b"word count frequency keep_probability negative_probability".split()
    words, counts = zip(*compute_expected_vocabulary(corpus.read_bytes(), 5), strict=True)
    assert [row[0] for row in rows] == list(words)
    frequencies = np.array(counts) / sum(counts)
    keep = np.minimum(np.sqrt(0.002 / frequencies) + 0.002 / frequencies, 1)
    negative = np.sqrt(frequencies) / np.sqrt(frequencies[1:]).sum()
    keep[0], negative[0] = 1, 0
    values = np.array([row[1:] for row in rows], float).T
    np.testing.assert_allclose(values, [counts, frequencies, keep, negative], rtol=1e-6)


def test_merged_counts_equal_those_of_the_concatenated_text():
    texts = [generate_zipf_lines(5000, seed=seed).encode() for seed in (1, 2)]
    for name, text in zip(("a.txt", "b.txt.gz"), texts, strict=True):
        run_cli("vocab", "-", "--min-count", "1", "-o", name, input=text)
    merged = run_cli("vocab", "--merge", "a.txt", "b.txt.gz").stdout.splitlines()
    assert sorted(merged) == sorted(
        run_cli("vocab", "-", input=b"".join(texts)).stdout.splitlines()
    )


@pytest.mark.parametrize(
    "content",
    [
        b"b 5\n</s> 0\n\xc3\xa9 5000000000\n",
        b"\xef\xbb\xbfb 5\r\n\r\n\xc3\xa9\t5000000000  \r\n\r\n",
        b"b 2\r\xc3\xa9 5000000000\rb 3",
        "b 5\né 5000000000\n".encode("utf-16"),
    ],
)
def test_vocabulary_file_encodings_and_line_ends(content):
    assert (
        run_cli("vocab", "--merge", "-", input=content).stdout
        == "</s> 0\né 5000000000\nb 5\n".encode()
    )


@pytest.mark.parametrize(
    "line",
    [b"word", b"two words 3", b"a -1", b"a 1.5", b"a " + b"9" * 30, b"a b " * 10**6],
    ids=lambda line: line[:12].decode(),
)
def test_error_gives_the_location_of_an_invalid_vocabulary_line(line):
    Path("v.txt").write_bytes(b"good 7\n\n" + line + b"\n")
    assert get_error_message("vocab", "--merge", "v.txt").startswith("w2v: v.txt:3: ")
