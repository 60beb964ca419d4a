"""tokenize --segment, and the error without it."""

# ruff: noqa: RUF001

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import get_error_message, hide_modules, run_cli, write_source

from w2vcli.corpus.unsegmented import RawProseCheck
from w2vcli.errors import W2VError
from w2vcli.text import tokenizing

SEGMENTED = [
    "我们 今天 在 北京 学习 中文",
    "私 は 毎日 東京 で コーヒー を 飲む",
    "ฉัน ชอบ กิน ข้าว กับ เพื่อน ทุก วัน",
    "ຂ້ອຍ ມັກ ກິນເຂົ້າ ກັບ ໝູ່ ທຸກມື້",
    "ខ្ញុំ ទៅ ផ្សារ ជាមួយ ម្ដាយ",
    "ကျွန်တော် ကျောင်း ကို သွား သည်",
]


def tokenize_string(text, **options):
    tokens = tokenizing.tokenize_text(write_source(text), **options)
    return b"".join(tokens).decode(errors="surrogateescape")


@pytest.mark.parametrize("words", SEGMENTED, ids=["zh", "ja", "th", "lo", "km", "my"])
def test_each_script_is_segmented(words):
    assert tokenize_string(words.replace(" ", ""), segment=True) == words + "\n"


@pytest.mark.parametrize("words", SEGMENTED, ids=["zh", "ja", "th", "lo", "km", "my"])
def test_only_unsegmented_text_needs_a_flag(words):
    assert tokenize_string(f"{words}\n" * 1000) == f"{words}\n" * 1000
    assert tokenize_string(words.replace(" ", "\u200b")) == words + "\n"
    raw = words.replace(" ", "") + "\n"
    assert tokenize_string(raw, segment=False) == raw
    for line_count in (1, 5000):
        with pytest.raises(W2VError, match=r"corpus\.txt: .* --segment"):
            next(tokenizing.tokenize_text(write_source(raw * line_count)))


def test_a_few_long_names_are_accepted():
    line = "the national people's congress 中华人民共和国全国人民代表大会 meets each spring "
    line += "in the great hall of the people on the west side of the square\n"
    assert tokenize_string(line * 500) == line * 500
    assert tokenize_string("中华人民共和国") == "中华人民共和国\n"


def test_error_names_an_unsegmented_file_after_a_segmented_one():
    Path("english").write_text("some words\n" * 10_000)
    Path("chinese").write_text("我们今天在北京学习中文。\n" * 10_000)
    assert get_error_message("tokenize", "english", "chinese", "-o", "out").startswith(
        "w2v: chinese: "
    )
    assert not Path("out").exists()
    assert run_cli("tokenize", "chinese", "--no-segment").stdout.count(b"\n") == 10_000


def test_other_scripts_are_tokenized_as_without_the_flag():
    text = "Don't 1,000.5 new_york 한국어를 हिन्दी\n\n"
    assert tokenize_string(text, segment=True) == tokenize_string(text)
    assert (
        tokenize_string("用iPhone学习2008年说'好'", segment=True)
        == "用 iphone 学习 2008 年 说 好\n"
    )
    assert tokenize_string("北京，大学", segment=True, keep_punctuation=True) == "北京 ， 大学\n"


def test_with_web_text():
    text = "<p>我们学<b>习</b>#北京大学2020 @张三".encode() + b" \xff" + "中文".encode()
    result = run_cli("tokenize", "-", "--web", "--segment", input=text)
    assert result.stdout == "我们 学习 #北京大学2020 @张三 ".encode() + b"\xff " + "中文\n".encode()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.randoms(use_true_random=True), st.booleans())
def test_segmenting_only_adds_spaces_at_any_chunk_size(monkeypatch, random, web):
    fragments = [*" ".join(SEGMENTED).split(), *" \n#a1ー々\u0301\u200d😀" * 2]
    text = "".join(random.choices(random.sample(fragments, random.randint(1, 12)), k=1500))
    expected = tokenize_string(text, segment=True, web=web)
    assert all(line == " ".join(line.split()) for line in expected.splitlines())
    if not web:
        assert expected.replace(" ", "") == tokenize_string(text, segment=False).replace(" ", "")
    with monkeypatch.context() as patch:
        patch.setattr(tokenizing, "_CHUNK_BYTES", random.randint(1, 99))
        assert tokenize_string(text, segment=True, web=web, threads=2) == expected


def test_error_without_icu_gives_the_install_command():
    message = get_error_message(
        "tokenize", "-", "--segment", input=b"a", program=hide_modules("icu4py")
    )
    assert 'pip install ".[segment]"' in message


def test_raw_prose_is_rejected_but_long_titles_as_ids_are_accepted():
    def check_prose(text):
        prose = RawProseCheck()
        prose.add_text("corpus", text.encode() * 100)
        prose.finish()

    check_prose("中华人民共和国宪法 我们今天在北京学习中文\n")
    check_prose(f"{SEGMENTED[0]} 。\n")
    with pytest.raises(W2VError, match=r"corpus: .* tokenize --segment"):
        check_prose("我们今天在北京学习中文。\n")
