"""HTML documents under tokenize --web."""

from pathlib import Path

import pytest
from support import write_source

from w2vcli.errors import W2VWarning
from w2vcli.files.corpus_files import find_corpus
from w2vcli.text.tokenizing import tokenize_text


def tokenize_page(page, name="p.html", **options):
    tokens = tokenize_text(write_source(page, name), web=True, segment=False, **options)
    return "|".join(b"".join(tokens).decode().splitlines())


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>one</p><script>var s = '<div><script src=x>';\nhidden()</script><p>two", "one|two"),
        ('<div itemscope v-cloak>one</div> <button (click)="go()" [x]="y">two</button>', "one|two"),
        ('<meta content="the "hidden" layer, explained"><a href="x"">one</a>', "one"),
        ("<p>one</p><!-- hidden menu <!-- old item --><p>two</p>", "one|two"),
        ("<p>CO<sub>2</sub> and\n<b>H</b><sub>2</sub>O<br>ice", "co2 and h2o|ice"),
        ("<ruby>図書<rp>(</rp><rt>としょ</rt>館<rt>かん</rt></ruby>", "図書館"),
        ("<a>home</a><a>news</a><img alt=x>a<x-y>b</x-y>", "home news a b"),
        ("<title>T</title><svg><style>p{}</style></svg><iframe><p>x</iframe><template>y", "t"),
        ("<p>List&lt;String&gt; at http://x.org/a &amp;amp; #tag", "list string at #tag"),
        ("", ""),
    ],
)
def test_text_of_a_page(page, expected):
    assert tokenize_page(page) == expected


@pytest.mark.parametrize(
    ("declaration", "text", "encoding"),
    [
        ('<meta charset="iso-8859-1">', "café œuf", "cp1252"),
        ("<meta http-equiv=content-type content='text/html; charset=koi8-r'>", "мир", "koi8-r"),
        (f"<!--{'x' * 2000}--><meta charset=Shift_JIS>", "東京", "cp932"),
        ("<meta charset=iso-2022-jp>", "東京", "iso-2022-jp"),
        ('<?xml version="1.0" encoding="windows-1251"?>', "мир", "cp1251"),
        ('<meta charset="iso-8859-1">', "café", "utf-8"),
        ('<meta charset="iso-8859-1">', "café", "utf-16"),
    ],
    ids=lambda value: value[-20:],
)
def test_declared_encodings(declaration, text, encoding):
    assert tokenize_page(f"{declaration}<p>{text}".encode(encoding)) == text


def test_an_undeclared_encoding_is_reported():
    with pytest.warns(W2VWarning, match="Windows-1252"):
        assert tokenize_page(b"<p>caf\xe9") == "café"


def test_concatenated_pages_are_detected_and_keep_their_order_on_threads():
    page = "<!-- saved -->\n<!DOCTYPE html><meta charset={}><p>{} {}<script>\nx\n</script></html>\n"
    pairs = [("cp1252", "café"), ("koi8-r", "мир")] * 20
    pages = b"".join(page.format(e, word, i).encode(e) for i, (e, word) in enumerate(pairs))
    expected = "|".join(f"{word} {i}" for i, (_, word) in enumerate(pairs))
    assert tokenize_page(pages, "crawl", threads=3) == expected


def test_markup_stays_within_its_record():
    texts = ["<html><p>where</p><p>does <script> go", "sort a list", "escape </script> here"]
    Path("t.jsonl").write_text("".join(f'{{"text": "{text}"}}\n' for text in texts))
    tokens = b"".join(tokenize_text(find_corpus(["t.jsonl"], field="text"), web=True))
    assert tokens == b"where does go\nsort a list\nescape here\n"
