import gzip
import json
import math
import random
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import get_error_message, run_cli, write_source

from w2vcli.errors import W2VError
from w2vcli.files import inputs
from w2vcli.formats.arpa import read_arpa
from w2vcli.lm import perplexity
from w2vcli.progress import SILENT

# Pruned as SRILM can: the trigram "<s> a \b" is present without its suffix bigram.
MODEL = r"""\data\
ngram 1=5
ngram 2=2
ngram 3=1

\1-grams:
-99	<s>	-0.5
-1	</s>
-2	<unk>
-0.5	a	-0.25
-0.75	\b	0.125

\2-grams:
-0.2	<s> a	-0.1
-0.3	\b a

\3-grams:
-0.01	<s> a \b

\end\
"""
TEXT = "a \\b a zzz\n\n\\b\n"
LINE_LOG_PROBS = [-0.2 - 0.01 - 0.3 + (-0.25 - 2) - 1, -0.5 - 1, (-0.5 - 0.75) + (0.125 - 1)]

FILE_VARIANTS = {
    "plain": MODEL.encode(),
    "crlf and a byte order mark": MODEL.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": MODEL.replace("\n", "\r").encode(),
    "utf-16": MODEL.encode("utf-16"),
    "gzip": gzip.compress(MODEL.encode()),
    "spaces": MODEL.replace("\t", "  ").replace("\n", " \n ").replace("=", "= ").encode(),
    "no blank lines or final newline": MODEL.replace("\n\n", "\n").strip().encode(),
    "a comment": f"iARPA was its source\n\\with notes\n\n{MODEL}\n\n".encode(),
    "other numbers": MODEL.replace("-0.01", "-1E-2")
    .replace("-0.5", "-.50")
    .replace("-99", "-inf")
    .encode(),
    "<UNK>": MODEL.replace("<unk>", "<UNK>").encode(),
    "an empty order": MODEL.replace("3=1\n", "3=1\nngram 4=0\n").encode(),
}


def score_with_model(arpa_data):
    """Return the log10 probability of each line of TEXT."""
    model = read_arpa(write_source(arpa_data, "m")[0], 2, SILENT)
    blocks = perplexity.score_lines(model, write_source(TEXT), 2)
    return [line[0] for lines in blocks for line in lines]


@pytest.mark.parametrize("chunk_size", [3, 2**20])
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_all_file_variants_score_identically(monkeypatch, variant, chunk_size):
    monkeypatch.setattr(inputs, "READ_BYTES", chunk_size)
    monkeypatch.setattr(perplexity, "_TOKENS_PER_JOB", chunk_size)
    assert score_with_model(FILE_VARIANTS[variant]) == pytest.approx(LINE_LOG_PROBS, abs=1e-6)


@pytest.mark.parametrize("rounded", ["2.4e-08", "0.000001", "0.0001"])
def test_log_probability_rounded_above_zero_is_clamped(rounded):
    assert score_with_model(MODEL.replace("-0.01", rounded)) == score_with_model(
        MODEL.replace("-0.01", "0")
    )


def test_perplexity_output_formats():
    Path("m").write_text(MODEL)
    total = run_cli("perplexity", "m", "-", input=TEXT.encode()).stdout.decode()
    assert dict(line.split("\t") for line in total.splitlines()) == {
        "perplexity": f"{10 ** (-sum(LINE_LOG_PROBS) / 8):.7g}",
        "perplexity_without_oov": f"{10 ** (-(sum(LINE_LOG_PROBS) + 2.25) / 7):.7g}",
        "tokens": "8",
        "oov": "1",
        "log10_probability": f"{sum(LINE_LOG_PROBS):.6f}",
    }
    lines = run_cli("perplexity", "m", "-", "--per-line", "--json", input=TEXT.encode()).stdout
    assert [json.loads(line)["tokens"] for line in lines.splitlines()] == [5, 1, 2]
    assert "is empty" in get_error_message("perplexity", "m", "-", input=b"")
    run_cli("perplexity", "m", "-", "--per-line", "-o", "p.csv", input=TEXT.encode())
    rows = [line.split(",") for line in Path("p.csv").read_text("utf-8-sig").splitlines()]
    assert [float(row[4]) for row in rows] == pytest.approx(LINE_LOG_PROBS, abs=1e-6)


def score_texts(*texts):
    model = read_arpa(write_source(MODEL, "m")[0], 1, SILENT)
    sources = [write_source(text, f"t{index}")[0] for index, text in enumerate(texts)]
    lines = [line for block in perplexity.score_lines(model, sources, 2) for line in block.tolist()]
    return lines, perplexity.score_text(model, sources, 2)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "template", ["<s> {} </s>", "<s> {}", "{} </s>", " <s>\t{}  </s> ", "<s> <s> {} </s> </s>"]
)
def test_explicit_sentence_markers_do_not_change_scores(template, end):
    lines = [*TEXT.splitlines(), "a<s> </s>a", ""]
    assert score_texts(end.join(map(template.format, lines))) == score_texts(
        "\n".join(lines) + "\n"
    )


