import json
import math
import re
import subprocess
import sys
import warnings
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import W2V_COMMAND, generate_zipf_lines, get_error_message, run_cli, write_source

from w2vcli.corpus import encoded
from w2vcli.corpus.word_counter import WordCounter
from w2vcli.lm.estimation import estimate_model
from w2vcli.lm.lidstone import smooth_ngrams
from w2vcli.settings import SmoothSettings

TEXT = generate_zipf_lines(30_000, type_count=3000)
HELD_OUT = generate_zipf_lines(3000, type_count=4000, seed=1)


def build_arpa(text, **overrides):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return b"".join(estimate_model(write_source(text), SmoothSettings(**overrides), threads=2))


def parse_arpa(arpa):
    """Return {n-gram: (log10 p, log10 back-off)}, and check the header's counts."""
    fields = [line.split("\t") for line in arpa.decode().splitlines() if "\t" in line]
    entries = {tuple(row[1].split()): (float(row[0]), float([*row, 0][2])) for row in fields}
    assert len(entries) == len(fields)
    for order, count in Counter(map(len, entries)).items():
        assert f"ngram {order}={count}\n".encode() in arpa
    return entries


def compute_probability(entries, gram):
    if gram in entries:
        return 10 ** entries[gram][0]
    return 10 ** entries.get(gram[:-1], (0, 0))[1] * compute_probability(entries, gram[1:])


def count_raw_ngrams(text, order):
    lines = [["<s>", *line.split(), "</s>"] for line in text.splitlines()]
    counts = Counter(
        tuple(line[i : i + n])
        for line in lines
        for n in range(1, order + 1)
        for i in range(len(line) - n + 1)
    )
    del counts["<s>",]
    return counts


def compute_kneser_ney(text, order, prune):
    """A reference implementation of docs/internals/method.md."""
    raw = count_raw_ngrams(text, order)
    continuation_counts = Counter(gram[1:] for gram in raw)
    adjusted = {
        g: c if len(g) == order or g[0] == "<s>" else continuation_counts[g] for g, c in raw.items()
    }
    adjusted.setdefault(("<unk>",), 0)
    kept = {g for g in adjusted if raw[g] > prune[len(g) - 1] or g in (("</s>",), ("<unk>",))}
    discounts = {}
    for n in range(1, order + 1):
        t = Counter(count for gram, count in adjusted.items() if len(gram) == n)
        y = t[1] / (t[1] + 2 * t[2])
        discounts[n] = [0] + [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
    discounted = {g: discounts[len(g)][min(a, 3)] if g in kept else a for g, a in adjusted.items()}
    total, backoff_mass = defaultdict(int), defaultdict(float)
    for gram, count in adjusted.items():
        total[gram[:-1]] += count
        backoff_mass[gram[:-1]] += discounted[gram]
    p = {(): 1 / sum(len(gram) == 1 for gram in kept)}
    for g in sorted(kept, key=len):
        p[g] = (adjusted[g] - discounted[g] + backoff_mass[g[:-1]] * p[g[1:]]) / total[g[:-1]]
    p["<s>",] = 1
    return {g: (p[g], backoff_mass[g] / total[g] if total[g] else 1) for g in p if g}


def test_the_worked_example():
    flags = ["-n", "3", "--method", "kneser-ney", "--arpa", "m.arpa.gz"]
    (warning,) = run_cli("smooth", "-", *flags, input=b"a a b a\nb a a b").stderr.splitlines()
    assert b"using 0.5, 1 and 1.5" in warning
    entries = parse_arpa(build_arpa("a a b a\nb a a b\n", order=3, method="kneser-ney"))
    assert entries["<unk>",][0] == pytest.approx(-0.90309, abs=1e-7)
    assert entries["a",][0] == pytest.approx(-0.46943438, abs=1e-7)
    score = json.loads(run_cli("perplexity", "m.arpa.gz", "-", "--json", input=b"a b zzz a").stdout)
    assert score["perplexity"] == pytest.approx(5.824718, rel=1e-6)
    assert score["perplexity_without_oov"] == pytest.approx(3.804575, rel=1e-6)
    assert (score["tokens"], score["oov"]) == (5, 1)


@pytest.mark.parametrize("prune", [(0,), (0, 0), (0, 0, 0, 0), (0, 1, 2), (2, 2, 3)], ids=str)
def test_kneser_ney_follows_its_definition(prune):
    text = TEXT + "<unk> w0 <unk>\n" * (len(prune) == 2)
    entries = parse_arpa(build_arpa(text, order=len(prune), method="kneser-ney", prune=prune))
    expected = compute_kneser_ney(text, len(prune), prune)
    assert entries.keys() == expected.keys()
    for gram, values in expected.items():
        assert all(
            abs(a - math.log10(b)) < 1e-6 for a, b in zip(entries[gram], values, strict=True)
        )


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_lidstone_model_gives_the_formula(order):
    text = generate_zipf_lines(2000, type_count=30)
    entries = parse_arpa(build_arpa(text, order=order, lambda_=Fraction(1, 10)))
    raw = count_raw_ngrams(text, order)
    words = [*set(text.split()), "</s>", "<unk>"]
    contexts = {g[:-1] for g in raw if len(g) == order or g[0] == "<s>"} | {("w28",) * (order - 1)}
    for context in contexts:
        total = sum(raw[(*context, word)] for word in words) + 0.1 * len(words)
        for gram in ((*context, word) for word in words):
            assert abs(compute_probability(entries, gram) * total / (raw[gram] + 0.1) - 1) < 1e-6


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.lists(st.sampled_from(["a", "a", "b", "c", "d", "<unk>"]), max_size=8), max_size=25
    ),
    st.lists(st.integers(0, 3), min_size=1, max_size=6).map(sorted).map(tuple),
    st.booleans(),
    st.sampled_from([("kneser-ney", 1), ("lidstone", 0), ("lidstone", Fraction(1, 2))]),
)
def test_every_context_sums_to_one(lines, prune, should_prune, method):
    text = "".join(" ".join(line) + "\n" for line in [*lines, "abab"])
    overrides = {"order": len(prune), "prune": prune if should_prune else (0,)}
    entries = parse_arpa(build_arpa(text, method=method[0], lambda_=method[1], **overrides))
    words = [gram for gram in entries if len(gram) == 1 and gram != ("<s>",)]
    for context in [(), *(gram for gram in entries if len(gram) < len(prune))]:
        assert abs(sum(compute_probability(entries, context + word) for word in words) - 1) < 1e-5


