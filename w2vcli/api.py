"""The Python interface: train, load, query and save. docs/python.md is its manual."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2vcli.data.vector_set import VectorSet, decode_word
from w2vcli.errors import SettingError, UnknownWordError, translate_flag_names
from w2vcli.files.inputs import Source
from w2vcli.files.outputs import open_outputs
from w2vcli.files.stored_files import find_stored_file
from w2vcli.files.token_lists import Corpus, PathLike, make_corpus_sources
from w2vcli.formats.vector_file import VectorFile
from w2vcli.formats.vector_reader import read_vectors
from w2vcli.progress import SILENT, Progress
from w2vcli.settings import (
    ANCHORS,
    CHECKPOINT_SECONDS,
    DEFAULT_TOP_K,
    HISTORY_DECAY,
    WEIGHTING,
    Quoting,
    TableFormat,
    TrainSettings,
    Weighting,
    check_range,
)
from w2vcli.system.python_calls import wrap_api_call
from w2vcli.system.resources import choose_thread_count
from w2vcli.system.temp_files import use_temp_directory
from w2vcli.vectors.arguments import (
    build_vector_set,
    encode_word,
    encode_words,
    find_allowed_rows,
    iter_tokens,
    parse_optional_path,
    parse_optional_str,
    parse_path,
    parse_queries,
    parse_terms,
)
from w2vcli.vectors.embedding import Embedder, Tokens, make_embedder, read_tokens
from w2vcli.vectors.lookup import look_up_word
from w2vcli.vectors.querying import Query, Term, make_query, run_queries
from w2vcli.vectors.search import NO_ROW, require_predictor
lazy from w2vcli.formats.report import build_report
lazy from w2vcli.training.job import Job
lazy from w2vcli.vectors.alignment import Drift, align_vectors
lazy from w2vcli.vectors.histories import join_tokens
lazy from w2vcli.vectors.recommender import NO_ITEM, ItemRanker

# A word, a phrase or a signed sum; a vector; or several of these, which are summed.
QueryLike = str | ArrayLike | Iterable[str | ArrayLike]
ScoredWords = list[tuple[str, float]]


class Vectors:
    """Immutable word vectors, from `train`, `load` or `from_arrays`."""

    def __init__(
        self,
        vectors: VectorSet,
        report: dict[str, Any] | None = None,
        threads: int | None = None,
        sources: Sequence[Source] = (),
    ) -> None:
        self._private_inputs = [source for source in sources if source.is_private]
        self._vectors, self._dim = vectors, vectors.matrix.shape[1]
        self._threads = choose_thread_count(threads)
        self._embedders: dict[Weighting, Embedder] = {}
        self.report = report  # after `train`, what `w2v train --report` writes

    @classmethod
    @translate_flag_names()
    def from_arrays(
        cls, words: Iterable[str], matrix: ArrayLike, *, threads: int | None = None
    ) -> Vectors:
        """Copy distinct `words` and a finite [len(words), dim] `matrix`."""
        return cls(build_vector_set(words, matrix, choose_thread_count(threads)), threads=threads)

    @property
    def words(self) -> list[str]:
        """A new list, in row order."""
        return decode_word(b"\n".join(self._vectors.words)).split("\n")

    @property
    def matrix(self) -> NDArray[np.float32]:
        """A read-only [len(self), dim] view."""
        view = self._vectors.matrix.view()
        view.flags.writeable = False
        return view

    def __repr__(self) -> str:
        return f"<Vectors: {len(self):,} words of size {self._dim}>"

    def __len__(self) -> int:
        return len(self._vectors.words)

    def __iter__(self) -> Iterator[str]:
        return map(decode_word, self._vectors.words)

    def __contains__(self, word: str) -> bool:
        """Whether `word` has a row. A vector built from its n-grams does not count."""
        return encode_word("word", word) in self._vectors.row_index

    def _copy_vector(self, word: bytes, *, suggest: bool = True) -> NDArray[np.float32]:
        return np.array(look_up_word(self._vectors, word, suggest)[1])

    def __getitem__(self, words: str | Iterable[str]) -> NDArray[np.float32]:
        """A copy of a word's vector, or a matrix for a list of words."""
        if isinstance(words, str | bytes) or not isinstance(words, Iterable):
            return self._copy_vector(encode_word("word", words))
        encoded = encode_words("words", words)
        rows = np.asarray(self._vectors.row_index.find_all(encoded))
        matrix: NDArray[np.float32] = self._vectors.matrix[rows]
        for i in np.flatnonzero(rows < 0).tolist():
            matrix[i] = self._copy_vector(encoded[i])
        return matrix

    @overload
    def get(self, word: str) -> NDArray[np.float32] | None: ...
    @overload
    def get[Default](self, word: str, default: Default) -> NDArray[np.float32] | Default: ...
    def get(self, word: str, default: object = None) -> object:
        """`vectors[word]`, or `default` if the word has no vector."""
        try:
            return self._copy_vector(encode_word("word", word), suggest=False)
        except UnknownWordError:
            return default

    def _make_query(self, name: str, positive: list[Term], negative: Sequence[Term] = ()) -> Query:
        if not positive and not negative:
            raise SettingError(f"{name}: is empty; pass a word or a vector")
        return make_query(self._vectors, positive, negative)

    def similarity(self, a: QueryLike, b: QueryLike) -> float:
        """The cosine, or 0 if either vector is all zeros."""
        terms = {"a": parse_terms("a", a, self._dim), "b": parse_terms("b", b, self._dim)}
        queries = (self._make_query(*item) for item in terms.items())
        u, v = (query.compute_vector(predict=False).astype(np.float64) for query in queries)
        norm_product = np.sqrt((u @ u) * (v @ v))
        return float(u @ v / norm_product) if norm_product else 0.0

    @translate_flag_names()
    def _find_top_k(
        self, queries: list[Query], k: int, within: Iterable[str] | None, predict: bool
    ) -> list[ScoredWords]:
        check_range("k", k, 1, integer=True)
        if predict:
            require_predictor(self._vectors, "predict=True")
        row_index = self._vectors.row_index
        rows = None if within is None else find_allowed_rows("within", within, row_index)
        k = min(int(k), len(self) if rows is None else len(rows))
        words = self._vectors.words
        top_k = run_queries(self._vectors, queries, k, rows, predict, self._threads)
        return [
            [
                (decode_word(words[row]), score)
                for row, score in zip(neighbor_rows.tolist(), scores.tolist(), strict=True)
                if row != NO_ROW
            ]
            for neighbor_rows, scores in zip(*top_k, strict=True)
        ]

    def similar(
        self,
        query: QueryLike,
        k: int = DEFAULT_TOP_K,
        *,
        negative: QueryLike = (),
        within: Iterable[str] | None = None,
        predict: bool = False,
    ) -> ScoredWords:
        """Return up to `k` (word, cosine) pairs, best first; with `predict`, (word, score)."""
        terms = parse_terms("query", query, self._dim), parse_terms("negative", negative, self._dim)
        return self._find_top_k([self._make_query("query", *terms)], k, within, predict)[0]

    def similar_to_each(
        self,
        queries: Iterable[QueryLike],
        k: int = DEFAULT_TOP_K,
        *,
        within: Iterable[str] | None = None,
        predict: bool = False,
    ) -> list[ScoredWords]:
        """Batched `similar`, which is faster because the queries share each matrix scan."""
        term_lists = parse_queries("queries", queries, self._dim)
        parsed = [self._make_query("queries", terms) for terms in term_lists]
        return self._find_top_k(parsed, k, within, predict)

    def analogy(
        self, a: str, b: str, c: str, k: int = DEFAULT_TOP_K, *, within: Iterable[str] | None = None
    ) -> ScoredWords:
        """Return the `k` words nearest to b - a + c: `a` is to `b` as `c` is to each result."""
        negative = [encode_word("a", a)]
        query = make_query(self._vectors, [encode_word("b", b), encode_word("c", c)], negative)
        return self._find_top_k([query], k, within, predict=False)[0]

    def embed(
        self, token_lists: Iterable[Iterable[str]], *, weights: Weighting = WEIGHTING
    ) -> NDArray[np.float32]:
        """Return a row per list: the mean of its words' unit vectors, as in `w2v embed`."""
        with translate_flag_names():
            embedder = self._embedders.get(weights) if isinstance(weights, str) else None
            self._embedders[weights] = embedder = embedder or make_embedder(self._vectors, weights)
        tokens = iter_tokens("token_lists", token_lists)
        blocks = embedder.embed_lines(tokens, "token_lists", self._threads)
        return np.concatenate([np.empty((0, self._dim), np.float32), *blocks])

    def aligned_to(self, old: Vectors, anchors: int = ANCHORS) -> tuple[Vectors, Drift]:
        """Return a copy rotated onto `old`, and the drift, as in `w2v align`."""
        if not isinstance(old, Vectors):
            raise SettingError(f"old: is a {type(old).__name__}; expected a w2vcli.Vectors")
        with wrap_api_call():
            check_range("anchors", anchors, 1, integer=True)
            rotated = VectorSet(self._vectors.words, self.matrix.copy(), self._vectors.counts)
            drift = align_vectors(rotated, old._vectors, "aligned_to", anchors, self._threads)
        return Vectors(rotated, None, self._threads, self._private_inputs), drift

    @translate_flag_names()
    def save(
        self,
        path: PathLike,
        to: Literal["binary", "text", "glove", "npy", "projector", "fasttext"] | None = None,
        *,
        precision: int | None = None,
        words: PathLike | None = None,
    ) -> None:
        """Write the file atomically, with the options of `w2v convert`."""
        path, words = parse_path("path", path), parse_optional_path("words", words)
        file = VectorFile(path, to, precision, words)
        with open_outputs(file.targets, (), self._private_inputs) as outputs:
            file.save(self._vectors, outputs, self._threads)


