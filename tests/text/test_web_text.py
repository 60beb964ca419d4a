"""tokenize --web."""

# ruff: noqa: RUF001

import html
import tracemalloc
from html.entities import html5
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import run_cli, write_source

from w2vcli.files.inputs import find_sources
from w2vcli.text import tokenizing
from w2vcli.text.line_markup import strip_markup
from w2vcli.text.markup import strip_sources

ENGLAND = "🏴\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f"
CASES = [
    ("<p class='a>b' hidden>One</P><p>two<br/>three", "one two three"),
    ("<b>W</b>ord <a href=/x?a=1>dog</a>s <a>home</a><a>news</a>", "word dogs home news"),
    ('a<img\r alt="x y"\r>b\r\nc', "a b\nc"),
    ("a\r<b>\nc", "a\nc"),
    ("<td nowrap>a<input disabled>b<div v-cloak @click='f'>c", "a b c"),
    ("a <!-- b <p> -- c --> d <!--> e", "a d e"),
    ("<!--[if !IE]><!--> a <!--<![endif]--> b", "a b"),
    ("a <!DOCTYPE html><?xml version='1.0'?><x:y><![CDATA[a]]></x:y>", "a a"),
    ("a<SCRIPT async>if (b<c) d('<script>')</script >e<style>p{}</style>f", "a e f"),
    ("the <script> tag\nis <!-- open", "the tag\nis open"),
    ("a <script> b\nc\n</script> d <!-- e <!-- f --> g", "a b\nc\nd g"),
    ("a <!-- b\nc --> CO<sub>2</sub>", "a b\nc co2"),
    ('a <a href="cut\noff <a href="x">b</a>', "a a href cut\noff b"),
    ('<button (click)="go()" [x]="y">a</button><a href="x"">b</a>', "a b"),
    ("a < b and c > d", "a b and c d"),
    ("a<b and c>d, a<b or c=1 or d>e <3 <me@x.org>", "a b and c d a b or c 1 or d e 3 me x org"),
    ('<doc id="1" url="https://x.org/?curid=1" title=""Up" (film)">\nUp\n</doc>', "\nup\n"),
    ("&lt;doc id=&quot;1&quot; title=&quot;A&quot;&gt;\nA\n&lt;/doc&gt;", "\na\n"),
    ('a&lt;br&gt;b&amp;lt;ref name="c" /&amp;gt;d &lt;sigh&gt;', "a b d sigh"),
    ("a &lt;!-- b --&gt; c &lt;!-- d\ne --&gt; &lt;3", "a c d\ne 3"),
    ("is formula_12, codice_1 #formula_1 formula_one formula_2th", "is #formula_1 formula_one th"),
    ("\x1b[1;31mre\x1b[0m\x1b[Kd\x1b(B \x1b]8;;file:///x\x1b\\link\x1b]8;;\a", "red link"),
    ("caf&eacute; don&#146;t &#x41;&amp;amp;B it&amp;#39;s", "café don't a b it's"),
    ("a&#10;b&NewLine;c&#13;d&nbspe&nbsp f AT&T &bogus;", "a b c d nbspe f at t bogus"),
    ("a HTTPS://x.org/a_(b)?c=1&amp;d=2#e b www.x.org/y c t.co/Ab1 d", "a b c d"),
    ("[a](http://x.org)b seehttp://x.org<br>c s3://d/e mailto:f@g.org", "a b see c"),
    ("a http://x.org&nbsp;b http://x.org&lt;br&gt;c", "a b c"),
    ("http://x.org/Москва http://x.org/東京 http://t.cn/a1你好 http://t.co/a😀", "你好 😀"),
    ("a http://t.c… b https:… c htt… h… d…", "a b c d"),
    ("awww.so node.js/go and/or http: 1.5/2", "awww so node js go and or http 1.5 2"),
    ("RT @Bob_1: #Tag, (#2015ge) ＃東京 #one#two", "rt @bob_1 #tag #2015ge #東京 #one #two"),
    ("me@x.org C# #1 # a @ b", "me x org c 1 a b"),
    (
        "a😀😀b👩🏽\u200d🔧❤\ufe0f\u200d🔥\U0001fae9",
        "a 😀 😀 b 👩🏽\u200d🔧 ❤\ufe0f\u200d🔥 \U0001fae9",
    ),
    (f"🇫🇷🇩🇪🇬 {ENGLAND}{ENGLAND}", f"🇫🇷 🇩🇪 🇬 {ENGLAND} {ENGLAND}"),
    ("© ©\ufe0f → #\ufe0f\u20e3 1\ufe0f\u20e3 &#128512;", "©\ufe0f #\ufe0f\u20e3 1\ufe0f\u20e3 😀"),
]


def strip_chunks(chunks):
    return (text for _, text in strip_sources([(write_source("")[0], iter(chunks))], 1))