@pytest.mark.parametrize("method", ["lidstone", "kneser-ney"])
@pytest.mark.parametrize("flags", ["-n 2", "-n 5", "-n 4 --prune 1,1,2"])
def test_kenlm_loads_the_model_and_gives_the_same_scores(oracle, method, flags):
    run_cli("smooth", "-", "--method", method, "--arpa", "m", *flags.split(), input=TEXT.encode())
    model, text = oracle.open("kenlm", "m"), "".join(HELD_OUT.splitlines(keepends=True)[:80])
    scored = model.call_each("full_scores", zip(text.splitlines()))
    tokens = [token for line in scored for token in line]
    known = [log for log, _, is_oov in tokens if not is_oov]
    total = json.loads(run_cli("perplexity", "m", "-", "--json", input=text.encode()).stdout)
    assert (total["tokens"], total["oov"]) == (len(tokens), len(tokens) - len(known))
    log = sum(log for log, _, _ in tokens)
    assert total["perplexity"] == pytest.approx(10 ** (-log / len(tokens)), rel=1e-5)
    assert total["perplexity_without_oov"] == pytest.approx(
        10 ** (-sum(known) / len(known)), rel=1e-5
    )
    lines = run_cli("perplexity", "m", "-", "--per-line", input=text.encode()).stdout.splitlines()
    expected = model.call_each("perplexity", zip(text.splitlines()))
    assert [float(line.split(b"\t")[0]) for line in lines] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("word_list", ["a 9\nunseen 1\nb 0\n", "<s>\n</s>\n<unk>\na\nunseen\nb\n"])
def test_a_closed_vocabulary(word_list):
    Path("words").write_text(word_list)
    flags = ["-n", "1", "--lambda", "1", "--read-vocab", "words", "--arpa", "-"]
    entries = parse_arpa(run_cli("smooth", "-", *flags, input=b"a x b y a\n").stdout)
    numerators = {gram[0]: round(11 * 10**log, 4) for gram, (log, _) in entries.items()}
    assert numerators == {"<s>": 0, "</s>": 2, "a": 3, "b": 2, "<unk>": 3, "unseen": 1}


def test_start_marker_inside_a_sentence_is_rejected():
    assert "input:2: has <s> inside" in get_error_message(
        "smooth", "-", "--arpa", "m", input=b"a\na <s> b"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in other units")
@pytest.mark.parametrize(
    "command",
    [
        "smooth c -n 6 --method kneser-ney --arpa out",
        "smooth c -n 4 -o out",
        "pairs c --unique -o out",
    ],
)
def test_memory_cap_is_respected_and_does_not_change_the_output(command):
    write_source(generate_zipf_lines(700_000, type_count=20_000), "c")
    run_cli(*command.split(), "--threads", "1")
    expected = Path("out").read_bytes()
    # Measured from a small parent, because a child's peak starts at its parent's.
    measure_script = (
        "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
    )
    Path("out").unlink()
    # The smallest cap includes the interpreter, whose size depends on its build and its bytecode.
    flags = [*command.split(), "--threads", "8", "--memory"]
    cap_mb = int(re.search(r"give at least (\d+)M", get_error_message(*flags, "1M"))[1])
    assert cap_mb < 130
    capped = [*W2V_COMMAND, *flags, f"{cap_mb}M"]
    assert (
        int(subprocess.check_output([sys.executable, "-c", measure_script, *capped]))
        < min(cap_mb, 110) * 1024
    )
    assert Path("out").read_bytes() == expected


@pytest.mark.parametrize("form", ["<s> {} </s>\n", "<s> {}\n", "{} </s>\r\n", "<s> {} </s> "])
def test_sentence_markers_do_not_change_the_model_or_the_table(form):
    def format_table(text):
        return b"".join(smooth_ngrams(write_source(text), SmoothSettings(order=2), threads=1))

    wrapped = "".join(map(form.format, HELD_OUT.splitlines()))
    overrides = {"order": 3, "method": "kneser-ney"}
    assert build_arpa(wrapped, **overrides) == build_arpa(HELD_OUT, **overrides)
    assert format_table(wrapped) == format_table(HELD_OUT)
    assert b"\na <s>\t1\t" in format_table(form.format("a <s> b"))


@pytest.mark.parametrize("generate_output", [estimate_model, smooth_ngrams])
def test_words_are_counted_under_the_memory_cap(monkeypatch, generate_output):
    monkeypatch.setattr(encoded, "WordCounter", counter := Mock(wraps=WordCounter))
    list(generate_output(write_source(HELD_OUT), SmoothSettings(memory=2**32), threads=1))
    counter.assert_called_once_with(2**32, 1)
