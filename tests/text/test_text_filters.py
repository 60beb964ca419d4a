"""tokenize and phrases."""

# ruff: noqa: RUF001

import subprocess
import sysconfig
import tracemalloc
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import generate_zipf_lines, get_error_message, run_cli, write_source

from w2vcli.files import inputs, text_chunks
from w2vcli.text import tokenizing


def tokenize_string(text, **options):
    return b"".join(tokenizing.tokenize_text(write_source(text), **options)).decode()


@pytest.mark.parametrize(
    ("text", "dropped", "split"),
    [
        ('"Don\u2019t," she said.', "don't she said", '" don\'t , " she said .'),
        ("Cafe\u0301\u00a0co\u00adop\u2014ΦΩΣ", "café coop φως", "café coop \u2014 φως"),
        (
            "$1,000.50 well-known 3. a_b",
            "1,000.50 well known 3 a_b",
            "$ 1,000.50 well - known 3 . a_b",
        ),
        ("हिन्दी भाषा। น้ำ\u200bที่", "हिन्दी भाषा น้ำ ที่", "हिन्दी भाषा । น้ำ ที่"),
        ("ok👩🏽\u200d🔧✅", "ok", "ok 👩🏽\u200d🔧 ✅"),
        (" a \r\n\r\n ! b\rc\u2028d", "a\n\nb c d", "a\n\n! b c d"),
        ("İstanbul I\u0307stanbul istanbul ılık", *["istanbul istanbul istanbul ılık"] * 2),
        ("COL·LECCIÓ co\u0140lecció", *["col·lecció col·lecció"] * 2),
        ("a · b· 约翰·史密斯 1·2", "a b 约翰 史密斯 1 2", "a · b · 约翰 · 史密斯 1 · 2"),
        ("צה״ל ג׳ירפה וכו׳ צַהַ״ל", *["צה״ל ג׳ירפה וכו׳ צַהַ״ל"] * 2),
        ("צה\"ל צה\u201dל ג'ורג'", *["צה\"ל צה\"ל ג'ורג'"] * 2),
        ('"שלום" \'שלום\' a"b', "שלום שלום a b", '" שלום " \' שלום \' a " b'),
        ("Ինչո\u055eւ կ\u055aուզեմ", *["ինչու կ'ուզեմ"] * 2),
        ("O\u2018zbek 说\u2018好", "o'zbek 说 好", "o'zbek 说 \u2018 好"),
        ("٣\u066b١٤", *["٣\u066b١٤"] * 2),
    ],
)
def test_punctuation_is_dropped_or_split(text, dropped, split):
    assert tokenize_string(text) == dropped + "\n"
    assert tokenize_string(text, keep_punctuation=True) == split + "\n"


def test_keep_case_keeps_the_dotted_capital():
    assert tokenize_string("İstanbul I\u0307zmir", keep_case=True) == "İstanbul İzmir\n"


def test_no_character_but_lf_and_cr_ends_a_line():
    others = [chr(code) for code in range(1, 0x3100) if chr(code) not in "\n\r"]
    lines = tokenize_string("".join(f"a{other}b\n" for other in others), keep_punctuation=True)
    assert lines.count("\n") == len(lines.splitlines()) == len(others)
    assert tokenize_string("a\u2028b\x85c\u2029d") == "a b c d\n"


PROSE = [
    *"aeIİΣl·語ि1.,'\"גה׳״\u0301\u0307\u0323\u200d\u00ad\u00a0 \r\n👩=\u0338\u1100\u1161\u11a8"
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(PROSE), min_size=1, max_size=15),
    st.randoms(use_true_random=True),
    st.booleans(),
)
def test_tokens_do_not_depend_on_chunks(monkeypatch, alphabet, random, keep_punctuation):
    text = "".join(random.choices([*alphabet, "a"], k=3000))
    options = {"keep_punctuation": keep_punctuation, "segment": False}
    expected = tokenize_string(text, **options)
    with monkeypatch.context() as patch:
        patch.setattr(tokenizing, "_CHUNK_BYTES", random.randint(1, 9))
        assert tokenize_string(text, **options, threads=2) == expected
    assert all(line == " ".join(line.split()) for line in expected.splitlines())


