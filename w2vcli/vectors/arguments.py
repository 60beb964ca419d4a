"""Validate and convert arguments of the Python interface. Errors cite the parameter `name`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from numbers import Real
from reprlib import repr as short_repr
from typing import Any

import numpy as np

from w2vcli._native.words import MAX_WORD_BYTES
from w2vcli.data.row_index import RowIndex
from w2vcli.data.rows import require_finite
from w2vcli.data.vector_set import Matrix, VectorSet
from w2vcli.errors import SettingError, format_word
from w2vcli.files.token_lists import convert_to_token_list
from w2vcli.settings import MAX_SIZE
from w2vcli.vectors.embedding import LINE_END, Tokens
from w2vcli.vectors.querying import Term
from w2vcli.vectors.search import Rows

_TOKEN_BATCH_SIZE = 2**20  # large, to amortize encoding each distinct word
_END_OF_LIST = object()
_INVALID_WORD = re.compile(rb"[\0\n]|\A[ \t]*\Z")


def parse_path(name: str, path: object) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise SettingError(f"{name}={short_repr(path)} is not a path; pass a str or a Path")
    return os.fsdecode(path)


def parse_optional_path(name: str, path: object) -> str | None:
    return None if path is None else parse_path(name, path)


def parse_optional_str(name: str, text: object) -> str | None:
    if text is not None and not isinstance(text, str):
        raise SettingError(f"{name}={short_repr(text)} is not a string; pass a str or None")
    return text


def encode_word(name: str, word: object) -> bytes:
    """The inverse of `decode_word`: surrogate escapes become the original non-UTF-8 bytes."""
    if not isinstance(word, str):
        raise SettingError(f"{name}: {short_repr(word)} is not a string; pass each word as a str")
    try:
        return word.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise SettingError(
            f"{name}: {short_repr(word)} has an unpaired surrogate; remove that character"
        ) from None


def _iter_items(name: str, items: object, expected: str) -> Iterator[Any]:
    """Reject a string or a DataFrame, which would iterate over characters or column names."""
    is_scalar = not isinstance(items, Iterable) or getattr(items, "ndim", 1) == 0
    if is_scalar or isinstance(items, str | bytes) or hasattr(items, "columns"):
        raise SettingError(f"{name}={short_repr(items)} is not a list; pass a list of {expected}")
    assert isinstance(items, Iterable)
    return iter(items)


def encode_words(name: str, words: object) -> list[bytes]:
    return [encode_word(name, word) for word in _iter_items(name, words, "words")]


def _copy_as_float32(name: str, values: object) -> Matrix:
    """Always copies, since the cached search index requires immutable rows."""
    try:
        array = np.asarray(values)
    except ValueError, TypeError:  # such as for ragged rows
        array = np.asarray(None)
    if array.dtype.kind not in "fiu":
        raise SettingError(f"{name}: {short_repr(values)} is not an array of real numbers")
    with np.errstate(over="ignore"):
        return np.array(array, np.float32, order="C")


def _parse_term(name: str, term: object, dim: int) -> Term:
    if isinstance(term, str | bytes) or not isinstance(term, Iterable):
        return encode_word(name, term)
    vector = _copy_as_float32(name, term)
    if vector.shape != (dim,):
        raise SettingError(f"{name}: has shape {vector.shape}; expected a vector of size {dim}")
    if not np.isfinite(vector).all():
        raise SettingError(f"{name}: a value is not a finite number; check how it was computed")
    return vector


def parse_terms(name: str, query: object, dim: int) -> list[Term]:
    """`query` is a word, a [dim] vector, or a list of words and vectors."""
    is_array = isinstance(query, np.ndarray) and query.dtype.kind not in "OUT"
    if is_array or isinstance(query, str | bytes | Mapping) or not isinstance(query, Iterable):
        return [_parse_term(name, query, dim)]
    terms = list(_iter_items(name, query, "words or vectors"))
    if terms and all(isinstance(term, Real) for term in terms):
        return [_parse_term(name, terms, dim)]
    return [_parse_term(name, term, dim) for term in terms]


def parse_queries(name: str, queries: object, dim: int) -> list[list[Term]]:
    items = _iter_items(name, queries, "words or vectors")
    return [parse_terms(name, query, dim) for query in items]


def find_allowed_rows(name: str, words: object, row_index: RowIndex) -> Rows:
    """Skip words without a row, but raise if none has one. `new york` matches `new_york`."""
    encoded = encode_words(name, words)
    rows = np.array(row_index.find_all(encoded), np.int64)
    for i in np.flatnonzero(rows < 0).tolist():
        rows[i] = row_index.get(b"_".join(encoded[i].split()), -1)
    if encoded and rows.max() < 0:
        raise SettingError(
            f"{name}: none of its {len(encoded):,} word(s) is among the vectors, such as "
            f"{format_word(encoded[0])}; check their spelling and case"
        )
    return np.asarray(rows[rows >= 0])


def build_vector_set(words: object, matrix: object, threads: int) -> VectorSet:
    """Accept only what a vector file can store, so that saving and loading is lossless."""
    vectors = VectorSet(encode_words("words", words), _copy_as_float32("matrix", matrix))
    word_count, shape = len(vectors.words), vectors.matrix.shape
    if not word_count:
        raise SettingError("words: is empty; pass a word for each row")
    if len(shape) != 2 or shape[0] != word_count or not 0 < shape[1] <= MAX_SIZE:
        raise SettingError(
            f"matrix: has shape {shape}; expected a row of 1 to {MAX_SIZE:,} values for each of "
            f"the {word_count:,} words"
        )
    for row, word in enumerate(vectors.words):
        if len(word) > MAX_WORD_BYTES or _INVALID_WORD.search(word):
            raise SettingError(
                f"words: {format_word(word)} is blank, has a line feed or a NUL, or is over "
                f"{MAX_WORD_BYTES:,} bytes; rename it"
            )
        if vectors.row_index[word] != row:
            raise SettingError(f"words: {format_word(word)} is a duplicate; remove it")
    require_finite("matrix", vectors, threads)
    return vectors


def _index_tokens(name: str, tokens: list[object]) -> Tokens:
    word_ids: defaultdict[object, int] = defaultdict(count().__next__, {_END_OF_LIST: LINE_END})
    try:
        ids = np.fromiter(map(word_ids.__getitem__, tokens), np.uint32, len(tokens))
    except TypeError:  # an unhashable token, which the next call reports
        encode_words(name, (token for token in tokens if token is not _END_OF_LIST))
        raise
    del word_ids[_END_OF_LIST]
    return Tokens(encode_words(name, word_ids), ids)


def iter_tokens(name: str, token_lists: object) -> Iterator[Tokens]:
    """Each list is one line. Tokens are not split, so they may contain spaces."""
    tokens: list[object] = []
    for index, line in enumerate(_iter_items(name, token_lists, "lists of tokens")):
        tokens += line if type(line) is list else convert_to_token_list(line, index, name)
        tokens.append(_END_OF_LIST)
        if len(tokens) >= _TOKEN_BATCH_SIZE:
            yield _index_tokens(name, tokens)
            tokens.clear()
    yield _index_tokens(name, tokens)