def tokenize_string(text, **options):
    return b"".join(tokenizing.tokenize_text(write_source(text), web=True, **options)).decode()


@pytest.mark.parametrize(("text", "tokens"), CASES)
def test_web_text_gives_the_expected_tokens(text, tokens):
    assert tokenize_string(text) == tokens + "\n"


def test_the_punctuation_around_a_url_stays():
    text = "(see http://x.org/a_(b)). a < b &amp; #c"
    assert tokenize_string(text, keep_punctuation=True) == "( see ) . a < b & #c\n"


def test_entities_match_html_unescape():
    numbers = [0, *range(32, 127), *range(128, 400), 0xD800, 0x1F600, 0x110000]
    names = [*html5, *(f"#{n};" for n in numbers), *(f"#X{n:x}" for n in numbers)]
    text = " ".join(f"&{name}" for name in names)
    assert b"".join(strip_chunks([text.encode()])).decode() == html.unescape(text).replace(
        "\n", " "
    )


ELEMENTS = st.recursive(
    st.sampled_from([" one ", "two\n", " a &lt; b ", "&eacute;", " <!-- <p> --> ", "<br/>"]),
    lambda inner: st.builds(
        lambda name, attributes, parts: f"<{name}{attributes}>{''.join(parts)}</{name}>",
        st.sampled_from(["p", "div", "TD"]),
        st.sampled_from(["", " id=a", ' title="a > b"\n x', " a='\"' b = '<p>'"]),
        st.lists(inner | st.just("<script>a<b; '</p>'</script>"), max_size=4),
    ),
)


@given(ELEMENTS)
def test_a_valid_page_has_the_words_that_an_html_parser_finds(page):
    expected, parser = [], HTMLParser()
    parser.handle_data = lambda data: parser.cdata_elem or expected.append(data)
    parser.handle_starttag = parser.handle_endtag = lambda *_: expected.append(" ")
    parser.feed(page)
    parser.close()
    assert (
        strip_markup(page.replace("\n", " ").encode()).decode().split() == "".join(expected).split()
    )


FRAGMENTS = [
    *"<>\"'=/&;#@.:_-1 \r\n\x1b[m🇫😀語…\u200d\ufe0f",
    *["<a b=", "<!--", "-->", "<script>", "</script>", "&lt;", "&gt;", "amp;", "http://", "www"],
    *[".com/", "formula_1", "<doc id=", "<b>", "🇫" * 131, ENGLAND],
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(st.randoms(use_true_random=True), st.booleans())
def test_lines_are_kept_and_tokens_do_not_depend_on_chunks(monkeypatch, random, keep_punctuation):
    fragments = random.sample(FRAGMENTS, random.randint(2, len(FRAGMENTS)))
    text = "a\n" + "".join(random.choices([*fragments, "a"], k=400)) + "\n"
    expected = tokenize_string(text, keep_punctuation=keep_punctuation, segment=False)
    assert expected.count("\n") == text.count("\n")
    assert all(line == " ".join(line.split()) for line in expected.splitlines())
    with monkeypatch.context() as patch:
        patch.setattr(tokenizing, "_CHUNK_BYTES", random.randint(1, 9))
        assert (
            tokenize_string(text, keep_punctuation=keep_punctuation, segment=False, threads=2)
            == expected
        )


@pytest.mark.parametrize(
    "unit", ["<", "<!--", '"<script>', '<a b="', '<a b=\'" c="', "&lt;style&gt;", "&amp;", "a.b/"]
)
def test_unclosed_markup_loses_no_text(unit):
    """A pattern that rescans to the end for each opener would take hours on this input."""
    text = (unit * (2**21 // len(unit)) + " end").encode()
    chunks = (text[i : i + 1000] for i in range(0, len(text), 1000))
    assert b"".join(strip_chunks(chunks)).endswith(b" end")


def test_memory_is_bounded_after_a_comment_that_is_never_closed():
    tracemalloc.start()
    try:
        chunks = (b"word " * 2**13 if i else b"<!--" for i in range(2**11))
        size = sum(map(len, strip_chunks(chunks)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size == 4 + 5 * 2**13 * (2**11 - 1)
    assert peak < size / 2


def test_markup_does_not_span_files():
    Path("1").write_text("a <!-- b")
    Path("2").write_text("c --> d")
    assert b"".join(tokenizing.tokenize_text(find_sources(["1", "2"]), web=True)) == b"a b\nc d\n"


def test_the_web_flag():
    result = run_cli("tokenize", "-", "--web", input=b"<p>Caf\xe9 &amp; #Tea http://x.org/")
    assert result.stdout == b"caf\xe9 #tea\n"


def test_a_field_of_json_lines():
    Path("tweets.jsonl").write_text('{"id": 1, "text": "A &amp;\\n#B http://t.co/x"}\n' * 2)
    assert run_cli("tokenize", "tweets.jsonl", "--field", "text", "--web").stdout == b"a #b\n" * 2
