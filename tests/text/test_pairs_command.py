from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare
from support import (
    compute_expected_vocabulary,
    generate_zipf_lines,
    get_error_message,
    run_cli,
    write_source,
)

from w2vcli.corpus import encoded
from w2vcli.settings import PairSettings
from w2vcli.text.pairs import generate_pairs


def parse_rows(output):
    return [tuple(line.split(b"\t")) for line in output.splitlines()]


def generate_expected_pairs(text, window, unique, min_count):
    known, seen = dict(compute_expected_vocabulary(text, min_count)), set()
    for line in text.splitlines():
        words = [word for word in line.split() if word in known]
        for i, center in enumerate(words):
            for context in words[max(i - window, 0) : i] + words[i + 1 : i + 1 + window]:
                if not unique or frozenset((center, context)) not in seen:
                    seen.add(frozenset((center, context)))
                    yield center, context, b"1"


def test_the_textbook_sentence():
    text = b"wish you many more happy returns of the day"
    output = run_cli("pairs", "-", "--window", "2", input=text).stdout
    assert output.startswith(
        b"wish\tyou\t1\nwish\tmany\t1\nyou\twish\t1\nyou\tmany\t1\nyou\tmore\t1\n"
    )
    assert len(parse_rows(output)) == 30
    assert (
        len(parse_rows(run_cli("pairs", "-", "--window", "2", "--unique", input=text).stdout)) == 15
    )


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize(
    ("window", "line_end", "min_count"), [(1, " ", 1), (4, " ", 9), (3, "\n", 9), (10_000, "\n", 1)]
)
def test_pairs_match_plain_python(monkeypatch, unique, window, line_end, min_count):
    monkeypatch.setattr(encoded, "_BLOCKS_PER_BATCH", 1)  # windows must cross batch boundaries
    text = generate_zipf_lines(13_000).replace("\n", line_end).encode()
    settings = PairSettings(window=window, unique=unique, min_count=min_count)
    result = parse_rows(b"".join(generate_pairs(write_source(text), settings)))
    assert result == list(generate_expected_pairs(text, window, unique, min_count))


def test_negatives_follow_each_pair_and_the_unigram_table():
    text = generate_zipf_lines(20_000, type_count=50).encode()
    flags = ["pairs", "-", "--window", "1", "--negative", "3"]
    output = run_cli(*flags, "--threads", "1", input=text).stdout
    assert output == run_cli(*flags, "--threads", "4", input=text).stdout
    assert output != run_cli(*flags, "--seed", "1", input=text).stdout
    rows = parse_rows(output)
    assert rows[::4] == list(generate_expected_pairs(text, 1, False, 1))
    for i, (center, word, label) in enumerate(rows):
        positive = rows[i - i % 4]
        assert i % 4 == 0 or (center == positive[0] and word != positive[1] and label == b"0")

    words, counts = zip(*compute_expected_vocabulary(text), strict=True)
    weights = np.array(counts) ** 0.75 / (np.array(counts) ** 0.75).sum()
    probabilities = weights[1:] + weights[0] / 50  # the slots of `</s>` are redrawn uniformly
    contexts = Counter(context for _, context, _ in rows[::4])
    attempts = 3 * np.array([contexts[word] for word in words[1:]]) / (1 - probabilities)
    drawn = Counter(word for _, word, label in rows if label == b"0")
    expected = probabilities * (attempts.sum() - attempts)
    assert chisquare([drawn[word] for word in words[1:]], expected).pvalue > 0.001


def test_maximum_word_length_with_maximum_negatives():
    a, b = b"a" * 1000, b"b" * 1000
    rows = parse_rows(run_cli("pairs", "-", "--negative", "1000", input=a + b" " + b).stdout)
    assert Counter(rows) == {
        (a, b, b"1"): 1,
        (a, a, b"0"): 1000,
        (b, a, b"1"): 1,
        (b, b, b"0"): 1000,
    }


def test_invalid_arguments_are_rejected():
    assert "only one word" in get_error_message("pairs", "-", "--negative", "1", input=b"a a a")
    assert "--window 0" in get_error_message("pairs", "-", "--window", "0", status=2)
    assert "is empty" in get_error_message("pairs", "-", input=b"")