@pytest.mark.parametrize(
    ("unit", "token"),
    [("A", "a"), ("語。", "語 "), ("1.1", "1.1"), ("l·l", "l·l"), ("e\u0301", "é"), ("Σ", "σ"),
     ("\u0e48", "\u0e48"), ("\u00ad", "")],
)  # fmt: skip
def test_memory_is_bounded_on_text_with_no_ascii_space(monkeypatch, unit, token):
    monkeypatch.setattr(inputs, "READ_BYTES", 2**12)
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 2**12)
    monkeypatch.setattr(tokenizing, "_CHUNK_BYTES", 2**12)
    repeats = 2**19 // len(unit)
    sources = write_source(f"x{unit * repeats}x")
    with open("tokens", "wb") as file:
        tracemalloc.start()
        try:
            file.writelines(tokenizing.tokenize_text(sources, segment=False))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 2**21  # half of it is the table of kinds
    assert Path("tokens").read_bytes() == f"x{token * repeats}x\n".encode()


def test_long_text_without_ascii_spaces_loses_nothing():
    assert tokenize_string("語語。" * 500_000) == "語語 " * 499_999 + "語語\n"


def test_the_tokenize_command():
    result = run_cli(
        "tokenize", "-", "--keep-case", "--punctuation", "split", input=b"Caf\xe9, Sir"
    )
    assert result.stdout == b"Caf\xe9 , Sir\n"
    assert b"--encoding" in result.stderr


def compute_expected_phrases(text, min_count, threshold):
    lines = [line.split() for line in text.splitlines()]
    words = Counter(word for line in lines for word in line)
    pairs = Counter(pair for line in lines for pair in pairwise(line))
    total, result = np.float32(words.total()), []
    for line in lines:
        tokens, just_joined = line[:1], False
        for a, b in pairwise(line):
            score = (
                np.float32(pairs[a, b] - min_count) / np.float32(words[a]) / np.float32(words[b])
            )
            just_joined = not just_joined and score * total > threshold
            tokens.append(f"{tokens.pop()}_{b}" if just_joined else b)
        result.append(" ".join(tokens) + "\n")
    return "".join(result).encode()


@pytest.mark.parametrize("line_end", ["\n", " "])
def test_phrases_match_the_reference_and_a_saved_list_reproduces_them(line_end):
    text = generate_zipf_lines(300_000, type_count=300).replace("\n", line_end)
    write_source(text)
    script = Path(sysconfig.get_path("scripts"), "word2phrase")
    flags = "-train corpus.txt -output out -min-count 2 -threshold 1 -debug 0 --save-phrases list"
    subprocess.check_call([script, *flags.split()])
    assert Path("out").read_bytes() == compute_expected_phrases(text, 2, 1)
    assert Path("out").read_bytes().count(b"_") > 1000
    apply_args = ["phrases", "corpus.txt", "--read-phrases", "list"]
    assert run_cli(*apply_args).stdout == Path("out").read_bytes()
    assert run_cli(*apply_args, "--threshold", "1.7").stdout == compute_expected_phrases(
        text, 2, 1.7
    )


def test_a_list_applies_to_new_text():
    Path("list").write_bytes(b"\xef\xbb\xbfnew york\r\nyork\tcity\t250.5\t7\r\n")
    text = b"new york city\nnew\nyork city unseen"
    result = run_cli("phrases", "-", "--read-phrases", "list", input=text)
    assert result.stdout == b"new_york city\nnew\nyork_city unseen\n"
    Path("list").write_text("new york\nnew york city\n")
    assert "list:2: expected two words" in get_error_message(
        "phrases", "-", "--read-phrases", "list", input=text
    )
