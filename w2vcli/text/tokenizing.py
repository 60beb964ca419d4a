"""Convert raw prose to training text."""

import codecs
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from itertools import groupby
from operator import itemgetter

from w2vcli._native.text import split_prose
from w2vcli.corpus.unsegmented import SAMPLE_BYTES, SpacingCheck
from w2vcli.corpus.word_warnings import WordWarnings
from w2vcli.errors import W2VError
from w2vcli.files.inputs import Source
from w2vcli.files.text_chunks import join_token_chunks, read_sources
from w2vcli.progress import SILENT, Progress
from w2vcli.system.threads import map_in_order
from w2vcli.text.segmenting import UNSPACED_LETTER, Segmenter
lazy from w2vcli.text.markup import strip_sources

# Must match w2v_kind in csrc/text/tokenize.h.
Kind = IntEnum(
    "Kind",
    "LETTER DIGIT SPACE NEW_LINE MARK INVISIBLE APOSTROPHE DECIMAL MIDDLE_DOT GERESH GERSHAYIM "
    "SYMBOL SIGIL EMOJI MAYBE_EMOJI FLAG_LETTER FLAG_TAG UNSPACED",
)

# Small, because one non-ASCII character puts an entire chunk on Python's slower string paths.
_CHUNK_BYTES = 2**16
# Characters of context on each side of a chunk, so that a chunk boundary may be inside a token.
_CONTEXT = 128

_BY_CHARACTER = {
    character: kind
    for kind, characters in {
        Kind.NEW_LINE: "\n",
        Kind.SPACE: "\N{ZERO WIDTH SPACE}",
        # In many scripts the joiners are part of a word's spelling.
        Kind.MARK: "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}\N{ARMENIAN ABBREVIATION MARK}",
        # Armenian writes its emphasis, exclamation and question marks over a vowel of the word.
        Kind.INVISIBLE: "\u055b\u055c\u055e",
        Kind.APOSTROPHE: "'\u2018\u2019\N{ARMENIAN APOSTROPHE}",
        Kind.DECIMAL: ".,\N{ARABIC DECIMAL SEPARATOR}\N{ARABIC THOUSANDS SEPARATOR}",
        Kind.MIDDLE_DOT: "\N{MIDDLE DOT}\N{HYPHENATION POINT}",
        Kind.GERESH: "\N{HEBREW PUNCTUATION GERESH}",
        Kind.GERSHAYIM: '\N{HEBREW PUNCTUATION GERSHAYIM}"\u201c\u201d',
        Kind.LETTER: "_",  # it joins phrases
    }.items()
    for character in characters
} | dict.fromkeys(map(chr, range(0x1F3FB, 0x1F400)), Kind.MARK)  # the skin tones of emoji
_BY_CATEGORY = {"Cc": Kind.SPACE, "Cf": Kind.INVISIBLE, "Nd": Kind.DIGIT}
_BY_CLASS = {"Z": Kind.SPACE, "M": Kind.MARK, "P": Kind.SYMBOL, "S": Kind.SYMBOL}

_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
# Python has no table of emoji, so these are their blocks, including unassigned code points. The
# first matching pattern gives the kind.
_WEB_KINDS = {
    "[#@\uff03\uff20]": Kind.SIGIL,
    f"[{_FLAG_LETTERS}]": Kind.FLAG_LETTER,
    "[\U000e0020-\U000e007f]": Kind.FLAG_TAG,
    "[\u231a\u231b\u2328\u23cf\u23e9-\u23fa\u25fd\u25fe\u2600-\u2767\u2795-\u27bf\u2b05-\u2b07"
    "\u2b1b\u2b1c\u2b50\u2b55\U0001f000-\U0001f0ff\U0001f170-\U0001f3fa\U0001f400-\U0001faff]": (
        Kind.EMOJI
    ),
    "[*©®\u203c\u2049\u2122\u2194-\u21aa\u24c2\u25aa-\u25fc\u2934\u2935\u3030\u303d\u3297\u3299]": (
        Kind.MAYBE_EMOJI
    ),
}


def _get_default_kind(character: str) -> int:
    category = unicodedata.category(character)
    kind = _BY_CHARACTER.get(character) or _BY_CATEGORY.get(category)
    return kind or _BY_CLASS.get(category[0], Kind.LETTER)


def _classify_character(character: str, web: bool, segment: bool) -> int:
    kind = _get_default_kind(character)
    if segment and kind == Kind.LETTER and re.match(UNSPACED_LETTER, character):
        return Kind.UNSPACED
    patterns = _WEB_KINDS if web else {}
    return next((patterns[pattern] for pattern in patterns if re.match(pattern, character)), kind)