@pytest.mark.parametrize("chunk_size", [1, 5, 2**20])
def test_line_score_is_the_sum_of_its_sentence_scores(monkeypatch, chunk_size):
    rng = random.Random(chunk_size)
    sentences = ["a", "\\b a zzz", "a a"]
    sentence_scores = dict(zip(sentences, score_texts("\n".join(sentences))[0], strict=True))
    empty = score_texts("\n")[0][0]
    monkeypatch.setattr(inputs, "READ_BYTES", chunk_size)
    monkeypatch.setattr(perplexity, "_TOKENS_PER_JOB", chunk_size)
    files, expected = [""], []
    for last_end in ("", "\n", "\r", " </s>", "\r\n"):
        lines = [rng.choices(sentences, k=rng.randrange(4)) for _ in range(20)] + [["a"]]
        separators = ["\r", " </s> ", " </s> <s> ", " </s>\r<s> "]
        text = "".join(
            rng.choice(separators).join(line) + rng.choice(["\n", "\r\n", " </s>\n"])
            for line in lines[:-1]
        )
        files.append(f"{text}a{last_end}")
        expected += [
            np.sum([sentence_scores[s] for s in line] or [empty], axis=0) for line in lines
        ]
    actual, total = score_texts(*files)
    np.testing.assert_allclose(actual, expected)
    np.testing.assert_allclose(total, np.sum(expected, axis=0))


@pytest.mark.parametrize("chunk_size", [1, 2**20])
def test_bos_inside_sentence_error_has_line_number(monkeypatch, chunk_size):
    monkeypatch.setattr(inputs, "READ_BYTES", chunk_size)
    with pytest.raises(W2VError, match=r"^t1:3: has <s> inside a sentence"):
        score_texts("a\n", "<s> a\r\n\na   <s> a\n")


def test_model_without_unk_warns_and_scores_minus_100():
    Path("m").write_text(MODEL.replace("-2\t<unk>\n", "").replace("1=5", "1=4"))
    result = run_cli("perplexity", "m", "-", "--json", input=b"zzz")
    assert b"-100" in result.stderr
    assert json.loads(result.stdout)["log10_probability"] == -101.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "m:1: found no \\data\\"),
        ("\\data", "iARPA\n\n\\data", "m: is in IRSTLM's intermediate iARPA"),
        ("\\data", "\r\niARPA \r\n\\data", "m: is in IRSTLM's intermediate iARPA"),
        ("\\data", "qARPA 3 256 256 256\n\n\\data", "m: is in IRSTLM's quantized qARPA"),
        ("-0.75", "0.001", "m:11: expected a log probability"),
        ("2=2", "2=two", "m:3: expected 'ngram 2=COUNT'"),
        ("1=5", "1=" + "9" * 15, "needs"),
        ("2=2", "2=3", "m:17: expected 3 2-grams, found 2"),
        ("2=2", "2=1", "m:17: expected 1 2-grams, found 2"),
        ("-0.75", "nan", "m:11: expected a log probability"),
        ("-0.75", "0.75", "m:11: expected a log probability"),
        ("-0.75", "-0,75", "m:11: expected a log probability"),
        ("\\b a\n", "a\n", "m:15: expected 2 word(s)"),
        ("\\b a\n", "c a\n", "m:15: a word has no unigram entry"),
        ("\\b a\n", "a a a\n", "m:15: expected 2 word(s) and then at most a back-off"),
        ("\\3-grams:", "\\4-grams:", "m:17: expected '\\3-grams:'"),
        ("\\end\\\n", "", "m:20: expected '\\end\\', found the end of the file"),
        ("</s>", "c", "has no unigram </s>"),
    ],
)
def test_malformed_file_error_has_line_number(old, new, message):
    with pytest.raises(W2VError) as caught:
        score_with_model(MODEL.replace(old, new))
    assert message in str(caught.value)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, len(MODEL)),
    st.integers(0, 30),
    st.sampled_from([b"\n", b"\\", b"-", b"e99", b" ", b"x" * 2000, b"9" * 400])
    | st.binary(max_size=4),
)
def test_corrupt_model_raises_or_scores_finite_values(offset, removed_count, inserted):
    corrupted = MODEL.encode()[:offset] + inserted + MODEL.encode()[offset + removed_count :]
    with suppress(W2VError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert all(map(math.isfinite, score_with_model(corrupted)))
