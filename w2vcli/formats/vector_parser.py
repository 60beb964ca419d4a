"""Parse a vector file in word2vec's, GloVe's, NumPy's or the projector's layout."""

import os
from collections.abc import Iterator
from itertools import chain

import numpy as np

from w2vcli._native.vector_rows import read_rows
from w2vcli._native.words import MAX_WORD_BYTES
from w2vcli.data.rows import require_finite
from w2vcli.data.vector_set import Matrix, VectorSet
from w2vcli.errors import W2VError, format_word, warn
from w2vcli.files.inputs import Source, decode_chunks, find_file, iter_complete_lines, read_text
from w2vcli.formats import npy
from w2vcli.formats import vector_layouts as layouts
from w2vcli.formats.vector_writer import Layout, get_words_path, infer_layout
from w2vcli.settings import MAX_SIZE
from w2vcli.system.resources import require_memory
from w2vcli.system.threads import map_in_order, split_row_ranges

_MAX_LINE_BYTES = 100 * MAX_SIZE
HEAD_BYTES = 2**19  # enough for several rows of MAX_SIZE values
_MIN_CHECKED_BYTES = 2**26  # smaller allocations skip the check of available memory
_ROW_ERRORS = (  # indexed by the error code of `read_rows`
    "",
    "the row has fewer than {dim} values",
    "expected a word without spaces and {dim} 32-bit values",
    "a value is not a finite number",
)