def _is_base(character: str) -> bool:
    """Return whether normalization never combines `character` with the preceding one."""
    is_trailing_jamo = "\u1160" <= character <= "\u11ff"  # a Hangul vowel or final consonant
    return not is_trailing_jamo and _get_default_kind(character) not in (Kind.MARK, Kind.INVISIBLE)


def _get_left_context(text: str) -> str:
    """Return the suffix that affects later tokens. It includes the base of a long run of marks."""
    if any(map(_is_base, text[-_CONTEXT // 2 :])):
        prefix = text[:-_CONTEXT] if text[-_CONTEXT - 1 : -_CONTEXT] in _FLAG_LETTERS else ""
        splits_flag = (len(prefix) - len(prefix.rstrip(_FLAG_LETTERS))) % 2
        return text[-_CONTEXT - splits_flag :]
    marks = "".join(character for character in set(text) if not _is_base(character))
    stem = text.rstrip(marks)
    return stem[-_CONTEXT:] + text[len(stem) :][-_CONTEXT:]


def _add_context(texts: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Yield (before, chunk, after). A chunk starts at a base, if one is within _CONTEXT."""
    before = pending = ""
    for text in texts:
        pending += text
        limit = len(pending) - _CONTEXT
        if limit > max(_CONTEXT, _CHUNK_BYTES // 4):
            bases = (i for i in range(limit, limit - _CONTEXT, -1) if _is_base(pending[i]))
            stop = next(bases, limit)
            chunk, pending = pending[:stop], pending[stop:]
            yield before, chunk, pending
            before = _get_left_context(before + chunk)
    yield before, pending, ""


def _split_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    return (c[i : i + _CHUNK_BYTES] for c in chunks for i in range(0, len(c), _CHUNK_BYTES))


def _reject_unsegmented(spacing: SpacingCheck) -> None:
    if spacing.is_unsegmented:
        raise W2VError(
            f"{spacing.location}: much of the text has no spaces between its words; give "
            "--segment to split it into words, or --no-segment to leave it unchanged"
        )


def _decode_sources(
    sources: Sequence[Source], web: bool, needs_spaces: bool, threads: int, progress: Progress
) -> Iterator[str]:
    word_warnings, spacing = WordWarnings(), SpacingCheck()
    texts = read_sources(sources, progress)
    chunks = ((source, chunk) for source, source_chunks in texts for chunk in source_chunks)
    for source, group in groupby(strip_sources(texts, threads) if web else chunks, itemgetter(0)):
        decoder = codecs.getincrementaldecoder("utf-8")()
        for data in _split_chunks(map(itemgetter(1), group)):
            if needs_spaces:
                spacing.add_text(source.name, data)
            if spacing.total_bytes >= SAMPLE_BYTES:
                _reject_unsegmented(spacing)
            try:
                yield decoder.decode(data)
            except UnicodeDecodeError as error:
                word_warnings.warn_not_utf8(source, error)
                decoder.errors = "surrogateescape"
                yield decoder.decode(data)
    _reject_unsegmented(spacing)


def _lowercase_chunk(before: str, chunk: str, after: str) -> list[str]:
    """Lowercase all three together, because a sigma's form depends on the adjacent letters."""
    text = f"{before}{chunk}{after}".lower()
    start, stop = len(before.lower()), len(text) - len(after.lower())
    parts = text[:start], text[start:stop], text[stop:]
    # str.lower maps U+0130 to "i" and U+0307. Searching for one character first is faster.
    return [part.replace("i\u0307", "i") if "\u0307" in part else part for part in parts]


def _normalize_text(text: str) -> str:
    """Apply NFC, after expanding the legacy Catalan characters for an l with a middle dot."""
    return unicodedata.normalize("NFC", text.replace("\u0140", "l·").replace("\u013f", "L·"))


def tokenize_text(
    text: Sequence[Source],
    *,
    keep_case: bool = False,
    keep_punctuation: bool = False,
    web: bool = False,
    segment: bool | None = None,
    threads: int = 1,
    progress: Progress = SILENT,
) -> Iterator[bytes]:
    """Yield chunks with one line of tokens for each line of `text`. If `segment` is None,
    unsegmented text raises `W2VError`."""
    segmenter = Segmenter() if segment else None
    kinds = bytearray(sys.maxunicode + 1)
    get_kind = partial(_classify_character, web=web, segment=bool(segment))

    def tokenize_chunk(parts: tuple[str, str, str]) -> bytes:
        before, chunk, after = map(
            _normalize_text, parts if keep_case else _lowercase_chunk(*parts)
        )
        start, stop = len(before), len(before) + len(chunk)
        return split_prose(
            f"{before}{chunk}{after}", start, stop, kinds, get_kind, keep_punctuation
        )

    chunks = _add_context(_decode_sources(text, web, segment is None, threads, progress))
    tokens = join_token_chunks(map_in_order(tokenize_chunk, chunks, threads))
    return segmenter.segment_chunks(tokens) if segmenter else tokens
