"""ARPA language models: the headers written around the n-grams, and a reader."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from w2vcli._native.arpa import NgramTable, parse_arpa_lines
from w2vcli._native.words import MAX_WORD_BYTES, WordTable
from w2vcli.errors import W2VError, format_word, warn
from w2vcli.files.inputs import Source, iter_complete_lines
from w2vcli.files.text_chunks import read_corpus
from w2vcli.progress import Progress
from w2vcli.settings import MAX_ORDER
from w2vcli.system.resources import require_memory
from w2vcli.system.threads import map_in_order

BOS_TOKEN, UNK_TOKEN = b"<s>", b"<unk>"
FOOTER = b"\n\\end\\\n"

_MAX_LINE_BYTES = 2 * MAX_ORDER * MAX_WORD_BYTES
_ENTRY_BYTES = 22
_COUNT_LINE = re.compile(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
# IRSTLM's formats have ARPA's syntax after their first line, but their values are incompatible.
_IRSTLM_MAGIC = re.compile(rb"^[ \t]*([iq])ARPA[ \t\d]*$", re.MULTILINE)
_IRSTLM_ERRORS = {
    b"i": "intermediate iARPA format, not ARPA; convert it with compile-lm --text=yes",
    b"q": "quantized qARPA format, not ARPA; use the input of quantize-lm",
}
_LINE_ERRORS = (  # indexed by the error code of `parse_arpa_lines`
    "",
    "expected a log probability of 0 or less",
    "expected {order} word(s) after the probability",
    f"a word has more than {MAX_WORD_BYTES:,} bytes",
    "a word has no unigram entry",
    "expected {order} word(s) and then at most a back-off",
)


def format_header(counts: Sequence[int]) -> bytes:
    return b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(counts, 1))


def format_section_header(order: int) -> bytes:
    return b"\n\\%d-grams:\n" % order


def format_bos_entry(backoff: float | None, *, like_kenlm: bool) -> bytes:
    """`<s>` is never predicted. KenLM gives it a log probability of 0, and other tools -99."""
    line = b"%d\t%s" % (0 if like_kenlm else -99, BOS_TOKEN)
    if backoff is not None:
        line += b"\t%.7f" % (math.log10(backoff) if backoff else -99)
    return line + b"\n"


@dataclass(frozen=True)
class LanguageModel:
    words: WordTable
    table: NgramTable
    order: int
    unk_id: int  # the index of <unk> in `words`
    bos_id: int  # the index of <s>


class _Reader:
    def __init__(self, source: Source) -> None:
        self._name = source.name
        self.line_count = 0  # of lines consumed without error

    def make_error(self, problem: str) -> W2VError:
        return W2VError(f"{self._name}:{self.line_count + 1}: {problem}; use a complete ARPA file")

    def read_header(self, chunks: Iterator[bytes]) -> tuple[list[int], bytes]:
        """Return the n-gram counts and the first section header. Leading text is ignored."""
        for chunk in chunks:
            if magic := _IRSTLM_MAGIC.search(chunk):
                raise W2VError(f"{self._name}: is in IRSTLM's {_IRSTLM_ERRORS[magic[1]]}")
            self.line_count += chunk.count(b"\n")
            if chunk.strip() == b"\\data\\":
                break
        else:
            self.line_count = 0
            raise self.make_error("found no \\data\\ line")
        counts: list[int] = []
        for chunk in chunks:
            if _is_section_header(chunk) and counts:
                return counts, chunk
            for line in chunk.splitlines():
                if line.strip():
                    match = _COUNT_LINE.fullmatch(line.strip())
                    if not match or int(match[1]) != len(counts) + 1:
                        expected = f"ngram {len(counts) + 1}=COUNT"
                        raise self.make_error(f"expected '{expected}', found {format_word(line)}")
                    if len(counts) == MAX_ORDER:
                        raise self.make_error(f"the order exceeds the limit of {MAX_ORDER}")
                    counts.append(int(match[2]))
                self.line_count += 1
        raise self.make_error("the file ends in its header")

    def expect_line(self, expected: bytes, actual: bytes) -> None:
        if actual.strip() != expected.strip():
            formatted = format_word(actual.strip()) if actual else "the end of the file"
            raise self.make_error(f"expected {format_word(expected.strip())}, found {formatted}")
        self.line_count += 1


def _split_sections(data: Iterator[bytes]) -> Iterator[bytes]:
    """Yield chunks of complete lines. A line that starts with a backslash is a separate chunk."""
    for text in data:
        start, backslash = 0, text.find(b"\\")
        while backslash >= 0:
            line_offset = text.rfind(b"\n", 0, backslash) + 1
            line_stop = text.find(b"\n", backslash) + 1
            if not text[line_offset:backslash].strip():
                yield from filter(None, (text[start:line_offset], text[line_offset:line_stop]))
                start = line_stop
            backslash = text.find(b"\\", line_stop)
        if start < len(text):
            yield text[start:]


def _is_section_header(chunk: bytes) -> bool:
    return chunk[:80].lstrip(b" \t").startswith(b"\\")


def read_arpa(source: Source, threads: int, progress: Progress) -> LanguageModel:
    reader = _Reader(source)
    chunks = _split_sections(
        iter_complete_lines(source.name, read_corpus([source], progress), _MAX_LINE_BYTES)
    )
    counts, section_header = reader.read_header(chunks)
    require_memory(
        sum(counts) * _ENTRY_BYTES,
        f"{source.name}: a model of {sum(counts):,} n-grams",
        "prune it, or check its header",
    )
    words, table = WordTable(), NgramTable(len(counts), sum(counts) + 1)

    def iter_section() -> Iterator[bytes]:
        nonlocal section_header
        section_header = b""
        for chunk in chunks:
            if _is_section_header(chunk):
                section_header = chunk
                return
            yield chunk

    for order, expected in enumerate(counts, 1):
        if not expected and section_header.strip() != format_section_header(order).strip():
            continue  # some tools omit an empty section
        reader.expect_line(format_section_header(order), section_header)
        actual = 0
        for entries, line_count, error_code in map_in_order(
            partial(parse_arpa_lines, order=order, words=words),
            iter_section(),
            1 if order == 1 else threads,  # parsing unigrams assigns the word indices
        ):
            reader.line_count += line_count
            if error_code:
                raise reader.make_error(_LINE_ERRORS[error_code].format(order=order))
            actual += len(entries)
            if actual <= expected:
                table.insert(entries)
        if actual != expected:
            raise reader.make_error(f"expected {expected:,} {order}-grams, found {actual:,}")
    reader.expect_line(FOOTER, section_header)
    for _ in chunks:  # read to the end, to verify a compressed file's checksum
        pass
    return _build_model(source, words, table, len(counts))


def _build_model(source: Source, words: WordTable, table: NgramTable, order: int) -> LanguageModel:
    if not words.get_counts()[0]:
        raise W2VError(f"{source.name}: has no unigram </s> to score line ends; check the model")
    unk_id = words.find(UNK_TOKEN) or words.find(UNK_TOKEN.upper())
    if unk_id is None:
        warn(f"{source.name}: has no <unk>, so unknown words get a log probability of -100")
        table.insert(parse_arpa_lines(b"-100 %s\n" % UNK_TOKEN, 1, words)[0])
    unk_id = unk_id or words.insert(UNK_TOKEN)
    return LanguageModel(words, table, order, unk_id, words.insert(BOS_TOKEN))
