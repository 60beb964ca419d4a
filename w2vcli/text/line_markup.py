"""Strip the markup and URLs in lines of text, and decode their entities.

Tweets, logs and extracts have a stray `<`, or a `<script>` that nothing closes, after which an
HTML5 parser would drop everything. So only what is complete within its line counts as markup."""

import html
import re
from functools import cache, lru_cache
from html.entities import html5

from w2vcli._native.text import strip_urls

# The elements that may occur inside a word.
INLINE_TAGS = """a abbr b bdi bdo big cite code data del dfn em font i ins kbd mark nobr rb ruby s
    samp small span strike strong sub sup time tt u var wbr"""
# In `&lt;sigh&gt;` the word is content, so a bare escaped tag must be inline or among these.
_KNOWN_TAGS = """blockquote body br center chem dd div dl doc dt gallery h[1-6] head hr html
    includeonly li math noinclude nowiki ol onlyinclude p poem pre ref references script style table
    tbody td th thead title tr ul"""
# Attributes that need no value. Other bare words suggest prose, as in `a<b and c>d`.
_BOOLEAN_NAMES = """allowfullscreen amp async autofocus autoplay border checked compact
    contenteditable controls crossorigin defer disabled download hidden itemscope loop multiple
    muted nomodule noshade novalidate nowrap open readonly required reversed scoped selected"""
_INLINE_NAMES = set(f"{INLINE_TAGS} {INLINE_TAGS.upper()}".encode().split())
_ESCAPED = "\0"  # replaces a `<` that was an entity; inputs never contain NUL
_ENTITY = re.compile(rb"&(?:(?:amp|#38);(?=#?\w+;))*+(#\d{1,10}|#[xX][\da-fA-F]{1,8}|\w++(?!=));?")
_TERMINAL_CODE = re.compile(rb"\x1b(?:[\[(][ -?]*+[@-~]|\][^\0-\x1f]*+(?:\a|\x1b\\))")
_PLACEHOLDERS = [rb"%s_(?<![\w#@]%s_)\d{1,6}(?![\d_])" % (w, w) for w in (b"formula", b"codice")]


@cache
def _compile_patterns(opener: str) -> list[re.Pattern[bytes]]:
    """Return the pattern of a comment, script or style sheet, and that of any other markup."""
    known, boolean = ("|".join(s.split()) for s in (f"{_KNOWN_TAGS} {INLINE_TAGS}", _BOOLEAN_NAMES))
    space, word = r"[ \t\r\f]", r"""[^\s"'<\0>]*+"""
    has_markup = rf"""[\w:]*+[-=]|(?i:{boolean})\b|[^<\0>\n]*?={space}*["']"""
    attribute = rf"""[^\s"'<\0>=/]++(?:{space}*+={space}*+(?:"[^"\n]*+"++|'[^'\n]*+'|{word}))?+"""
    end = rf"(?:{space}++(?={has_markup})(?:{attribute}{space}*+)++)?+{space}*+/?>"
    is_tag = rf"(?=/|(?i:{known})>|[^<\0>\n ]*+(?: |(?<=/)>))" if opener == _ESCAPED else ""
    # An unclosed block matches up to its line's end, so that the time stays linear.
    block = rf"(?:!(?=--).*?(?:(-->)|$)|(?i:(script|style){end}.*?(?:({opener}/\2{space}*>)|$)))"
    declaration = r"(?i:!\[cdata\[|(?:doc id=|!\[|!doctype|\?xml|\?php)[^<\0>\n]*+>)"
    menu_item = rf"/(?:a|span)>(?={opener}\w)"  # separates adjacent links or spans
    tag = rf"(?:{menu_item}|{is_tag}/?([A-Za-z][\w:.-]*+){end}|{declaration})"
    return [re.compile(f"(?m){opener}{pattern}".encode()) for pattern in (block, tag)]


def _strip_tags(text: bytes, opener: str) -> bytes:
    if ord(opener) not in text:
        return text
    block, tag = _compile_patterns(opener)
    text = block.sub(lambda match: b"" if match[1] else b" " if match[3] else match[0], text)
    parts = tag.split(text)  # with each tag's name at the odd indices
    parts[1::2] = [b"" if name in _INLINE_NAMES else b" " for name in parts[1::2]]
    return b"".join(parts)


@lru_cache(2**12)
def _decode_entity(entity: bytes, name: bytes) -> bytes:
    full_name = name.decode() + ";" * entity.endswith(b";")
    if full_name not in html5 and not name.startswith(b"#"):
        return entity.replace(b"&amp;", b"&", 1)
    return re.sub("[\r\n]", " ", html.unescape(f"&{full_name}")).replace("<", _ESCAPED).encode()


def strip_escaped_markup(text: bytes) -> bytes:
    """Like `strip_markup`, for text whose tags are gone and whose `<` is written as NUL."""
    if b"&" in text:
        text = _ENTITY.sub(lambda match: _decode_entity(match[0], match[1]), text)
    text = _strip_tags(text, _ESCAPED).replace(b"\0", b"<")
    text = text.replace(b"]]>", b" ") if b"]" in text else text
    text = _TERMINAL_CODE.sub(b"", text) if b"\x1b" in text else text
    for pattern in _PLACEHOLDERS if b"_" in text else ():  # WikiExtractor's
        text = re.sub(pattern, b" ", text) if pattern[:7] in text else text
    return strip_urls(text)


def strip_markup(text: bytes) -> bytes:
    return strip_escaped_markup(_strip_tags(text, "<"))
