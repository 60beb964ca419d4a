from fractions import Fraction
from pathlib import Path

import pytest
from nltk import FreqDist, LidstoneProbDist, ngrams
from support import generate_zipf_lines, get_error_message, run_cli, write_source

from w2vcli.lm.lidstone import smooth_ngrams
from w2vcli.settings import SmoothSettings

TEXTBOOK = {"0": "0.03003003", "1": "0.02386451", "1/2": "0.02654482", "0.1": "0.0292517"}


def parse_table(output):
    header, *rows = (line.split("\t") for line in output.decode().splitlines())
    assert header == ["ngram", "count", "mle", "probability"]
    return rows


@pytest.mark.parametrize(("weight", "expected"), TEXTBOOK.items())
def test_the_textbook_values(weight, expected):
    flags = ["--count", 30, "--tokens", 999, "--types", 300, "--lambda", weight]
    assert run_cli("smooth", *flags).stdout.decode() == expected + "\n"

    words = ["morning", "sun"] * 30 + [f"w{i}" for i in range(297)]
    words += [words[-1]] * (1000 - len(words))
    assert (len(words), len(set(ngrams(words, 2)))) == (1000, 300)
    output = run_cli("smooth", "-", "--lambda", weight, input=" ".join(words).encode()).stdout
    assert ["morning sun", "30", TEXTBOOK["0"], expected] in parse_table(output)


@pytest.mark.parametrize("order", [1, 2, 3, 10])
@pytest.mark.parametrize("bins", ["observed", "possible", 10**6])
def test_tables_and_queries_agree_with_nltk(order, bins):
    text = generate_zipf_lines(40_000)
    counts = FreqDist(gram for line in text.splitlines() for gram in ngrams(line.split(), order))
    bin_count = {"observed": None, "possible": len(set(text.split())) ** order}.get(bins, bins)
    reference = LidstoneProbDist(counts, 0.3, bin_count)
    settings = SmoothSettings(order=order, lambda_=Fraction(3, 10), bins=bins)
    table = parse_table(b"".join(smooth_ngrams(write_source(text), settings)))
    assert len({row[0] for row in table}) == len(table) == len(counts)
    assert [int(row[1]) for row in table] == sorted(counts.values(), reverse=True)

    queries = [table[0][0], table[-1][0], "never " * order, "w496 " * order, "</s> " * order]
    results = parse_table(
        b"".join(smooth_ngrams(write_source(text), settings, [q.encode() for q in queries]))
    )
    assert [row[0] for row in results] == [query.strip() for query in queries]
    for words, count, mle, probability in table + results:
        gram = tuple(words.split())
        assert int(count) == counts[gram]
        assert abs(float(mle) - counts.freq(gram)) <= 1e-6 * counts.freq(gram)
        assert abs(float(probability) / reference.prob(gram) - 1) < 1e-6


def test_verbose_reports_the_unseen_mass():
    log = run_cli(
        "smooth", "-", "--bins", "possible", "--lambda", "1", "-v", input=b"a b a b\nc"
    ).stderr
    assert b"N = 3 n-grams, of 2 types; B = 9" in log
    assert b"unseen n-grams is 0.5833333" in log


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("c --lambda -1", 2, "--lambda -1 is out of range"),
        ("c --lambda nan", 2, "not a finite number"),
        ("c --lambda 1e999999999", 2, "not a finite number"),
        ("c --lambda 1/0", 2, "not a finite number"),
        ("--count 5 --tokens 4 --types 2", 2, "--count 5 is above --tokens 4"),
        ("--count 0 --tokens 0 --types 2 --lambda 0", 2, "--tokens 0"),
        ("--count 5 --tokens 9", 2, "--types"),
        ("c --count 5", 2, "--count is for the formula alone"),
        ("c --query a", 2, "has 1 word(s), but the order is 2"),
        ("c -n 11", 2, "--order 11"),
        ("c -n 4", 1, "no line has 4 words"),
        ("c -n 6 --arpa m", 1, "no line is long enough for a 6-gram"),
        ("c --bins 1", 1, "fewer than the 2 n-gram types"),
        ("c --bins many", 2, "'many' is not observed, possible"),
        ("c --method kneser-ney", 2, "--method needs --arpa"),
        ("c --arpa m --query a", 2, "--query is for the table"),
        ("c --arpa m --method kneser-ney --lambda 1", 2, "is for --method lidstone"),
        ("c --arpa m --prune 1,0", 2, "never fall"),
        ("c --memory lots", 2, "'lots' is not a size"),
        ("c --memory 1M", 1, "--memory is too small"),
    ],
)
def test_invalid_arguments_are_rejected(flags, status, message):
    Path("c").write_text("a b c\n")
    assert message in get_error_message("smooth", *flags.split(), status=status)
    assert not Path("m").exists()
