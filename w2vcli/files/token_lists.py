"""The `corpus` argument of the Python API: paths, or lists of tokens."""

import errno
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from w2vcli._native.records import append_line
from w2vcli.errors import SettingError, W2VError
from w2vcli.files.corpus_files import find_corpus
from w2vcli.files.inputs import NO_STAT, READ_BYTES, Source, StreamSource
from w2vcli.settings import DETECTED_FORMAT, TableFormat

PathLike = str | os.PathLike[str]
Corpus = PathLike | Iterable[PathLike] | Iterable[Iterable[str]]

_SOURCE_NAME = "the token lists"
_TOKENIZE_HINT = "give a list of tokens for each sentence, as in `[text.split() for text in texts]`"

_format_value = reprlib.Repr(maxstring=60, maxother=60).repr


def _is_missing(row: object) -> bool:
    """pandas represents a missing value as None, NaN or `pd.NA`."""
    return row is None or (isinstance(row, float) and row != row) or type(row).__name__ == "NAType"


def convert_to_token_list(row: Any, index: int, name: str = _SOURCE_NAME) -> list[object]:
    if _is_missing(row):
        return []
    if isinstance(row, str | bytes | Mapping) or not isinstance(row, Iterable):
        raise W2VError(
            f"{name}: item {index} is {_format_value(row)}, not a list of tokens; {_TOKENIZE_HINT}"
        )
    # `tolist` creates str objects much faster than iteration creates NumPy scalars.
    return list(row.tolist() if hasattr(row, "tolist") else row)


def _make_token_error(token: object, index: int) -> W2VError:
    if not isinstance(token, str):
        problem = f"is of type {type(token).__name__}; make each token a str"
    elif any(char in token for char in " \t\n\v\f\r"):
        problem = "contains whitespace; split it, or join its parts with _"
    else:
        problem = "contains a NUL or an unpaired surrogate; remove that character"
    return W2VError(f"{_SOURCE_NAME}: in list {index}, the token {_format_value(token)} {problem}")


def _join_token_lists(rows: Iterable[object]) -> Iterator[bytes]:
    text = bytearray()
    for index, row in enumerate(rows):
        tokens = row if type(row) is list else convert_to_token_list(row, index)
        if (invalid_index := append_line(text, tokens)) is not None:
            raise _make_token_error(tokens[invalid_index], index)
        if len(text) >= READ_BYTES:
            yield bytes(text)
            text.clear()
    yield bytes(text)


def _iter_paths(items: Iterable[Any]) -> Iterator[str]:
    for item in items:
        if not isinstance(item, str | bytes | os.PathLike):
            raise W2VError(
                f"the corpus: has {_format_value(item)} among its paths; "
                "give only paths, or only lists of tokens"
            )
        if isinstance(item, str) and item != "-" and _is_text(item):
            raise W2VError(
                f"{_format_value(str(item))}: there is no such file, and strings are read as "
                f"paths; check the path or, if these are sentences, {_TOKENIZE_HINT}"
            )
        yield os.fsdecode(item)


def _is_text(item: str) -> bool:
    """Return whether `item` is not an existing path and looks like a sentence or a word."""
    try:
        os.lstat(item)
    except ValueError:
        return True
    except OSError as error:
        looks_like_path = len(item.split()) == 1 and ("/" in item or "." in item[:-1])
        return error.errno != errno.EACCES and not looks_like_path
    return False


def make_corpus_sources(
    corpus: Corpus,
    encoding: str | None = None,
    field: str | None = None,
    table_format: TableFormat = DETECTED_FORMAT,
) -> list[Source]:
    """Return the sources for a path, several paths, or token lists, which are iterated once."""
    if hasattr(corpus, "columns"):  # iterating a DataFrame yields its column names
        raise W2VError("the corpus: is a table; give the column that contains the token lists")
    is_single_path = isinstance(corpus, str | bytes | os.PathLike)
    items: Iterator[Any] = iter([corpus]) if is_single_path else iter(corpus)  # type: ignore[arg-type]
    first_item = next(items, items)
    rows = () if first_item is items else chain([first_item], items)
    if isinstance(first_item, str | bytes | os.PathLike):
        return find_corpus(_iter_paths(rows), encoding, field, None, table_format)
    if encoding is not None or field is not None or table_format != DETECTED_FORMAT:
        raise SettingError("encoding and field are for files; omit them for token lists")
    return [StreamSource(_SOURCE_NAME, NO_STAT, text=_join_token_lists(rows))]