class Recommender:
    """Ranks the next items of histories, as `w2v recommend` does. Use it on one thread at a time.

    `counts` is the corpus in which transitions are counted; by default, each call's histories."""

    def __init__(
        self,
        vectors: Vectors,
        counts: Corpus | None = None,
        *,
        decay: float = HISTORY_DECAY,
        allow_seen: bool = False,
        within: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(vectors, Vectors):
            raise SettingError(f"vectors: is a {type(vectors).__name__}; expected a w2vcli.Vectors")
        words = None if within is None else list(map(decode_word, encode_words("within", within)))
        self._make_ranker = partial(
            ItemRanker,
            vectors._vectors,
            decay=decay,
            allow_seen=allow_seen,
            select_items=None if words is None else partial(find_allowed_rows, "within", words),
            threads=vectors._threads,
        )
        self._ranker = None
        with translate_flag_names():
            check_range("decay", decay, 0, 1)
            if counts is not None:
                text = read_tokens(make_corpus_sources(counts), vectors._threads)
                self._ranker = self._make_ranker(join_tokens(text))

    @translate_flag_names()
    def recommend_items(
        self, histories: Iterable[Iterable[str]], k: int = DEFAULT_TOP_K
    ) -> list[ScoredWords]:
        """Return up to `k` (item, score) pairs, best first, for each history."""
        check_range("k", k, 1, integer=True)
        text: Iterable[Tokens] = iter_tokens("histories", histories)
        if (ranker := self._ranker) is None:
            text = [counted_text := join_tokens(text)]
            ranker = self._make_ranker(counted_text)
        items = ranker.catalog.items
        return [
            [(decode_word(items[item]), score) for item, score in entries if item != NO_ITEM]
            for ranking in ranker.recommend_items(text, int(k), "histories")
            for entries in ranking.tolist()
        ]


def load(
    path: PathLike,
    *,
    limit: int | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    progress: Progress = SILENT,
) -> Vectors:
    """Read a vector file in any supported format, or only its first `limit` rows."""
    with wrap_api_call(progress) as progress:
        if limit is not None:
            check_range("limit", limit, 1, integer=True)
        path, encoding = parse_path("path", path), parse_optional_str("encoding", encoding)
        source = find_stored_file(path, encoding)
        threads = choose_thread_count(threads)
        return Vectors(read_vectors(source, limit, threads, progress), None, threads, [source])


def train(
    corpus: Corpus,
    settings: TrainSettings | None = None,
    *,
    threads: int | None = None,
    encoding: str | None = None,
    field: str | None = None,
    delimiter: str | None = None,
    no_header: bool = False,
    quoting: Quoting | None = None,
    progress: Progress = SILENT,
    read_vocab: PathLike | None = None,
    init_from: PathLike | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
    resume: bool = False,
    output: PathLike | None = None,
    classes: int = 0,
    save_vocab: PathLike | None = None,
    save_context: PathLike | None = None,
    save_model: PathLike | None = None,
    add_context: bool = False,
    report: PathLike | None = None,
    memory: int | None = None,
    tmp_dir: PathLike | None = None,
    **overrides: Any,
) -> Vectors:
    """Train as `w2v train` does. The fields of `TrainSettings` may also be passed as keywords."""
    if not isinstance(settings, TrainSettings | None):
        raise SettingError(f"settings={settings!r} is not a TrainSettings; pass one, or keywords")
    field_names = [setting.name for setting in fields(TrainSettings)]
    if unknown := overrides.keys() - field_names:
        raise SettingError(
            f"train has no parameter {min(unknown)}; settings are {', '.join(field_names)}"
        )
    with (
        wrap_api_call(progress) as progress,
        use_temp_directory(parse_optional_path("tmp_dir", tmp_dir)),
    ):
        job = Job(
            corpus=make_corpus_sources(
                corpus,
                parse_optional_str("encoding", encoding),
                parse_optional_str("field", field),
                TableFormat(delimiter, no_header, quoting),
            ),
            overrides=(settings.get_explicit_values() if settings else {}) | overrides,
            read_vocab=parse_optional_path("read_vocab", read_vocab),
            init_from=parse_optional_path("init_from", init_from),
            output=parse_optional_path("output", output),
            classes=classes,
            save_vocab=parse_optional_path("save_vocab", save_vocab),
            save_context=parse_optional_path("save_context", save_context),
            save_model=parse_optional_path("save_model", save_model),
            add_context=add_context,
            report=parse_optional_path("report", report),
            checkpoint=parse_optional_path("checkpoint", checkpoint),
            checkpoint_every=checkpoint_every,
            resume=resume,
            memory=memory,
            needs_output_weights=True,
        )
        threads = choose_thread_count(threads)
        private_inputs = job.private_inputs
        with open_outputs(job.targets, job.inputs, private_inputs) as outputs:
            vectors, result = job.run(outputs, threads, progress)
    return Vectors(vectors, build_report(result.describe()), threads, private_inputs)