class _RowBuffer:
    """The matrix grows as rows arrive, so a corrupt header cannot cause a huge allocation."""

    def __init__(
        self,
        source: Source,
        dim: int,
        expected_rows: int | None,
        limit: int,
        mapped: Matrix | None = None,
    ) -> None:
        """`mapped` is a memory-mapped matrix of all rows, whose words are set later."""
        if not 0 < dim <= MAX_SIZE:
            raise W2VError(
                f"{source.name}:1: vectors have 1 to {MAX_SIZE:,} values after the word, not "
                f"{dim:,}; use a word2vec, GloVe or .vec file"
            )
        self.name, self.dim, self.limit = source.name, dim, limit
        self.expected_rows = expected_rows
        self.words: list[bytes] = []
        self._matrix = np.empty((0, dim), np.float32)
        if mapped is not None:
            self._matrix = mapped[:limit]
        elif expected_rows and 2 * expected_rows * dim <= (source.size or 0):  # fits in the file
            self._check_memory(capacity := min(expected_rows, limit))
            self._matrix = np.empty((capacity, dim), np.float32)

    def _check_memory(self, row_count: int) -> None:
        if (required_bytes := 4 * row_count * self.dim) > _MIN_CHECKED_BYTES:
            require_memory(required_bytes, f"{self.name}: its matrix", "use `w2v convert --limit`")

    def allocate_buffer(self, data: bytes, binary: bool) -> Matrix:
        """Return an uninitialized matrix for the maximum number of rows in `data`."""
        min_row_bytes = self.dim * (4 if binary else 2)
        return np.empty((len(data) // min_row_bytes + 1, self.dim), np.float32)

    def add_rows(self, words: list[bytes], matrix: Matrix) -> bool:
        """Append the rows, and return whether the row count is still below `limit`."""
        start, words = len(self.words), words[: self.limit - len(self.words)]
        self.words += words
        if len(self.words) > len(self._matrix):
            self._check_memory(growth := max(len(words), start // 4))
            self._matrix.resize((start + growth, self.dim), refcheck=False)
        self._matrix[start : len(self.words)] = matrix[: len(words)]
        return len(self.words) < self.limit

    def make_error(
        self, location: str, problem: str, hint: str = "the file is truncated or corrupt"
    ) -> W2VError:
        if self.expected_rows:
            problem += f" (expected {self.expected_rows:,} rows, found {len(self.words):,})"
        return W2VError(f"{self.name}{location}: {problem}; {hint}")

    def check_row_count(self) -> None:
        if self.expected_rows and len(self.words) not in (self.expected_rows, self.limit):
            raise self.make_error("", "the row count does not match the header")

    def build_vectors(self) -> VectorSet:
        self.check_row_count()
        if not any(self.words):
            raise W2VError(f"{self.name}: has no vectors with words; check the file")
        if len(self._matrix) > len(self.words):
            self._matrix.resize((len(self.words), self.dim), refcheck=False)
        vectors = VectorSet(self.words, self._matrix)
        index = vectors.row_index
        is_valid = len(index) == len(self.words) and index.max_word_bytes <= MAX_WORD_BYTES
        return vectors if is_valid and b"" not in index else self._drop_invalid_rows()

    def _drop_invalid_rows(self) -> VectorSet:
        self.words = [word if len(word) <= MAX_WORD_BYTES else b"" for word in self.words]
        first_rows: dict[bytes, int] = {}
        duplicates = [w for i, w in enumerate(self.words) if first_rows.setdefault(w, i) != i and w]
        if (empty_row := first_rows.pop(b"", None)) is not None:
            warn(
                f"{self.name}: {self.words.count(b''):,} row(s), such as row {empty_row + 1:,}, "
                f"have a blank word or one over {MAX_WORD_BYTES:,} bytes; they are skipped"
            )
        if duplicates:
            warn(
                f"{self.name}: {len(duplicates):,} row(s) repeat a word, such as "
                f"{format_word(duplicates[0])}; the first of each is used"
            )
        kept = np.array(list(first_rows.values()))
        for start, stop in split_row_ranges(len(kept), 4 * self.dim):
            self._matrix[start:stop] = self._matrix[kept[start:stop]]
        return VectorSet(list(first_rows), self._matrix[: len(kept)])


def convert_to_utf8(source: Source, words: list[bytes], encoding: str) -> list[bytes]:
    def recode_word(word: bytes) -> bytes:
        try:
            if b"\n" not in (text := word.decode(encoding).encode()):
                return text
        except UnicodeError:
            pass
        raise W2VError(
            f"{source.name}: the word {format_word(word)} is not in {encoding}; check --encoding"
        )

    return list(map(recode_word, words))


def _read_binary(rows: _RowBuffer, head: bytes, chunks: Iterator[bytes]) -> None:
    buffer, has_newlines = b"", layouts.has_newlines(head, rows.dim)
    matrix = rows.allocate_buffer(head, binary=True)
    for chunk in chain([head], chunks, [b"\n"]):  # a row is parsed only once a byte follows it
        buffer += chunk
        if len(buffer) > matrix.nbytes:
            matrix = rows.allocate_buffer(buffer, binary=True)
        words, _, offset, error_code = read_rows(buffer, matrix, True, has_newlines)
        buffer = buffer[offset:]
        if not rows.add_rows(words, matrix):
            return
        if len(rows.words) == rows.expected_rows and not buffer.strip():
            buffer, error_code = b"", 0
        if error_code:
            problem = _ROW_ERRORS[error_code].format(dim=rows.dim)
            raise rows.make_error(f": row {len(rows.words) + 1:,}", problem)
    if buffer.strip():
        raise rows.make_error("", "the last row is incomplete")
    rows.check_row_count()


def _find_sidecar(source: Source, layout: Layout) -> str | None:
    path = get_words_path(source.path, layout)
    return path if path and os.path.isfile(path) else None


def _read_sidecar_words(rows: _RowBuffer, path: str, source: Source, layout: Layout) -> None:
    """Set `rows.words` from the sidecar file at `path`."""
    text = b"".join(
        iter_complete_lines(path, read_text(find_file(path, source.encoding)), _MAX_LINE_BYTES)
    )
    words = text.split(b"\n")
    words.pop()
    if layout == "projector" and words and b"\t" in words[0]:  # several columns imply a header
        words = [line.partition(b"\t")[0] for line in words[1:]]
    row_count = rows.expected_rows or len(rows.words)
    while len(words) > row_count and not words[-1].strip():
        words.pop()
    is_limited = not rows.expected_rows and row_count >= rows.limit
    if len(words) < row_count or (len(words) > row_count and not is_limited):
        raise W2VError(
            f"{path}: has {len(words):,} words for the {row_count:,} rows of {source.name}; "
            "save both files again"
        )
    del words[rows.limit :]
    rows.words = words


def _make_missing_words_error(source: Source, description: str, layout: Layout) -> W2VError:
    sidecar_path = get_words_path(source.path if source.size is not None else "NAME", layout)
    return W2VError(f"{source.name}: is {description} with no words; list them in {sidecar_path}")


def _read_npy_rows(rows: _RowBuffer, chunks: Iterator[bytes], dtype: np.dtype) -> None:
    buffer = b""
    for chunk in chunks:
        buffer += chunk
        row_count = len(buffer) // (rows.dim * dtype.itemsize)
        values = np.frombuffer(buffer, dtype, row_count * rows.dim)
        buffer = buffer[values.nbytes :]
        with np.errstate(over="ignore", invalid="ignore"):  # the caller checks finiteness
            if not rows.add_rows([b""] * row_count, values.reshape(row_count, rows.dim)):
                break
    rows.check_row_count()


def _read_npy(
    source: Source, head: bytes, chunks: Iterator[bytes], limit: int, threads: int
) -> VectorSet:
    if not (sidecar_path := _find_sidecar(source, "npy")):
        raise _make_missing_words_error(source, "a NumPy array", "npy")
    header = npy.parse_header(source.name, head)
    mapped = npy.map_matrix(source, head, header)
    rows = _RowBuffer(source, header.dim, header.row_count, limit, mapped)
    if mapped is None:
        _read_npy_rows(rows, chain([head[header.offset :]], chunks), header.dtype)
    _read_sidecar_words(rows, sidecar_path, source, "npy")
    vectors = rows.build_vectors()
    require_finite(source.name, vectors, threads)
    return vectors


def _read_lines(rows: _RowBuffer, blocks: Iterator[bytes], line_count: int, threads: int) -> None:
    """`line_count` is the number of lines before `blocks`, for error locations."""

    def parse_block(block: bytes) -> tuple[bytes, Matrix, tuple[list[bytes], int, int, int]]:
        matrix = rows.allocate_buffer(block, binary=False)
        return block, matrix, read_rows(block, matrix, binary=False)

    def make_long_row_error(line_number: int, word: bytes) -> W2VError:
        return W2VError(
            f"{rows.name}:{line_number}: the row has more than {rows.dim} values, unlike "
            f"{'the header' if rows.expected_rows else 'others'}; fix the file, or if "
            f"{format_word(word)} is one word, join its parts with _"
        )

    numbered: list[tuple[int, bytes]] = []  # (line number, word) for words that end in a number
    results = map_in_order(parse_block, filter(None, blocks), threads)
    for block, matrix, (words, parsed_lines, offset, error_code) in results:
        words = words[: rows.limit - len(rows.words)]
        for index, word, line in layouts.iter_words_with_numbers(words, block):
            if layouts.has_vector_value(word, line, matrix[: len(words)]):
                raise make_long_row_error(line_count + index + 1, word)
            if layouts.VALUE.fullmatch(word.split()[-1]):
                numbered.append((line_count + index + 1, word))
        line_count += parsed_lines
        if not rows.add_rows(words, matrix):
            break
        if error_code:
            line = block[offset : block.index(b"\n", offset)]
            layouts.reject_commas(f"{rows.name}:{line_count + 1}", line)
            problem = _ROW_ERRORS[error_code].format(dim=rows.dim)
            if value := layouts.find_invalid_value(line, rows.dim):
                problem += f": {format_word(value)}"
            hint = "fix the line, unless the file is truncated"
            raise rows.make_error(f":{line_count + 1}", problem, hint)
    row_count = len(rows.words)
    # A few words may end in a number. More indicate an extra column.
    max_numbered = min((row_count - (not rows.expected_rows)) // 2, max(5, row_count // 10))
    if numbered and len(numbered) > max_numbered:
        raise make_long_row_error(*numbered[0])


def _prepend_dummy_words(block: bytes) -> bytes:
    return b"\n".join(b"_ " + line if line.strip() else line for line in block.split(b"\n"))


def _read_text(source: Source, chunks: Iterator[bytes], limit: int, threads: int) -> VectorSet:
    blocks, line_count, head = iter_complete_lines(source.name, chunks, _MAX_LINE_BYTES), 0, b""
    for block in blocks:
        if not head:
            blank_bytes = block.rfind(b"\n", 0, len(block) - len(block.lstrip())) + 1
            line_count, block = line_count + block.count(b"\n", 0, blank_bytes), block[blank_bytes:]
        if len(head := head + block) >= HEAD_BYTES:
            break
    if not head:
        raise W2VError(f"{source.name}: is empty; check the file")
    detected = layouts.detect_text_layout(source.name, head)
    is_projector = detected.is_numeric_tsv and infer_layout(source.path) == "projector"
    sidecar_path = _find_sidecar(source, "projector") if is_projector else None
    if detected.lacks_words and not sidecar_path:
        raise _make_missing_words_error(source, "a table of numbers", "projector")
    blocks = chain([head[detected.offset :]], blocks)
    if sidecar_path:
        blocks = map(_prepend_dummy_words, blocks)
    rows = _RowBuffer(source, detected.dim + bool(sidecar_path), detected.expected_rows, limit)
    _read_lines(rows, blocks, line_count + bool(detected.offset), threads)
    if sidecar_path:
        _read_sidecar_words(rows, sidecar_path, source, "projector")
    return rows.build_vectors()


def parse_vector_file(
    source: Source, head: bytes, chunks: Iterator[bytes], limit: int, threads: int
) -> VectorSet:
    """`head` is the file's first HEAD_BYTES or more, and `chunks` yields the rest."""
    if head.startswith(npy.MAGIC):
        return _read_npy(source, head, chunks, limit, threads)
    header = layouts.HEADER.match(head)
    if not header or not layouts.is_binary(head[header.end() :], int(header[2])):
        layouts.reject_other_formats(source, head)
        return _read_text(source, decode_chunks(source, chain([head], chunks)), limit, threads)
    rows, head = _RowBuffer(source, int(header[2]), int(header[1]), limit), head[header.end() :]
    try:
        _read_binary(rows, head, chunks)
    except W2VError:
        layouts.reject_other_widths(source.name, head, int(header[1]), rows.dim)
        raise
    if source.encoding:
        rows.words = convert_to_utf8(source, rows.words, source.encoding)
    return rows.build_vectors()
