"""Read a batch of queries, and write their results as a table or JSON."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, repeat

import numpy as np

from w2vcli._native.vector_rows import format_rows
from w2vcli.data.vector_set import VectorSet, decode_word
from w2vcli.errors import W2VError, format_word, warn
from w2vcli.files.outputs import Output
from w2vcli.files.table_output import Row, has_csv_name
from w2vcli.progress import Progress
from w2vcli.vectors.querying import Query, make_analogy, make_query, run_queries
from w2vcli.vectors.search import NO_ROW, Neighbors, Rows, get_query_batch_size, iter_nearest_by_row

_MAX_FAILURES_WITH_SUGGESTIONS = 10  # per batch, since each suggestion scans the vocabulary
_MAX_QUERY_BATCH_SIZE = 4096  # larger batches are no faster
_DECIMALS = 6

ResultBatch = tuple[Sequence[bytes], Neighbors]  # the text and the neighbors of each query


@dataclass
class QueryReader:
    """Parses queries. With `on_error`, an invalid one is reported and counted, not raised."""

    vectors: VectorSet
    is_analogy: bool = False
    skip_unknown: bool = False
    on_error: Callable[[str], None] | None = None
    failure_count: int = 0

    def _parse_query(self, text: bytes, unknown: list[bytes]) -> Query:
        suggest = self.failure_count < _MAX_FAILURES_WITH_SUGGESTIONS
        on_unknown = unknown.append if self.skip_unknown else None
        if self.is_analogy:
            return make_analogy(self.vectors, text, suggest=suggest, on_unknown=on_unknown)
        return make_query(self.vectors, [text], suggest=suggest, on_unknown=on_unknown)

    def parse_lines(self, lines: Iterable[bytes]) -> Iterator[tuple[bytes, Query]]:
        self.failure_count = unknown_count = dropped_count = 0
        example = b""
        for text in filter(None, map(bytes.strip, lines)):
            unknown: list[bytes] = []
            try:
                query = self._parse_query(text, unknown)
            except W2VError as error:
                if self.on_error is None:
                    raise
                self.failure_count += 1
                self.on_error(str(error))
                continue
            if unknown:
                unknown_count, example = unknown_count + len(unknown), example or unknown[0]
            if unknown and query.has_no_positive_term:
                dropped_count += 1
            else:
                yield b" ".join(text.split()), query
        if unknown_count:
            warn(
                f"skipped {unknown_count:,} unknown word(s), such as {format_word(example)}"
                + f", which left {dropped_count:,} query(s) with no result" * bool(dropped_count)
            )


@dataclass
class QueryRunner:
    vectors: VectorSet
    k: int
    within: Rows | None
    predict: bool
    threads: int
    as_json: bool
    output: Output

    def run_queries(self, queries: Iterator[tuple[bytes, Query]]) -> None:
        def search_batch(batch: Sequence[tuple[bytes, Query]]) -> ResultBatch:
            texts, parsed = zip(*batch, strict=True)
            return texts, run_queries(
                self.vectors, parsed, self.k, self.within, self.predict, self.threads
            )

        k = min(self.k, len(self.vectors.words))
        batch_size = min(get_query_batch_size(k), _MAX_QUERY_BATCH_SIZE)
        self._write_results(map(search_batch, batched(queries, batch_size, strict=False)))

    def query_all_words(self, progress: Progress) -> None:
        batches = iter_nearest_by_row(
            self.vectors,
            self.k,
            within=self.within,
            predict=self.predict,
            threads=self.threads,
            progress=progress,
        )
        self._write_results((self._get_words(rows), top_k) for rows, top_k in batches)

    def _get_words(self, rows: Rows) -> list[bytes]:
        return list(map(self.vectors.words.__getitem__, rows.tolist()))

    def _iter_rows(self, batch: ResultBatch) -> Iterator[Row]:
        texts, top_k = batch
        is_valid = top_k.rows != NO_ROW
        if not is_valid.any():
            return iter(())
        result_counts = is_valid.sum(axis=1).tolist()
        queries = chain.from_iterable(map(repeat, texts, result_counts, strict=True))
        scores = format_rows(None, top_k.scores[is_valid][:, np.newaxis], _DECIMALS, b"\t", False)
        return zip(queries, self._get_words(top_k.rows[is_valid]), scores.split(), strict=True)

    def _write_results(self, batches: Iterable[ResultBatch]) -> None:
        tables = map(self._iter_rows, batches)
        if self.as_json:
            score_key = "score" if self.predict else "cosine"
            self.output.write(_format_json(chain.from_iterable(tables), score_key))
        elif has_csv_name(self.output.path):
            self.output.write_rows(chain.from_iterable(tables))
        else:  # one write per batch; one per row would take nearly as long as the search
            self.output.write(b"\n".join([*map(b"\t".join, table), b""]) for table in tables)


def _format_json(rows: Iterable[Row], score_key: str) -> Iterator[bytes]:
    yield b"["
    for index, (text, word, score) in enumerate(rows):
        fields = {"query": decode_word(text), "word": decode_word(word), score_key: float(score)}
        yield b",\n " * bool(index) + json.dumps(fields).encode()
    yield b"]\n"
