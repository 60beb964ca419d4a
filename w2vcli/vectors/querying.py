"""Parse and run queries: a word, a phrase, or a signed sum."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from w2vcli.data.vector_set import Matrix, VectorSet
from w2vcli.errors import UnknownWordError, W2VError, format_word
from w2vcli.vectors.lookup import look_up_word
from w2vcli.vectors.search import Neighbors, Rows, find_nearest

Term = bytes | Matrix

_SIGNS = {b"+": 1, b"-": -1, "\N{MINUS SIGN}".encode(): -1}
_MAX_PHRASE_WORDS = 8  # three passes of `phrases` join at most 2**3 words


@dataclass
class Query:
    """A signed sum of vectors. `rows` are those of its words, which the results exclude."""

    rows: list[int] = field(default_factory=list)
    words: list[tuple[int, Matrix]] = field(default_factory=list)  # (sign, vector)
    arrays: list[tuple[int, Matrix]] = field(default_factory=list)

    @property
    def has_no_positive_term(self) -> bool:
        return all(sign < 0 for sign, _ in (*self.words, *self.arrays))

    def compute_vector(self, *, predict: bool) -> Matrix:
        """Sum the terms. As in gensim, words are normalized and arrays are not. With `predict`,
        average the unnormalized terms, as CBOW does."""
        signs, vectors = zip(*self.words, *self.arrays, strict=True)
        if signs == (1,):
            return np.asarray(vectors[0], np.float32)
        terms = np.array(vectors, np.float64)
        if predict:
            terms /= max(sum(signs), 1)
        else:
            words = terms[: len(self.words)]
            norms = np.sqrt(np.square(words).sum(axis=1, keepdims=True))
            np.divide(words, norms, out=words, where=norms > 0)
        total: Matrix = (terms * np.array(signs)[:, None]).sum(axis=0).astype(np.float32)
        return total


def _find_phrase(vectors: VectorSet, tokens: Sequence[bytes]) -> bytes | None:
    """Return the vocabulary word that is `tokens` joined by spaces (GloVe) or underscores."""
    spellings = (separator.join(tokens) for separator in (b" ", b"_"))
    return next((word for word in spellings if word in vectors.row_index), None)


def _iter_phrases(vectors: VectorSet, tokens: Sequence[bytes]) -> Iterator[bytes]:
    """Segment `tokens` greedily into the longest vocabulary phrases, or else single tokens."""
    start = 0
    while start < len(tokens):
        for stop in range(min(start + _MAX_PHRASE_WORDS, len(tokens)), start, -1):
            if word := _find_phrase(vectors, tokens[start:stop]):
                break
        yield word or tokens[start]
        start = stop


def _split_at_signs(tokens: Sequence[bytes]) -> list[tuple[int, list[bytes]]]:
    """Return (sign, tokens) pairs. Only a lone sign between two words is an operator."""
    terms: list[tuple[int, list[bytes]]] = [(1, [])]
    for position, token in enumerate(tokens, 1):
        if token in _SIGNS and terms[-1][1] and position < len(tokens):
            terms.append((_SIGNS[token], []))
        else:
            terms[-1][1].append(token)
    return terms


def _parse_signed_words(vectors: VectorSet, text: bytes) -> list[tuple[int, bytes]]:
    tokens = text.split()
    if text in vectors.row_index or not tokens:
        return [(1, text)]
    if word := _find_phrase(vectors, tokens):
        return [(1, word)]
    return [
        (sign, word)
        for sign, term in _split_at_signs(tokens)
        for word in _iter_phrases(vectors, term)
    ]


def has_signs(tokens: Sequence[bytes]) -> bool:
    return len(_split_at_signs(tokens)) > 1


def group_arguments(vectors: VectorSet, arguments: Sequence[bytes]) -> list[bytes]:
    """Return one query per argument, or a single query for a sum such as `king - man + woman`.

    If the signs are also vocabulary words, the arguments are a sum only if every term is one
    word or phrase."""
    if not has_signs(arguments):
        return list(arguments)
    signs_are_words = all(word in vectors.row_index for word in arguments if word in _SIGNS)
    terms = (term for _, term in _split_at_signs(arguments))
    if signs_are_words and any(len(term) > 1 and not _find_phrase(vectors, term) for term in terms):
        return list(arguments)
    return [b" ".join(arguments)]


def make_query(
    vectors: VectorSet,
    positive: Sequence[Term],
    negative: Sequence[Term] = (),
    *,
    suggest: bool = True,
    on_unknown: Callable[[bytes], None] | None = None,
) -> Query:
    """Each term is a [dim] array, or the text of a word, a phrase or a signed sum.

    An unknown word raises `UnknownWordError`, or else goes to `on_unknown` and is omitted."""
    query = Query()
    for outer_sign, term in [*((1, term) for term in positive), *((-1, term) for term in negative)]:
        if not isinstance(term, bytes):
            query.arrays.append((outer_sign, term))
            continue
        for sign, word in _parse_signed_words(vectors, term):
            try:
                row, vector = look_up_word(vectors, word, suggest and on_unknown is None)
            except UnknownWordError:
                if on_unknown is None:
                    raise
                on_unknown(word)
            else:
                query.words.append((outer_sign * sign, vector))
                if row is not None:
                    query.rows.append(row)
    return query


def make_analogy(
    vectors: VectorSet,
    text: bytes,
    *,
    suggest: bool = True,
    on_unknown: Callable[[bytes], None] | None = None,
) -> Query:
    """Parse "a b c" as b - a + c, or parse a signed sum. Tab-separated terms may be phrases.

    If any word goes to `on_unknown`, the query is empty: a partial analogy is meaningless."""
    words = text.split(b"\t") if text.count(b"\t") == 2 else text.split()
    if len(words) == 3:
        a, b, c = map(bytes.strip, words)
        positive, negative = [b, c], [a]
    elif has_signs(words):
        positive, negative = [text], []
    else:
        raise W2VError(f"{format_word(text)} is not an analogy; expected three words")
    if on_unknown is None:
        return make_query(vectors, positive, negative, suggest=suggest)
    unknown: list[bytes] = []
    query = make_query(vectors, positive, negative, on_unknown=unknown.append)
    for word in unknown:
        on_unknown(word)
    return Query() if unknown else query


def run_queries(
    vectors: VectorSet,
    queries: Sequence[Query],
    k: int,
    within: Rows | None,
    predict: bool,
    threads: int = 1,
) -> Neighbors:
    matrix = np.empty((len(queries), vectors.matrix.shape[1]), np.float32)
    for query_vector, query in zip(matrix, queries, strict=True):
        query_vector[:] = query.compute_vector(predict=predict)
    exclude = [query.rows for query in queries]
    return find_nearest(
        vectors, matrix, k, exclude=exclude, within=within, predict=predict, threads=threads
    )
